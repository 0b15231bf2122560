"""A Host: one store, together with what this process can run for it."""

import asyncio
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from umwelten.core.compaction import find_strategy
from umwelten.core.dialogue.leaving import bow_out
from umwelten.core.engine import loaded_engine
from umwelten.core.feed import Feed
from umwelten.core.lease import Lease
from umwelten.core.models.resolve import Model, runner_for
from umwelten.core.models.runner import ModelRunner
from umwelten.core.output import Output
from umwelten.core.spec import ModelSpec, TaskSpec
from umwelten.core.steward import Steward
from umwelten.core.store.history import HistoryCache
from umwelten.core.store.opening import Store, open_postgresql, open_sqlite
from umwelten.core.store.rows import TASKS
from umwelten.core.timetable import Timetable
from umwelten.core.tools import AnyTool
from umwelten.core.turn.executions import Executions
from umwelten.core.turn.streams import Streams
from umwelten.core.watcher import Watcher
from umwelten.infra.errors import ConfigError, InputError
from umwelten.infra.settings import settings
from umwelten.infra.threads import in_thread

H = TypeVar("H", bound="Host")


@dataclass(frozen=True, eq=False)
class Equipment:
    """The parts of a Task, or of a Dialogue, that cannot be stored."""

    runners: Mapping[str, ModelRunner] = field(default_factory=dict)
    """By `provider:name`."""
    tools: Mapping[str, AnyTool] = field(default_factory=dict)
    loops: Mapping[str, asyncio.AbstractEventLoop] = field(default_factory=dict)
    """By tool name, the caller's loop, to which an async tool's connections and locks belong."""
    output: Output | None = None
    """Without it, a reply is checked against the stored JSON Schema."""
    loop: asyncio.AbstractEventLoop | None = None
    """The caller's, for its async callbacks."""
    decider: Callable[[Any], Any] | None = None
    until: Callable[[Any], object] | None = None
    seats: tuple["Equipment", ...] = ()
    """Keeps the participants' offers alive for as long as their Dialogue runs."""


