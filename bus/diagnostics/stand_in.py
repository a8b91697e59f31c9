"""A copy of an exception that is safe to hand to log handlers and error trackers.

The live one shows secrets in its text, its attributes and its frames' local variables.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from traceback import walk_tb
from types import FrameType, FunctionType, TracebackType

from .capture import MOST_EXCEPTIONS, MOST_MEMBERS, behind, message_of
from .redaction import Redactor


def stand_in(error: BaseException, redactor: Redactor) -> BaseException:
    """It has the type, causes, members and traceback of `error`, redacted text, and nothing else."""
    seen = {id(error)}

    def admits(other: BaseException) -> bool:
        if is_admitted := id(other) not in seen and len(seen) < MOST_EXCEPTIONS:
            seen.add(id(other))
        return is_admitted

    def copied(live: BaseException) -> BaseException:
        members = live.exceptions[:MOST_MEMBERS] if isinstance(live, BaseExceptionGroup) else ()
        copy = _bare(type(live), message_of(live, redactor), [copied(one) for one in members if admits(one)])
        # Not by assignment, which a frozen exception refuses.
        if (earlier := behind(live)) is not None and admits(earlier):
            link = "__context__" if live.__cause__ is None else "__cause__"
            BaseException.__setattr__(copy, link, copied(earlier))
        return BaseException.with_traceback(copy, _without_locals(live.__traceback__))

    return copied(error)


def _bare(kind: type[BaseException], text: str, members: list[BaseException]) -> BaseException:
    """Of the class itself where that prints `text`, and otherwise of a namesake."""
    if members:
        group: BaseException = _namesake(kind, BaseExceptionGroup)(text, members)
        return group
    with suppress(Exception):
        built_in = next(base for base in kind.__mro__ if base.__module__ == "builtins")
        copy: BaseException = built_in.__new__(kind)  # type: ignore[call-overload]
        copy.args = (text,)
        if str(copy) == text and repr(copy):
            return copy
    namesake: BaseException = _namesake(kind, Exception)(text)
    return namesake


def _new_namesake(kind: type, base: type) -> type:
    """Not a subclass of `kind`, since making one could run the application's code."""
    names = {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
    return type(kind.__name__, (base,), {**names, "__str__": lambda self: self.args[0]})


_namesake: Callable[[type, type], type] = lru_cache(maxsize=1024)(_new_namesake)


def _without_locals(live: TracebackType | None) -> TracebackType | None:
    copy = None
    for frame, line in reversed(list(walk_tb(live))):
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        line = max(line or 0, 0)
        empty = _empty_frame(code.co_filename, line, code.co_name, code.co_qualname, module)
        copy = TracebackType(copy, empty, -1, line)
    return copy


@lru_cache(maxsize=4096)
def _empty_frame(file: str, line: int, name: str, qualified: str, module: str) -> FrameType:
    """Python has no constructor for frames, but a generator that never starts has one."""
    code = _never_started.__code__.replace(
        co_filename=file, co_firstlineno=line, co_name=name, co_qualname=qualified
    )
    frame: FrameType = FunctionType(code, {"__name__": module})().gi_frame
    return frame


def _never_started() -> Iterator[None]:
    yield
