"""A handler, as read from a function's signature."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..errors import ConfigurationError
from ..handling.context import Context
from ..messages.naming import stable_name
from .declarations import Route, read_route
from .names import checked_aliases, checked_name
from .parameters import Need, innermost, members_of, read_needs, resolve


@dataclass(frozen=True, slots=True)
class Handler:
    name: str
    names: tuple[str, ...]
    """The name and its aliases."""
    accepts: tuple[type, ...]
    is_async: bool
    after_commit: bool
    call: Callable[..., Any]
    """Takes the context, and its dependencies by name."""
    needs: Mapping[str, Need]
    route: Route | None
    """With one of its own, it gets its own copy of each message."""
    hides_async: bool
    """It is an async function, perhaps under a plain decorator."""


def read_handler(
    function: Callable[..., Any],
    name: str | None = None,
    aliases: Iterable[str] = (),
    after_commit: bool = False,
    **route: Any,
) -> Handler:
    if isinstance(function, type) or not callable(function):
        raise ConfigurationError(
            f"A handler is a function, a bound method or a callable instance, not {function!r}. "
            "Write @bus.handler above `def handle(message: YourMessage)`."
        )
    target = innermost(function)
    name = _name_of(function) if name is None else checked_name(name, "A handler's name")
    if inspect.isgeneratorfunction(target) or inspect.isasyncgenfunction(target):
        raise ConfigurationError(
            f"The handler {name} is a generator, so its body would never run: remove `yield`."
        )
    parameters = list(inspect.signature(function).parameters.values())
    if not parameters or parameters[0].kind > inspect.Parameter.POSITIONAL_OR_KEYWORD:
        raise ConfigurationError(f"The handler {name} needs the message as its first parameter.")
    first, *others = parameters
    if first.annotation is first.empty:
        cure = (
            "Register the method of an instance, as in bus.handler(service.handle)."
            if first.name in ("self", "cls")
            else f"Write `{first.name}: YourMessage`."
        )
        raise ConfigurationError(f"The handler {name} does not say which messages it takes. {cure}")
    accepts = _classes_in(resolve(first, target, f"the handler {name}"), name)
    needs = read_needs(others, target, f"the handler {name}")
    wants_context = [each for each, need in needs.items() if need.kind is Context]

    def call(context: Context) -> Any:
        return function(context.envelope.message)

    def call_with_more(context: Context, **provided: Any) -> Any:
        return function(context.envelope.message, **dict.fromkeys(wants_context, context), **provided)

    is_async = inspect.iscoroutinefunction(function) or (
        inspect.iscoroutinefunction(target) and not hasattr(function, "__wrapped__")
    )
    return Handler(
        name,
        (name, *checked_aliases(aliases)),
        accepts,
        is_async,
        after_commit,
        call_with_more if needs else call,
        {each: need for each, need in needs.items() if each not in wants_context},
        read_route(object, **route) if route else None,
        inspect.iscoroutinefunction(target),
    )


def _name_of(function: Any) -> str:
    if isinstance(function, partial):
        return _name_of(function.func)
    if inspect.ismethod(function):
        owner = function.__self__
        return f"{stable_name(owner if isinstance(owner, type) else type(owner))}.{function.__name__}"
    return stable_name(function if hasattr(function, "__qualname__") else type(function))


def _classes_in(annotation: Any, handler: str) -> tuple[type, ...]:
    classes = tuple(object if member is Any else member for member in members_of(annotation))
    try:
        for kind in classes:
            issubclass(object, kind)
    except TypeError:
        raise ConfigurationError(
            f"The handler {handler} takes {annotation}. Annotate its message with a class or a union."
        ) from None
    if Context in classes:
        raise ConfigurationError(f"The handler {handler} must take the message first, and its Context after.")
    return classes
