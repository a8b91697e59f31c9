"""Lines of Python, ready to show."""

from collections.abc import Sequence
from functools import cache, lru_cache
from textwrap import dedent

from markupsafe import Markup
from pygments.lexer import Lexer
from pygments.lexers.python import PythonLexer
from pygments.token import Comment, Keyword, Name, Number, Operator, String

_KINDS = (
    (Comment, "comment"),
    (String, "string"),
    (Number, "number"),
    (Keyword.Constant, "constant"),
    (Keyword, "keyword"),
    (Operator.Word, "keyword"),
    (Name.Decorator, "name"),
    (Name.Function, "name"),
    (Name.Class, "name"),
)


@lru_cache(maxsize=4096)
def python(line: str) -> Markup:
    """One line at a time, since an excerpt may begin inside a string that would colour all the rest."""
    coloured = []
    for _, token, text in _lexer().get_tokens_unprocessed(line):
        kind = next((kind for family, kind in _KINDS if token in family), None)
        coloured.append(Markup('<span class="token-{}">{}</span>').format(kind, text) if kind else text)
    return Markup().join(coloured)


def dedented(lines: Sequence[str]) -> list[str]:
    return dedent("\n".join(line.rstrip() for line in lines)).split("\n")


@cache
def _lexer() -> Lexer:
    return PythonLexer()
