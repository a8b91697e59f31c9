"""Turns a live exception into a `Failure`."""

from traceback import walk_stack, walk_tb
from types import FrameType

from .failure import Failure, Frame
from .frames import frames_at
from .plain import storable, text_of
from .redaction import Redactor

MOST_EXCEPTIONS = 24
MOST_MEMBERS = 10
_MOST_FRAMES = 120
_MOST_NOTES = 10
_LONGEST_MESSAGE = 4000


def capture(error: BaseException, redactor: Redactor, handler: str | None = None) -> Failure:
    """Redacted and bounded, with causes, group members and notes. Never raises."""
    try:
        return _Capture(redactor, handler).failure(error, handler)
    except Exception as trouble:
        return Failure(_type_name(error), f"<unreadable: {type(trouble).__name__}>", handler=handler)


def frames_of(frame: FrameType | None, redactor: Redactor) -> tuple[Frame, ...]:
    """The live stack that ends at `frame`, outermost call first."""
    return frames_at(reversed(list(walk_stack(frame))), redactor) if frame else ()


class _Capture:
    """One exception's tree shares one allowance, so that no shape of tree makes a large failure."""

    def __init__(self, redactor: Redactor, handler: str | None) -> None:
        self._redactor = redactor
        self._package = handler and handler.partition(".")[0]
        self._seen: set[int] = set()
        self._frames = 0

    def failure(self, error: BaseException, handler: str | None = None) -> Failure:
        self._seen.add(id(error))
        message = message_of(error, self._redactor)
        frames = frames_at(walk_tb(error.__traceback__), self._redactor, self._package)
        if self._frames > _MOST_FRAMES:
            frames = frames[-1:]
        self._frames += len(frames)

        members: tuple[Failure, ...] = ()
        if isinstance(error, BaseExceptionGroup):
            members = tuple(self.failure(one) for one in error.exceptions[:MOST_MEMBERS] if self._admits(one))
            if len(members) < len(error.exceptions):
                message += f"\n({len(error.exceptions) - len(members):,} of them not shown)"
        earlier = behind(error)
        cause = self.failure(earlier) if earlier is not None and self._admits(earlier) else None
        return Failure(_type_name(error), message, frames, cause, members, handler)

    def _admits(self, error: BaseException) -> bool:
        return id(error) not in self._seen and len(self._seen) < MOST_EXCEPTIONS


def behind(error: BaseException) -> BaseException | None:
    if error.__cause__ is not None or error.__suppress_context__:
        return error.__cause__
    return error.__context__


def message_of(error: BaseException, redactor: Redactor) -> str:
    notes = getattr(error, "__notes__", None)
    parts = (error, *notes[:_MOST_NOTES]) if isinstance(notes, list | tuple) else (error,)
    return redactor.text("\n".join(map(text_of, parts)), _LONGEST_MESSAGE)


def _type_name(error: BaseException) -> str:
    kind = type(error)
    name = kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"
    return storable(name[:200])
