"""The decorators with which an application declares messages, handlers and routes."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict, TypeVar, Unpack, overload
from zoneinfo import ZoneInfo

from ..errors import ConfigurationError, refuse_unknown_options
from ..handling.retry import Retry
from ..limits.definitions import Limit, checked_limits
from ..messages.codec import Codec, Upgrade
from ..quantities import Duration
from ..schedules.definitions import Schedule, read_schedule
from .declarations import MessageType, Route, read_message_type, read_route
from .handlers import Handler, read_handler
from .providers import Provider, Scope, read_provider

Declaration = MessageType | Route | Handler | Provider | Schedule
ClassT = TypeVar("ClassT", bound=type)
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


class MessageOptions(TypedDict, total=False):
    name: str
    aliases: Iterable[str]
    upgrade: Upgrade
    codec: Codec
    allow_no_handler: bool
    after_commit: bool


class HandlerOptions(TypedDict, total=False):
    name: str
    aliases: Iterable[str]
    after_commit: bool
    queue: str
    retry: Retry
    timeout: Duration
    limits: Iterable[Limit]


class Registry:
    """Declarations that belong to no bus yet. A module keeps one, and the application includes it."""

    def __init__(self) -> None:
        self._declarations: list[Declaration] = []
        self._included_in: list[Registry] = []

    def include(self, registry: "Registry") -> None:
        """Take all that `registry` declares, now or later."""
        if not isinstance(registry, Registry) or registry is self:
            raise ConfigurationError(f"include takes another Registry, not {registry!r}.")
        if self not in registry._included_in:
            for declaration in registry._declarations:
                self._declare(declaration)
            registry._included_in.append(self)

    @overload
    def message(self, kind: ClassT, /, **options: Unpack[MessageOptions]) -> ClassT: ...

    @overload
    def message(self, /, **options: Unpack[MessageOptions]) -> Callable[[ClassT], ClassT]: ...

    def message(self, kind: Any = None, /, **options: Unpack[MessageOptions]) -> Any:
        """Give a message class a stable name, former names, or an encoding of its own."""
        return self._decorate(kind, read_message_type, options, MessageOptions)

    @overload
    def handler(self, function: FunctionT, /, **options: Unpack[HandlerOptions]) -> FunctionT: ...

    @overload
    def handler(self, /, **options: Unpack[HandlerOptions]) -> Callable[[FunctionT], FunctionT]: ...

    def handler(self, function: Any = None, /, **options: Unpack[HandlerOptions]) -> Any:
        """Run this function for every message of the class, or classes, that its first parameter names."""
        return self._decorate(function, read_handler, options, HandlerOptions)

    def route(
        self,
        *kinds: type,
        queue: str | None = None,
        transport: str | None = None,
        retry: Retry | None = None,
        timeout: Duration | None = None,
        limits: Iterable[Limit] = (),
    ) -> None:
        """Send messages of these classes, and of their subclasses, to a queue or a transport."""
        if not kinds:
            raise ConfigurationError("route needs a message class, as in bus.route(SendMail, queue='mail').")
        checked = checked_limits(limits)
        for kind in kinds:
            self._declare(read_route(kind, queue, transport, retry, timeout, checked))

    def provide(self, kind: Any, factory: Callable[..., Any], *, scope: Scope = "message") -> None:
        """Fill handlers' parameters of this type. A generator factory cleans up after its `yield`."""
        self._declare(read_provider(kind, factory, scope))

    def schedule(
        self,
        name: str,
        make_message: Callable[..., Any],
        *,
        cron: str,
        tz: str | ZoneInfo = "UTC",
        catch_up: bool = True,
    ) -> None:
        """Have workers dispatch a message at each occurrence. `make_message` may take its time."""
        self._declare(read_schedule(name, make_message, cron, tz, catch_up))

    def _decorate(
        self, target: Any, read: Callable[..., Declaration], options: Mapping[str, Any], known: type
    ) -> Any:
        refuse_unknown_options(options, known)

        def declare(target: Any) -> Any:
            self._declare(read(target, **options))
            return target

        return declare if target is None else declare(target)

    def _declare(self, declaration: Declaration) -> None:
        # Two included registries may both include a third.
        if not any(known is declaration for known in self._declarations):
            self._accept(declaration)
            self._declarations.append(declaration)
            for including in self._included_in:
                including._declare(declaration)

    def _accept(self, declaration: Declaration) -> None:
        """A bus checks each declaration against the others here."""