class Host:
    """Plain Interactions use one as it is. A Habitat's adds the folder's tools, secrets and transcripts."""

    work_dir: Path | None = None
    """What commands need as `-w` in order to find this store."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.database = store.database
        self.lease = Lease(store.database)
        self.feed = Feed()
        self.history = HistoryCache()
        self.executions = Executions(store.database, self.lease.token, self.feed)
        self.streams = Streams(store.database, self.feed)
        self.watcher = Watcher(store.database, self.feed, self.executions)
        self.equipped: dict[str, Equipment] = {}
        """By Task id, until the Task is delivered."""
        self.offers: weakref.WeakValueDictionary[str, Equipment] = weakref.WeakValueDictionary()
        """By session id, for as long as somebody here holds that conversation and would adopt its Tasks."""
        self.last_call_seconds: dict[str, float] = {}
        """By the label of a model step."""
        self.heard_from: set[str] = set()
        """Tasks whose workflows have taken a step here since the reconciler last looked."""
        self.adopts_all = False
        self.is_served = False
        """Whether this process uses the shared queue, and stays long enough to see a whole Dialogue through."""
        self.runs_steps = True
        """False in a server that leaves them to workers."""
        self.steward: Steward | None = None
        """A Gaia's, while it runs in this process."""
        self.adopted: deque[str] = deque(maxlen=1000)
        """Tasks taken over from dead processes, for whoever wants to report on them."""

    def environ(self) -> Mapping[str, str]:
        return os.environ

    def secret(self, name: str, user_id: str | None) -> str | None:
        return os.environ.get(name)

    def credential(self, provider: str, user_id: str | None) -> str | None:
        """That user's access token, if they have connected their account. This may block."""
        raise ConfigError("Connected accounts are kept by a Habitat, and this conversation has none")

    def own_tools(self) -> Mapping[str, AnyTool]:
        """The tools that any process with this store has. This may block."""
        return {}

    def spare_tools(self, spec: TaskSpec) -> Mapping[str, AnyTool]:
        """Tools that only some Tasks are given, and that need no code from the caller. This may block."""
        return {bow_out.name: bow_out}

    def default_model(self) -> Model:
        """For a sub-agent of a Task that has no model of its own. This may block."""
        raise ConfigError("This sub-agent needs a model")

    def schedules(self) -> Sequence[Timetable]:
        """What a worker has Temporal fire. This may block."""
        return ()

    async def fire(self, name: str, due: datetime) -> str | None:
        """Make the Task of a schedule that was due at that time, and give its id."""
        return None

    def sends_to(self, platform: str) -> bool:
        """Whether this process can send replies to that platform's chats, and stays long enough. This may block."""
        return False

    def memory_folder(self) -> Path:
        return settings().home / "memory"

    async def copy_out(self, task_id: str) -> None:
        """Bring any copy of the Task's session outside the store up to date."""

    def copy_session(self, session_id: str) -> None:
        """The same for a session that has changed without a Task. This may block."""

    async def equip(self, task_id: str) -> Equipment:
        """What this process has of the Task's tools and model."""
        if task_id not in self.equipped:
            task = await self.database.read(TASKS.get, task_id)
            self.equipped[task_id] = await self.gather(task.session_id, task.spec)
        return self.equipped[task_id]

    def runner(self, model: ModelSpec, equipment: Equipment) -> ModelRunner:
        return equipment.runners.get(model.name) or runner_for(model.name, self.environ(), model.base_url)

    async def gather(self, session_id: str, spec: TaskSpec) -> Equipment:
        offer = self.offers.get(session_id) or Equipment()
        at_hand = {**await in_thread(lambda: {**self.spare_tools(spec), **self.own_tools()}), **offer.tools}
        tools = {name: at_hand[name] for name in spec.tools if name in at_hand}
        fits = offer.output and spec.output and offer.output.spec.json_schema == spec.output.json_schema
        # A sub-agent has the model of the conversation that it works for.
        asker = (spec.origin and self.offers.get(spec.origin.sessions[0])) or Equipment()
        runners, decider = {**asker.runners, **offer.runners}, offer.decider or asker.decider
        return Equipment(runners, tools, offer.loops, offer.output if fits else None, offer.loop, decider)

    async def lacks(self, session_id: str, spec: TaskSpec, *, needs_tools: bool = True) -> str | None:
        """Why this process cannot run a Task, if it cannot."""
        try:
            equipment = await self.gather(session_id, spec)
            for model in () if spec.call else spec.models:
                self.runner(model, equipment)
            if spec.compaction:
                find_strategy(spec.compaction)
        except (ConfigError, InputError) as error:
            is_callers = any(model.name.partition(":")[0] in ("custom", "scripted") for model in spec.models)
            return "its model is a runner of the program that started it" if is_callers else str(error).rstrip(".")
        if needs_tools and (missing := [name for name in spec.tools if name not in equipment.tools]):
            return f"this process has no tool {', '.join(missing)}, and the Task goes on in one that has"
        return None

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
    return _open_host(key, kind) or await in_thread(lambda: _open_once(key, kind, make))


def _open_host(key: object, kind: type[H]) -> H | None:
    host = _hosts.get(key)
    if not isinstance(host, kind) or host.store.is_gone:
        return None
    _open_hosts.add(host)
    return host


def _open_once(key: object, kind: type[H], make: Callable[[], H]) -> H:
    with _opening:
        host = _hosts[key] = _open_host(key, kind) or make()
        _open_hosts.add(host)
        return host


async def plain_host() -> Host:
    """The Host of Interactions that belong to no Habitat."""
    found = settings()
    return _open_host(found.database_url or found.home, Host) or await in_thread(plain_host_now)


def plain_host_now() -> Host:
    """The same, blocking while the store is opened."""
    url, home = settings().database_url, settings().home
    return _open_once(
        url or home, Host, lambda: Host(open_postgresql(url, "umwelten") if url else open_sqlite(home / "store"))
    )
