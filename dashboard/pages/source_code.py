"""Lines of Python, ready to show."""

from functools import cache, lru_cache
from itertools import dropwhile, takewhile
from textwrap import dedent

from markupsafe import Markup
from pygments.lexer import Lexer
from pygments.lexers.python import PythonLexer
from pygments.token import Comment, Keyword, Name, Number, Operator, String, is_token_subtype

from ...bus.diagnostics.failure import Frame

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
        kind = next((kind for family, kind in _KINDS if is_token_subtype(token, family)), None)
        coloured.append(Markup('<span class="token-{}">{}</span>').format(kind, text) if kind else text)
    return Markup().join(coloured)


def excerpt(frame: Frame, reach: int) -> list[tuple[int, str]]:
    """The numbered lines within `reach` of the frame's own, less their common indent."""
    near = [
        (number, line.rstrip())
        for number, line in enumerate(frame.source, frame.source_start)
        if abs(number - frame.line) <= reach
    ]
    # What follows a blank line below is usually the next function.
    kept = list(
        takewhile(lambda each: each[1] or each[0] < frame.line, dropwhile(lambda each: not each[1], near))
    )
    lines = dedent("\n".join(line for _, line in kept)).split("\n")
    return [(number, line) for (number, _), line in zip(kept, lines, strict=False)]


@cache
def _lexer() -> Lexer:
    return PythonLexer()
