"""One bus's declarations, checked against each other and turned into plans."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ..errors import ConfigurationError, UnknownType
from ..handling.retry import Retry
from ..limits.definitions import Limit
from ..messages.naming import stable_name
from ..schedules.definitions import Schedule
from ..transports.forwarding import FORWARDER
from .declarations import MessageType, Route
from .handlers import Handler
from .plans import Plan
from .providers import Provider, Providers
from .registry import Declaration
from .transports import SyncTransport

DEFAULT_QUEUE = "default"


class Catalog:
    def __init__(self, default_queue: str | None, transports: Mapping[str, object]) -> None:
        self._transports = transports
        self._sync = {name: each for name, each in transports.items() if isinstance(each, SyncTransport)}
        self._default_queue = default_queue
        self._types: dict[type, MessageType] = {}
        self._routes: dict[type, Route] = {}
        self.handlers: list[Handler] = []
        self.limits: dict[str, Limit] = {}
        self.providers = Providers()
        self.schedules: dict[str, Schedule] = {}
        self.has_timeouts = False
        self._by_class: dict[type, Plan] = {}
        self._by_name: dict[str, Plan] = {}

    def add(self, declaration: Declaration) -> None:
        match declaration:
            case Handler():
                self._add_handler(declaration)
            case Route():
                self._add_route(declaration)
            case MessageType():
                self._add_type(declaration)
            case Provider():
                self.providers.add(declaration)
            case Schedule() if self.schedules.setdefault(declaration.name, declaration) is not declaration:
                raise ConfigurationError(f"Two schedules are named {declaration.name}.")
        self.forget_plans()

    def forget_plans(self) -> None:
        self._by_class, self._by_name = {}, {}

    def plan_of(self, message: object) -> Plan:
        if isinstance(message, type):
            raise ConfigurationError(
                f"Dispatch an instance, as in {message.__name__}(...), not the class itself."
            )
        return self.plan_for(type(message))

    def plan_for(self, kind: type) -> Plan:
        plan = self._by_class.get(kind)
        if plan is None:
            plan = self._by_class[kind] = self._make_plan(kind)
        return plan

    def plan_named(self, name: str) -> Plan:
        """The plan for a stored type name. Only declared classes and their subclasses are ever found."""
        plan = self._by_name.get(name)
        if plan is None:
            plan = self._by_name[name] = self._find(name)
        return plan

    def plans(self) -> list[Plan]:
        """Of every known class, and of the copies that go to handlers with routes of their own."""
        plans = sorted(map(self.plan_for, self._known_classes()), key=lambda plan: plan.name)
        return [
            each
            for plan in plans
            for each in (plan, *(copy for copy in plan.copies if copy.handlers[0].route))
        ]

    def queues(self) -> list[str]:
        """Every queue on which a message can wait. A sync transport's dead letters are retried on its own."""
        routes = [*self._routes.values(), *(handler.route for handler in self.handlers if handler.route)]
        named = {self._queue_of(route) for route in routes if route.transport not in self._sync}
        named |= {name for name, transport in self._sync.items() if transport.failure_transport}
        return sorted(queue for queue in {*named, self._default_queue} if queue)

    def _add_handler(self, handler: Handler) -> None:
        for known in self.handlers:
            for name in set(known.names) & set(handler.names):
                raise ConfigurationError(
                    f"Two handlers are named {name}. Retries tell handlers apart by name: "
                    "register it once, or give one a name with @bus.handler(name=...)."
                )
        if handler.route:
            self._note_limits(handler.route)
        self.handlers.append(handler)

    def _add_route(self, route: Route) -> None:
        if route.transport is not None and route.transport not in self._transports:
            raise ConfigurationError(
                f"This bus has no transport named {route.transport!r}; it has "
                f"{', '.join(self._transports) or 'none'}. Name it in Bus(transports={{...}}), or use queue=."
            )
        if route.transport in self._sync and route.timeout is not None:
            raise ConfigurationError(
                "The sync transport runs in its caller, where a timeout cannot be enforced."
            )
        if route.transport in self._sync and route.limits:
            raise ConfigurationError(
                f"{route.limits[0].name} needs a queue to wait on, and the sync transport has none."
            )
        self._note_limits(route)
        if self._routes.setdefault(route.kind, route) != route:
            raise ConfigurationError(
                f"{route.kind.__qualname__} already has a route. Give all its options in one bus.route."
            )

    def _note_limits(self, route: Route) -> None:
        for limit in route.limits:
            known = self.limits.setdefault(limit.name, limit)
            if (known.kind, known.fixed_terms()) != (limit.kind, limit.fixed_terms()):
                raise ConfigurationError(
                    f"Two different limits are named {limit.name}. To share one, give both routes the same."
                )
        self.has_timeouts |= route.timeout is not None

    def _add_type(self, declared: MessageType) -> None:
        if declared.kind in self._types:
            raise ConfigurationError(f"{declared.kind.__qualname__} is declared with @bus.message twice.")
        for known in self._types.values():
            for name in set(_names_of(known)) & set(_names_of(declared)):
                raise ConfigurationError(
                    f"{known.kind.__qualname__} and {declared.kind.__qualname__} are both named {name}."
                )
        self._types[declared.kind] = declared

    def _make_plan(self, kind: type) -> Plan:
        declared = self._types.get(kind)
        if declared is None:
            base = next((self._types[base] for base in kind.__mro__ if base in self._types), None)
            declared = MessageType(kind)
            if base:
                declared = replace(
                    declared, allow_no_handler=base.allow_no_handler, after_commit=base.after_commit
                )
        handlers = tuple(handler for handler in self.handlers if issubclass(kind, handler.accepts))
        route = next((self._routes[base] for base in kind.__mro__ if base in self._routes), None)
        for handler in handlers:
            self.providers.check(handler.needs, f"the handler {handler.name}")
        # A handler that has lost its route in a deploy still takes the copies that were sent to it.
        copies = tuple(
            replace(
                self._routed(declared, (each,), each.route or route),
                is_async=self._is_async(each),
                only=each.name,
            )
            for each in handlers
        )
        is_async = any(self._is_async(each) for each in handlers if not each.route)
        return replace(self._routed(declared, handlers, route), is_async=is_async, copies=copies)

    def _is_async(self, handler: Handler) -> bool:
        return handler.is_async or self.providers.any_async(handler.needs)

    def _routed(self, declared: MessageType, handlers: tuple[Handler, ...], route: Route | None) -> Plan:
        name = _names_of(declared)[0]
        if route is None:
            return Plan(declared, name, handlers, self._default_queue, Retry())
        if sync := self._sync.get(route.transport or ""):
            retry = route.retry if sync.retry else replace(route.retry, max_retries=0)
            return Plan(declared, name, handlers, None, retry, None, sync, route.transport)
        if route.transport and not handlers:
            handlers = (FORWARDER,)
        queue = self._queue_of(route)
        return Plan(
            declared, name, handlers, queue, route.retry, route.timeout, None, route.transport, route.limits
        )

    def _queue_of(self, route: Route) -> str:
        return route.transport or route.queue or self._default_queue or DEFAULT_QUEUE

    def _find(self, name: str) -> Plan:
        plans = [plan for plan in self.plans() if plan.only is None]
        found = [plan for plan in plans if name in _names_of(plan.declared)]
        # One module may be imported as `tasks` by a script, and as `shop.tasks` by a worker.
        found = found or [
            plan
            for plan in plans
            if plan.declared.name is None
            and "." in name
            and (plan.name.endswith(f".{name}") or name.endswith(f".{plan.name}"))
        ]
        if len(found) == 1:
            return found[0]
        if found:
            raise UnknownType(f"Several classes go by {name}. Tell them apart with @bus.message(name=...).")
        raise UnknownType(
            f"This worker knows no message type {name}. Import the module that handles it; "
            f"if the class was renamed or moved, add @bus.message(aliases=[{name!r}])."
        )

    def _known_classes(self) -> set[type]:
        declared = {*self._types, *self._routes, *(kind for each in self.handlers for kind in each.accepts)}
        return declared - {object} | {kind for base in declared - {object} for kind in _subclasses(base)}


def _names_of(declared: MessageType) -> tuple[str, ...]:
    return (declared.name or stable_name(declared.kind), *declared.aliases)


def _subclasses(base: type) -> Iterator[type]:
    # `slots=True` replaces a class with a copy, and leaves the original listed until it is collected.
    kinds: list[type] = type.__subclasses__(base)
    newest = {stable_name(kind): kind for kind in kinds}
    for kind in newest.values():
        yield kind
        yield from _subclasses(kind)
