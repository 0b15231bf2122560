"""Who provides each Service in each realm, and who has to hear of a change."""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class SubstrateError(RuntimeError):
    """The Substrate was used in a way that it forbids."""


@dataclass(frozen=True)
class ServiceKey(Generic[T]):
    """Two keys with one id are the same key."""

    id: str


@dataclass(eq=False)
class Binding:
    """One provision of a Service. It stays until every activation that was given it has been undone."""

    value: Any
    is_leaving: bool = False
    holders: set[asyncio.Event] = field(default_factory=set)
    """For each such activation, what is set when it has been undone."""


class Services:
    """Shared by all contexts of a tree."""

    def __init__(self) -> None:
        self.bindings: dict[tuple[str, Hashable], Binding] = {}
        self.watchers: dict[str, dict[object, Callable[[], None]]] = {}

    def watch(self, key: str, watcher: object, on_change: Callable[[], None]) -> None:
        self.watchers.setdefault(key, {})[watcher] = on_change

    def unwatch(self, key: str, watcher: object) -> None:
        self.watchers.get(key, {}).pop(watcher, None)
        if not self.watchers.get(key):
            self.watchers.pop(key, None)

    def changed(self, key: str) -> None:
        for on_change in list(self.watchers.get(key, {}).values()):
            on_change()

    async def drain(self, key: str, binding: Binding) -> None:
        """Wait for its dependents alone. Any other may be waiting for us."""
        binding.is_leaving = True
        self.changed(key)
        for released in list(binding.holders):
            await released.wait()
