"""A Host: one store, together with what this process can run for it."""

import asyncio
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from umwelten.core.engine import loaded_engine
from umwelten.core.feed import Feed
from umwelten.core.lease import Lease
from umwelten.core.models.resolve import runner_for
from umwelten.core.models.runner import ModelRunner
from umwelten.core.store.history import HistoryCache
from umwelten.core.store.opening import Store, open_postgresql, open_sqlite
from umwelten.core.store.rows import TASKS
from umwelten.core.store.tables import TaskRow
from umwelten.core.tools import AnyTool
from umwelten.core.turn.executions import Executions
from umwelten.core.turn.streams import Streams
from umwelten.infra.errors import ConfigError
from umwelten.infra.settings import settings
from umwelten.infra.threads import in_thread

H = TypeVar("H", bound="Host")


@dataclass(frozen=True, eq=False)
class Equipment:
    """The parts of a Task that cannot be stored."""

    runner: ModelRunner | None
    tools: Mapping[str, AnyTool]
    loops: Mapping[str, asyncio.AbstractEventLoop] = field(default_factory=dict)
    """By tool name, the caller's loop, to which an async tool's connections and locks belong."""


class Host:
    """Plain Interactions use one as it is. A Habitat's adds the folder's tools, secrets and transcripts."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.database = store.database
        self.lease = Lease(store.database)
        self.feed = Feed()
        self.history = HistoryCache()
        self.executions = Executions(store.database, self.lease.token, self.feed)
        self.streams = Streams(store.database, self.feed)
        self.equipped: dict[str, Equipment] = {}
        """By Task id, until the Task is delivered."""
        self.offers: weakref.WeakValueDictionary[str, Equipment] = weakref.WeakValueDictionary()
        """By session id, for as long as somebody here holds that conversation and would adopt its Tasks."""
        self.adopts_all = False
        self.adopted: deque[str] = deque(maxlen=1000)
        """Tasks taken over from dead processes, for whoever wants to report on them."""

    def environ(self) -> Mapping[str, str]:
        return os.environ

    def own_tools(self) -> Mapping[str, AnyTool]:
        """The tools that any process with this store has. This may block."""
        return {}

    async def copy_out(self, task_id: str) -> None:
        """Bring any copy of the Task's session outside the store up to date."""

    def would_adopt(self, task: TaskRow) -> bool:
        """A name does not prove that two programs' tools are the same, so a script keeps to its sessions."""
        return self.adopts_all or task.cancel_requested or task.session_id in self.offers

    async def equip(self, task_id: str) -> Equipment:
        """What this process has of the Task's tools and model."""
        if task_id not in self.equipped:
            self.equipped[task_id] = await self._gather(await self.database.read(TASKS.get, task_id))
        return self.equipped[task_id]

    def runner(self, task: TaskRow, equipment: Equipment) -> ModelRunner:
        return equipment.runner or runner_for(task.spec.model, self.environ(), task.spec.base_url)

    async def lacks(self, task: TaskRow) -> str | None:
        """Why this process cannot go on with a Task, if it cannot."""
        try:
            equipment = await self._gather(task)
            self.runner(task, equipment)
        except ConfigError as error:
            return str(error)
        if missing := [name for name in task.spec.tools if name not in equipment.tools]:
            return f"this process has no tool {', '.join(missing)}, and the Task goes on in one that has"
        self.equipped[task.id] = equipment
        return None

    async def _gather(self, task: TaskRow) -> Equipment:
        offer = self.offers.get(task.session_id) or Equipment(None, {})
        at_hand = {**await in_thread(self.own_tools), **offer.tools}
        runner = offer.runner if offer.runner and str(offer.runner.details) == task.spec.model else None
        return Equipment(runner, {name: at_hand[name] for name in task.spec.tools if name in at_hand}, offer.loops)

    async def close(self) -> None:
        """Let running steps finish and give up the store. A later use opens it again."""
        if engine := loaded_engine():
            await engine.release(self)
        _open_hosts.discard(self)
        self.database.close()


# A closed Host is found again for as long as something still refers to it, and is freed after that.
_hosts: weakref.WeakValueDictionary[object, Host] = weakref.WeakValueDictionary()
_open_hosts: set[Host] = set()
_opening = threading.Lock()


async def shared_host(key: object, kind: type[H], make: Callable[[], H]) -> H:
    """This process's one Host for the store that `key` names."""

    def usable() -> H | None:
        host = _hosts.get(key)
        return host if isinstance(host, kind) and not host.store.is_gone else None

    def open_once() -> H:
        with _opening:
            host = _hosts[key] = usable() or make()
            return host

    host = usable() or await in_thread(open_once)
    _open_hosts.add(host)
    return host


async def plain_host() -> Host:
    """The Host of Interactions that belong to no Habitat."""
    url, home = settings().database_url, settings().home
    return await shared_host(
        url or home,
        Host,
        lambda: Host(open_postgresql(url, "umwelten") if url else open_sqlite(home / "store")),
    )
