"""An exception as plain data: bounded, redacted, and safe to store or show."""

from msgspec import Struct


class Frame(Struct, frozen=True, omit_defaults=True):
    file: str
    line: int
    function: str
    in_app: bool = False
    """The application's own code, as against the standard library, installed packages and Buslens."""
    source: tuple[str, ...] = ()
    """Source lines from `source_start` on: a few around `line` in the application, `line` alone elsewhere."""
    source_start: int = 0


class Failure(Struct, frozen=True, omit_defaults=True):
    type: str
    """`module.Class`, or the bare name of a built-in."""
    message: str
    frames: tuple[Frame, ...] = ()
    """Outermost call first."""
    cause: "Failure | None" = None
    members: "tuple[Failure, ...]" = ()
    """The exceptions of an exception group."""
    handler: str | None = None
    """The handler that raised it; None for middleware, decoding and lost workers."""
    aliases: tuple[str, ...] = ()
    """That handler's other names, by which a worker of another release may know it."""
