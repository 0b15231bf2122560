"""The Loader: keeps a list of Components mounted, and never trades one that works for one that does not."""

import asyncio
import contextlib
import pkgutil
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from umwelten.substrate.context import Context, outcome_of
from umwelten.substrate.fiber import Component, Fiber, mount
from umwelten.substrate.services import SubstrateError

Importer = Callable[[str], Component | Awaitable[Component]]


@dataclass(frozen=True)
class Entry:
    """A Component or where to import one. Any change to an Entry, if only to its `version`, replaces it."""

    id: str
    component: Component | None = None
    url: str | None = None
    config: Any = None
    disabled: bool = False
    version: object = None


@dataclass(frozen=True)
class EntryStatus:
    id: str
    url: str | None
    disabled: bool
    generation: int
    """How often it has been loaded, whether or not that worked."""
    fiber: Fiber | None = None
    """After a failed replacement, that of the last version that worked."""
    error: Exception | None = None


@dataclass
class _Slot:
    wanted: Entry
    status: EntryStatus
    mounted: tuple[Component, Any] | None = None


class Loader:
    """By default a `url` is `package.module:name`."""

    def __init__(self, context: Context, importer: Importer = pkgutil.resolve_name) -> None:
        self._context = context
        self._importer = importer
        self._slots: dict[str, _Slot] = {}
        self._one_at_a_time = asyncio.Lock()

    def entries(self) -> list[EntryStatus]:
        return [slot.status for slot in self._slots.values()]

    async def apply(self, entries: Iterable[Entry]) -> None:
        """Retire what is absent, then mount or replace the rest in order. An entry's failure stays its own."""
        wanted: dict[str, Entry] = {}
        for entry in entries:
            if wanted.setdefault(entry.id, entry) is not entry:
                raise SubstrateError(f"Two entries have the id {entry.id}")
            if (entry.component is None) == (entry.url is None):
                raise SubstrateError(f"The entry {entry.id} needs either a component or a url")
        await self._serially(lambda: self._apply(wanted))

    async def reload(self, entry_id: str) -> None:
        """Import an entry again, and replace it."""

        async def swap() -> None:
            if entry_id not in self._slots:
                raise SubstrateError(f"There is no entry {entry_id}")
            await self._swap(self._slots[entry_id])

        await self._serially(swap)

    async def _serially(self, work: Callable[[], Awaitable[None]]) -> None:
        """A swap that was left half way would have neither version, so a canceled caller does not stop it."""

        async def locked() -> None:
            async with self._one_at_a_time:
                await work()

        await asyncio.shield(locked())

    async def _apply(self, wanted: dict[str, Entry]) -> None:
        for entry_id in reversed([each for each in self._slots if each not in wanted]):
            await self._retire(self._slots.pop(entry_id))
        for entry in wanted.values():
            known = self._slots.get(entry.id)
            if known is None or known.wanted != entry:
                slot = self._slots[entry.id] = known or _Slot(entry, EntryStatus(entry.id, None, False, 0))
                slot.wanted = replace(entry, config=_copied(entry.config))
                await self._swap(slot)
        self._slots = {entry_id: self._slots[entry_id] for entry_id in wanted}

    async def _swap(self, slot: _Slot) -> None:
        entry, before = slot.wanted, slot.mounted
        slot.status = replace(slot.status, url=entry.url, disabled=entry.disabled, error=None)
        if entry.disabled:
            return await self._retire(slot)
        slot.status = replace(slot.status, generation=slot.status.generation + 1)
        try:
            component = entry.component or await outcome_of(self._importer(str(entry.url)))
            if not isinstance(component, Component):
                raise SubstrateError(f"{entry.url} is not a Component")
        except (Exception, SystemExit) as error:
            slot.status = replace(
                slot.status, error=error if isinstance(error, Exception) else SubstrateError(repr(error))
            )
            return None
        worked = before and slot.status.fiber and slot.status.fiber.state != "failed"
        await self._retire(slot)
        if failure := await self._mount(slot, component, entry.config):
            if before and worked:
                await self._retire(slot)
                await self._mount(slot, *before)
            slot.status = replace(slot.status, error=failure)
        return None

    async def _mount(self, slot: _Slot, component: Component, config: Any) -> Exception | None:
        fiber = mount(self._context, component, _copied(config))
        slot.mounted, slot.status = (component, config), replace(slot.status, fiber=fiber)
        await fiber.settled()
        return fiber.error if fiber.state == "failed" else None

    async def _retire(self, slot: _Slot) -> None:
        if fiber := slot.status.fiber:
            with contextlib.suppress(ExceptionGroup):  # every other inverse has run, and the Fiber keeps the error
                await fiber.unmount()
        slot.mounted, slot.status = None, replace(slot.status, fiber=None)


def _copied(config: Any) -> Any:
    """Of its dicts and lists, so that a change made in place is neither missed nor taken for a new version."""
    if type(config) is dict:
        return {key: _copied(value) for key, value in config.items()}
    return list(map(_copied, config)) if type(config) is list else config
