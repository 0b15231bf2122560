"""A Component, and the Fiber that keeps one mounting of it in step with the Services that it needs."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from umwelten.substrate.context import Context, outcome_of
from umwelten.substrate.services import Binding, ServiceKey, SubstrateError

T = TypeVar("T")

State = Literal["pending", "loading", "active", "failed", "unloading", "disposed"]
_Bindings = Mapping[str, Binding]


class View:
    """The Services as they were when an activation began. They can be read until it has been undone."""

    def __init__(self, bindings: _Bindings) -> None:
        self._bindings = bindings

    def get(self, key: ServiceKey[T]) -> T:
        if key.id not in self._bindings:
            raise SubstrateError(f"The Service {key.id} was not declared in inject")
        value: T = self._bindings[key.id].value
        return value


@dataclass(frozen=True)
class Component:
    """`apply(context, view, config)` may be async, and may return an inverse."""

    apply: Callable[[Context, View, Any], Any]
    inject: Sequence[ServiceKey[Any]] = ()
    name: str | None = None


def mount(context: Context, component: Component, config: Any = None) -> "Fiber":
    """Activate a Component whenever its Services exist, until it or the context is unmounted."""
    return Fiber(context, component, config)


class Fiber:
    """Its transitions run one at a time, each to its end."""

    def __init__(self, parent: Context, component: Component, config: Any) -> None:
        self.state: State = "pending"
        self.error: Exception | None = None
        """Why it last failed to activate, or to be undone."""
        self._parent, self._component, self._config = parent, component, config
        self._tried: _Bindings | None = None
        """What it is active with, or has failed with."""
        self._activation: tuple[Context, asyncio.Event] | None = None
        self._moving: asyncio.Task[None] | None = None
        self._is_unmounted = False
        self._disposer = parent.effect(self._attach)

    @property
    def active(self) -> bool:
        return self.state == "active"

    @property
    def missing(self) -> list[str]:
        return [key.id for key in self._component.inject if self._parent._binding(key) is None]

    async def settled(self) -> None:
        """Wait until it has nothing left to do."""
        while self._moving and not self._moving.done():
            await asyncio.wait([self._moving])

    async def unmount(self) -> None:
        """For good, together with all that it has mounted. Raises if an inverse does."""
        await self._disposer()

    def _attach(self) -> Callable[[], Any]:
        for key in self._component.inject:
            self._parent._services.watch(key.id, self, self._look)
        self._look()
        return self._detach

    async def _detach(self) -> None:
        earlier, self._is_unmounted = self.error, True
        self._look()
        await self.settled()
        for key in self._component.inject:
            self._parent._services.unwatch(key.id, self)
        self.state = "disposed"
        if isinstance(self.error, ExceptionGroup) and self.error is not earlier:
            raise self.error

    def _wanted(self) -> _Bindings | None:
        found = {key.id: binding for key in self._component.inject if (binding := self._parent._binding(key))}
        return None if self._is_unmounted or self.missing else found

    def _look(self) -> None:
        if (self._moving is None or self._moving.done()) and self._wanted() != self._tried:
            self._moving = asyncio.ensure_future(self._move())

    async def _move(self) -> None:
        while (wanted := self._wanted()) != self._tried:
            if self._activation:
                await self._deactivate()
                self._tried, self.state = None, "pending"
            elif wanted is None or self._parent.is_disposed:
                self._tried, self.state = None, "pending"
                return
            else:
                await self._activate(wanted)

    async def _activate(self, bindings: _Bindings) -> None:
        context, released = self._activation = Context(self._parent), asyncio.Event()
        self._tried, self.state, self.error = bindings, "loading", None
        for binding in bindings.values():
            binding.holders.add(released)
        try:
            inverse = await outcome_of(self._component.apply(context, View(bindings), self._config))
            context.effect(lambda: inverse)
            await context.settle()
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            await self._deactivate()
            self.state, self.error = "failed", error if isinstance(error, Exception) else SubstrateError(repr(error))
            if isinstance(error, asyncio.CancelledError) and self._moving and self._moving.cancelling():
                raise
        else:
            self.state = "active"

    async def _deactivate(self) -> None:
        assert self._activation is not None and self._tried is not None
        (context, released), self.state = self._activation, "unloading"
        try:
            await context.dispose()
        except Exception as error:
            self.error = error
        finally:
            self._activation = None
            for binding in self._tried.values():
                binding.holders.discard(released)
            released.set()
