"""A Context: a node in a tree, which remembers how to undo everything that was done through it."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from umwelten.substrate.services import Binding, ServiceKey, Services, SubstrateError

if TYPE_CHECKING:
    from umwelten.substrate.fiber import Fiber, View

T = TypeVar("T")

Setup = Callable[[], Any]
"""Sync or async. If it gives a function, that is its inverse, which may be sync or async too."""
Disposer = Callable[[], Awaitable[None]]


async def outcome_of(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


class _Effect:
    def __init__(self, owner: "Context", made: Any) -> None:
        self._owner = owner
        self._inverse = made
        self._undoing: asyncio.Task[None] | None = None
        self.setup: asyncio.Future[Any] | None = asyncio.ensure_future(made) if inspect.isawaitable(made) else None

    def dispose(self) -> Awaitable[None]:
        """It acts once, whether or not it is awaited, and to its end even if the caller is canceled."""
        if self._undoing is None:
            self._undoing = asyncio.ensure_future(self._undo())
            return asyncio.shield(self._undoing)
        return asyncio.ensure_future(_ended(self._undoing))

    async def _undo(self) -> None:
        try:
            if self.setup:
                await _ended(self.setup)
                has_failed = self.setup.cancelled() or self.setup.exception()
                self._inverse = None if has_failed else self.setup.result()
            if callable(self._inverse):
                await outcome_of(self._inverse())
        finally:
            del self._owner._effects[self]


async def _ended(work: asyncio.Future[Any]) -> None:
    await asyncio.wait([work])


class Context:
    """`Context()` is a root. Use it on an event loop."""

    def __init__(self, parent: "Context | None" = None) -> None:
        self._parent = parent
        self._services: Services = parent._services if parent else Services()
        self._effects: dict[_Effect, None] = {}
        self._unsettled: list[asyncio.Future[Any]] = []
        self._provided: dict[Binding, str] = {}
        self._realms: dict[str, Hashable] = {}
        self._disposal: asyncio.Task[None] | None = None
        self._detach: Disposer | None = None

    @property
    def is_disposed(self) -> bool:
        """True from the moment that disposal begins."""
        return self._disposal is not None

    def effect(self, setup: Setup) -> Disposer:
        """Run `setup` now. Its inverse runs when this context is disposed, or the returned function is called."""
        if self.is_disposed:
            raise SubstrateError("This context is disposed, and takes no more effects")
        effect = _Effect(self, setup())
        self._effects[effect] = None
        if effect.setup:
            self._unsettled.append(effect.setup)
            effect.setup.add_done_callback(self._forget_if_sound)
        return effect.dispose

    def child(self) -> "Context":
        child = Context(self)
        child._detach = self.effect(lambda: child._dispose_once)
        return child

    async def settle(self) -> None:
        """Wait for async setups, also those that they start. Raises what the first that failed raised."""
        failure = None
        while self._unsettled:
            await _ended(setup := self._unsettled[0])
            if setup in self._unsettled:
                self._unsettled.remove(setup)
                failure = failure or (None if setup.cancelled() else setup.exception())
        if failure:
            raise failure

    async def dispose(self) -> None:
        """Undo every effect, the last first. Failed inverses are raised together at the end."""
        await (self._detach() if self._detach else self._dispose_once())

    def provide(self, key: ServiceKey[T], value: T) -> Disposer:
        """Offer a Service to the whole realm. It is withdrawn only after its dependents have been undone."""
        services, slot, binding = self._services, self._slot(key), Binding(value)

        def bind() -> Disposer:
            if slot in services.bindings:
                raise SubstrateError(f"The Service {key.id} already has a provider")
            services.bindings[slot], self._provided[binding] = binding, key.id
            services.changed(key.id)
            return withdraw

        async def withdraw() -> None:
            await services.drain(key.id, binding)
            del services.bindings[slot], self._provided[binding]

        return self.effect(bind)

    def get(self, key: ServiceKey[T]) -> T | None:
        """None if the Service is absent or leaving."""
        binding = self._binding(key)
        return binding.value if binding else None

    def declare(self, inject: "Sequence[ServiceKey[Any]]", activate: "Callable[[Context, View], Any]") -> "Fiber":
        """Call `activate` whenever all of these Services exist, and undo it whenever one goes."""
        from umwelten.substrate.fiber import Component, mount

        return mount(self, Component(lambda context, view, _: activate(context, view), inject))

    def isolate(self, key: ServiceKey[Any], realm: str | None = None) -> Disposer:
        """Give this subtree its own binding of a Service, and none of the outer one. Named realms are shared."""

        def enter() -> Callable[[], None]:
            if key.id in self._realms:
                raise SubstrateError(f"The Service {key.id} is already isolated on this context")
            self._realms[key.id] = object() if realm is None else realm
            self._services.changed(key.id)
            return leave

        def leave() -> None:
            del self._realms[key.id]
            self._services.changed(key.id)

        return self.effect(enter)

    def _slot(self, key: ServiceKey[Any]) -> tuple[str, Hashable]:
        context: Context | None = self
        while context and key.id not in context._realms:
            context = context._parent
        return key.id, context._realms[key.id] if context else None

    def _binding(self, key: ServiceKey[Any]) -> Binding | None:
        binding = self._services.bindings.get(self._slot(key))
        return binding if binding and not binding.is_leaving else None

    def _forget_if_sound(self, setup: asyncio.Future[Any]) -> None:
        if setup in self._unsettled and (setup.cancelled() or setup.exception() is None):
            self._unsettled.remove(setup)

    def _dispose_once(self) -> Awaitable[None]:
        if self._disposal is None:
            self._disposal = asyncio.ensure_future(self._undo_all())
            return asyncio.shield(self._disposal)
        return _ended(self._disposal)

    async def _undo_all(self) -> None:
        await asyncio.gather(*(self._services.drain(key, binding) for binding, key in self._provided.items()))
        failures = []
        for effect in reversed(list(self._effects)):
            try:
                await effect.dispose()
            except Exception as error:
                failures.append(error)
        if failures:
            raise ExceptionGroup("Some effects could not be undone", failures)
