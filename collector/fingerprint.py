"""What makes two failures the same cause."""

from collections.abc import Sequence
from hashlib import blake2b
from pathlib import PurePath

from ..bus.diagnostics.failure import Failure


def fingerprint(message_type: str, failures: Sequence[Failure]) -> str:
    """The exception's type and the application's frames, less lines and folders, which deploys change.

    With no such frames, as when a worker is lost, the message's type stands in for them.
    """
    failure = failures[0] if failures else Failure("", "")
    while failure.members:
        failure = failure.members[0]
    places = [f"{PurePath(frame.file).name} {frame.function}" for frame in failure.frames if frame.in_app]
    # Recursion of another depth is the same cause.
    cause = "\n".join([failure.type, *dict.fromkeys(places or [message_type])])
    return blake2b(cause.encode(), digest_size=6).hexdigest()
