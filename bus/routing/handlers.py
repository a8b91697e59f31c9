"""A handler, as read from a function's signature."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from ..errors import ConfigurationError
from ..handling.context import Context
from ..messages.naming import stable_name
from .names import checked_aliases, checked_name


@dataclass(frozen=True, slots=True)
class Handler:
    name: str
    names: tuple[str, ...]
    """The name and its aliases."""
    accepts: tuple[type, ...]
    is_async: bool
    after_commit: bool
    call: Callable[[Context], Any]


def read_handler(
    function: Callable[..., Any],
    name: str | None = None,
    aliases: Iterable[str] = (),
    after_commit: bool = False,
) -> Handler:
    if isinstance(function, type) or not callable(function):
        raise ConfigurationError(
            f"A handler is a function, a bound method or a callable instance, not {function!r}. "
            "Write @bus.handler above `def handle(message: YourMessage)`."
        )
    target = _innermost(function)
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
    accepts = _classes_in(_resolve(first, target, name), name)
    wants_context = [each.name for each in others if _wants_context(each, target, name)]

    def call(context: Context) -> Any:
        return function(context.envelope.message)

    def call_with_context(context: Context) -> Any:
        return function(context.envelope.message, **dict.fromkeys(wants_context, context))

    is_async = inspect.iscoroutinefunction(function) or (
        inspect.iscoroutinefunction(target) and not hasattr(function, "__wrapped__")
    )
    return Handler(
        name,
        (name, *checked_aliases(aliases)),
        accepts,
        is_async,
        after_commit,
        call_with_context if wants_context else call,
    )


def _innermost(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    function = inspect.unwrap(function)
    return function if inspect.isroutine(function) else function.__call__


def _name_of(function: Any) -> str:
    if isinstance(function, partial):
        return _name_of(function.func)
    if inspect.ismethod(function):
        owner = function.__self__
        return f"{stable_name(owner if isinstance(owner, type) else type(owner))}.{function.__name__}"
    return stable_name(function if hasattr(function, "__qualname__") else type(function))


def _resolve(parameter: inspect.Parameter, target: Any, handler: str) -> Any:
    # One parameter at a time: other annotations may name things imported only for type checking.
    holder = SimpleNamespace(__annotations__={parameter.name: parameter.annotation})
    try:
        return get_type_hints(holder, target.__globals__)[parameter.name]
    except NameError as error:
        raise ConfigurationError(
            f"The annotation of `{parameter.name}` in the handler {handler} cannot be resolved: {error}. "
            "Define or import that class at the top level of the module, above the handler."
        ) from error


def _classes_in(annotation: Any, handler: str) -> tuple[type, ...]:
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    classes = tuple(object if member is Any else member for member in members if member is not type(None))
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


def _wants_context(parameter: inspect.Parameter, target: Any, handler: str) -> bool:
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return False
    if "Context" in str(parameter.annotation) and parameter.kind is not parameter.POSITIONAL_ONLY:
        annotation = _resolve(parameter, target, handler)
        if Context in (annotation, *get_args(annotation)):
            return True
    if parameter.default is parameter.empty:
        raise ConfigurationError(
            f"Nothing can fill the parameter `{parameter.name}` of the handler {handler}. "
            "Annotate it with Context, or give it a default."
        )
    return False
