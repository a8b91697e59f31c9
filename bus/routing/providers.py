"""Dependencies: values that handlers ask for by type."""

import asyncio
import contextvars
import inspect
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import (
    AsyncContextDecorator,
    AsyncExitStack,
    ContextDecorator,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from dataclasses import dataclass
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Annotated, Any, Literal, get_origin
from weakref import WeakKeyDictionary

from ..errors import ConfigurationError
from ..handling.context import Context, current_context
from ..handling.drivers import run_sync
from .parameters import Need, innermost, read_needs

Scope = Literal["message", "worker"]
Needs = Mapping[str, Need]


@dataclass(frozen=True, eq=False)
class Provider:
    kind: Any
    factory: Callable[..., Any]
    scope: Scope
    needs: Needs
    is_async: bool
    cleans_up: bool


Made = dict[Provider, Any]
"""The values of one call."""

_CONTEXT = Provider(Context, current_context.get, "message", {}, False, False)


def read_provider(kind: Any, factory: Callable[..., Any], scope: Scope) -> Provider:
    if not callable(factory):
        raise ConfigurationError(
            f"provide takes a factory for {_name(kind)}. For a ready value, write lambda: value."
        )
    if kind is Context:
        raise ConfigurationError("Context needs no factory: any handler or factory may ask for it.")
    if get_origin(kind) is Annotated:
        raise ConfigurationError(
            f"provide cannot tell {kind} from its plain type. Give it a typing.NewType of its own."
        )
    if scope not in ("message", "worker"):
        raise ConfigurationError(f"scope must be 'message' or 'worker', not {scope!r}.")
    target = innermost(factory)
    generates_async = inspect.isasyncgenfunction(target)
    if inspect.isgeneratorfunction(target) or generates_async:
        # One that @contextmanager has wrapped already gives a context manager.
        wrap: Any = asynccontextmanager if generates_async else contextmanager
        bare = (
            inspect.isgeneratorfunction(factory)
            or inspect.isasyncgenfunction(factory)
            or not hasattr(factory, "__wrapped__")
        )
        return Provider(
            kind, wrap(factory) if bare else factory, scope, _needs_of(kind, factory), generates_async, True
        )
    return Provider(
        kind, factory, scope, _needs_of(kind, factory), inspect.iscoroutinefunction(target), False
    )


class Providers:
    def __init__(self) -> None:
        self.declared: dict[Any, Provider] = {Context: _CONTEXT}
        self._lock = threading.RLock()
        self._lasting: dict[tuple[int, Provider], tuple[Any, AsyncExitStack]] = {}
        self._on_loops: WeakKeyDictionary[object, dict[Provider, asyncio.Future[Any]]] = WeakKeyDictionary()
        self._holders: set[asyncio.Task[None]] = set()

    def add(self, provider: Provider) -> None:
        if self.declared.setdefault(provider.kind, provider) is not provider:
            raise ConfigurationError(
                f"{_name(provider.kind)} is provided twice. In a test, use harness.provide."
            )

    def check(self, needs: Needs, owner: str, above: tuple[Provider, ...] = ()) -> None:
        for name, need in needs.items():
            if (provider := self.declared.get(need.kind)) is None:
                if need.required:
                    raise ConfigurationError(
                        f"Nothing can fill the parameter `{name}` of {owner}. "
                        f"Call bus.provide({_name(need.kind)}, factory), or give it a default."
                    )
            elif provider in above:
                raise ConfigurationError(f"The factory of {_name(need.kind)} needs its own result.")
            elif above and above[-1].scope == "worker" and provider.scope == "message":
                raise ConfigurationError(
                    f"{_name(above[-1].kind)} lasts as long as its worker, "
                    f"so it cannot need {_name(need.kind)}, which does not."
                )
            else:
                self.check(provider.needs, f"the factory of {_name(need.kind)}", (*above, provider))

    def any_async(self, needs: Needs) -> bool:
        return any(
            provider.is_async or self.any_async(provider.needs) for _, provider in self._providers(needs)
        )

    async def values(self, needs: Needs, cleanups: AsyncExitStack, made: Made) -> dict[str, Any]:
        """By parameter name. Within one call, each type is made once."""
        for _, provider in self._providers(needs):
            if provider not in made:
                lasts = provider.scope == "worker"
                made[provider] = await (
                    self._lasting_value(provider) if lasts else self._make(provider, cleanups, made)
                )
        return {name: made[provider] for name, provider in self._providers(needs)}

    def close(self) -> None:
        """Clean up this process's sync values, newest first. Async ones end with their event loop."""
        with self._lock:
            for key in [key for key in reversed(self._lasting) if key[0] == os.getpid()]:
                run_sync(self._lasting.pop(key)[1].aclose())

    def _providers(self, needs: Needs) -> Iterator[tuple[str, Provider]]:
        return (
            (name, self.declared[need.kind]) for name, need in needs.items() if need.kind in self.declared
        )

    async def _make(self, provider: Provider, cleanups: AsyncExitStack, made: Made) -> Any:
        value = provider.factory(**await self.values(provider.needs, cleanups, made))
        manager, is_async = value, provider.is_async
        if not provider.cleans_up:
            if is_async:
                return await value
            if not _is_to_be_entered(provider, value):
                return value

        async def leave(*error: Any) -> None:
            # It sees the handler's exception, and cannot turn a failure into a success.
            await manager.__aexit__(*error) if is_async else manager.__exit__(*error)

        value = await manager.__aenter__() if is_async else manager.__enter__()
        cleanups.push_async_exit(leave)
        return value

    async def _lasting_value(self, provider: Provider) -> Any:
        if provider.is_async or self.any_async(provider.needs):
            return await self._on_this_loop(provider)
        key = os.getpid(), provider
        with self._lock:
            if key not in self._lasting:
                self._lasting[key] = await self._make(provider, cleanups := AsyncExitStack(), {}), cleanups
            return self._lasting[key][0]

    async def _on_this_loop(self, provider: Provider) -> Any:
        """A task holds the value, so that the loop's own shutdown cleans it up."""
        loop = asyncio.get_running_loop()
        futures = self._on_loops.setdefault(loop, {})

        async def hold(ready: asyncio.Future[Any]) -> None:
            try:
                async with AsyncExitStack() as cleanups:
                    try:
                        ready.set_result(await self._make(provider, cleanups, {}))
                    except Exception as error:
                        ready.set_exception(error)
                        return
                    with suppress(asyncio.CancelledError):
                        await loop.create_future()
            finally:
                del futures[provider]

        if provider not in futures:
            futures[provider] = loop.create_future()
            self._holders.add(
                holder := loop.create_task(hold(futures[provider]), context=contextvars.Context())
            )
            holder.add_done_callback(self._holders.discard)
        return await asyncio.shield(futures[provider])


def _is_to_be_entered(provider: Provider, value: Any) -> bool:
    """A plain function may hand on what another kind of factory gives, as SQLAlchemy's `begin` does."""
    kind = type(value)
    with suppress(TypeError):
        if issubclass(kind, get_origin(provider.kind) or provider.kind):
            return False
    if kind in (CoroutineType, GeneratorType, AsyncGeneratorType) or issubclass(kind, AsyncContextDecorator):
        if kind is CoroutineType:
            value.close()
        raise ConfigurationError(
            f"The factory of {_name(provider.kind)} hides an async function or a generator. Make the factory "
            "itself one, or use functools.partial in place of a lambda."
        )
    return issubclass(kind, ContextDecorator)


def _needs_of(kind: Any, factory: Callable[..., Any]) -> Needs:
    """Only what it cannot do without: a library's factory has many options that are not dependencies."""
    try:
        parameters = inspect.signature(factory).parameters.values()
    except ValueError:
        return {}
    return read_needs(
        [each for each in parameters if each.default is each.empty],
        innermost(factory),
        f"the factory of {_name(kind)}",
    )


def _name(kind: Any) -> str:
    return str(getattr(kind, "__qualname__", kind))
