"""The envelope: a message, and everything the bus knows about it."""

from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from ..errors import BuslensError
from .headers import Headers
from .stamps import decode_stamp, encode_stamp, stamp_name

StampT = TypeVar("StampT")


class Envelope(Struct, frozen=True):
    id: str
    message: Any
    """None when a stored message could not be decoded."""
    headers: Headers
    queue: str | None = None
    """None for a message that runs inline."""
    body: bytes | None = None
    """The encoded message. None until it is encoded, which an inline message never is."""
    sending: bool = False
    """It is passing through middleware on its way from `dispatch`."""
    handling: bool = False
    """It is passing through middleware on its way to handlers. An inline message is both."""
    results: dict[str, Any] | None = None
    """What each handler returned, by handler name, once they have run in this process."""
    duplicate_of: str | None = None
    """The earlier message that holds its deduplication key. This one was not stored."""
    dead: bool = False
    """The sync transport has made it a dead letter instead of raising."""

    @property
    def type(self) -> str:
        return self.headers.type

    @property
    def parent_id(self) -> str | None:
        return self.headers.parent_id

    @property
    def flow_id(self) -> str:
        return self.headers.flow_id or self.id

    @property
    def duplicate(self) -> bool:
        return self.duplicate_of is not None

    @property
    def chain_id(self) -> str | None:
        return self.headers.chain.id if self.headers.chain else None

    @property
    def result(self) -> Any:
        """What the one handler returned; None if no handler has run here."""
        if self.results and len(self.results) > 1:
            raise BuslensError(
                f"{self.type} has several handlers ({', '.join(self.results)}): read envelope.results."
            )
        return next(iter(self.results.values())) if self.results else None

    def with_stamps(self, *stamps: object) -> "Envelope":
        """A copy that also carries these stamps."""
        return self.with_headers(stamps=self.headers.stamps + tuple(map(encode_stamp, stamps)))

    def with_headers(self, **changes: Any) -> "Envelope":
        return replace(self, headers=replace(self.headers, **changes))

    def stamps(self, kind: "StampClass[StampT]") -> list[StampT]:
        """Every stamp of this class, oldest first."""
        name = stamp_name(kind)
        return [decode_stamp(stamp, kind) for stamp in self.headers.stamps if stamp.type == name]

    def stamp(self, kind: "StampClass[StampT]") -> StampT | None:
        """The newest stamp of this class."""
        return next(reversed(self.stamps(kind)), None)


# Inside the class, `type` is the property.
StampClass = type[StampT]
