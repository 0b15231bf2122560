"""The Fleet: what tools, REST and the command line ask for. It records wishes, and each Lifecycle carries them out."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

from umwelten.core import steward
from umwelten.core.engine import Engine
from umwelten.core.store import jobs
from umwelten.core.store.rows import JOBS
from umwelten.core.turn.executions import Interrupted
from umwelten.gaia import importing, tree
from umwelten.gaia.announcing import Announcer
from umwelten.gaia.entry import Entry, checked_entry
from umwelten.gaia.grounds import Grounds
from umwelten.gaia.lifecycle import Lifecycles
from umwelten.gaia.logins import keep_logins, without_logins
from umwelten.gaia.member import PROBLEMS, RETRIED, UP, Member, Order
from umwelten.gaia.problems import Conflict, NoSuchHabitat, Problem
from umwelten.gaia.registry import Edit, kept_volume
from umwelten.gaia.vaults import wanted_by
from umwelten.gaia.watch import review
from umwelten.habitat.habitat import Habitat
from umwelten.infra.sealing import is_sealed
from umwelten.infra.threads import BackgroundLoop, in_thread, start_thread
from umwelten.infra.times import timestamp

CLOSE_SECONDS = 5
REPLACING_SECONDS = 1


class Fleet:
    """Methods that are not async block."""

    def __init__(self, habitat: Habitat, engine: Engine, background: BackgroundLoop, *, has_moved: bool) -> None:
        self._engine, self._background = engine, background
        listed = importing.read_registry(habitat._host.directory)
        self.grounds = grounds = Grounds(habitat, self._signal, has_moved=has_moved)
        self.registry, self.lifecycles, self.announcer = grounds.registry, Lifecycles(grounds), Announcer(grounds)
        self.url = ""
        """That of Gaia's server, for this machine."""
        self._running: dict[str, Future[steward.Move]] = {}
        grounds.catalogue.all()
        grounds.vaults.fill_from_fnox()
        with grounds.database.transaction("write") as tx:
            if JOBS.find(tx, grounds.announcing_job) is None:
                jobs.create(tx, grounds.announcing_job, steward.ANNOUNCING, jobs.UNPLACED)
        importing.import_registry(self, listed)

    async def take(self, job_id: str, step: str) -> steward.Move:
        """A step outlives its activity, so a retry waits for it and does not run beside it."""
        if (running := self._running.get(job_id)) and not running.done():
            await asyncio.wait([asyncio.wrap_future(running)])
            return steward.Move(steward.LOOK)
        if self.grounds.closing.is_set():
            raise Interrupted
        is_outbox = job_id == self.grounds.announcing_job
        self._running[job_id] = start_thread(
            lambda: self.announcer.take(step) if is_outbox else self.lifecycles.take(job_id, step)
        )
        move = await asyncio.wrap_future(self._running[job_id])
        if move.step == steward.END:
            del self._running[job_id]
        return move

    async def close(self) -> None:
        """Containers go on with their work, and the next Gaia finds them."""
        self.grounds.closing.set()
        for habitat_id in self.registry.members:
            self.registry.tell(habitat_id)
        if running := [asyncio.wrap_future(each) for each in list(self._running.values()) if not each.done()]:
            await asyncio.wait(running, timeout=CLOSE_SECONDS)
        self.registry.is_closed = True
        self.lifecycles.children.close()

    def add(self, entry: Entry, by: str | None, **state: Any) -> Member:
        config = entry.config if entry.config.get("defaultProvider") else entry.config | self.grounds.model()
        given = self._placed(entry).model_copy(update={"config": config, "created_at": timestamp(None)})
        entry = without_logins(given)
        with self.registry.editing() as edit:
            if entry.id in edit.members:
                raise Conflict(f"There is already a habitat {entry.id}; change it, or choose another id")
            member = self.enrol(edit, entry, None, is_placed=True, **state)
            self._accept(edit, None, entry, by)
            keep_logins(given, self.grounds.vaults.of(entry.id))
        self._background.submit(self._engine.start(self.grounds.host, member.job_id))
        self.review_all()
        return self.registry.members.get(entry.id, member)

    def enrol(self, edit: Edit, entry: Entry, key: str | None, *, is_placed: bool = False, **state: Any) -> Member:
        """One that takes the id of a removed habitat gets the volume that was kept."""
        grounds, key = self.grounds, key or f"gaia_{secrets.token_hex(24)}"
        job_id = f"lifecycle-{entry.id}-{grounds.fleet_id}-{secrets.token_hex(3)}"
        placement = jobs.Placement(grounds.host.lease.token, self._engine.private_queue) if is_placed else jobs.UNPLACED
        jobs.create(edit.tx, job_id, steward.LIFECYCLE, placement)
        volume = kept_volume(edit.tx, entry.id) or f"{grounds.site.name_of(entry.id)}-data"
        sealed = key if is_sealed(key) else grounds.vaults.sealed(key)
        edit.members[entry.id] = Member(entry=entry, job_id=job_id, key=sealed, **({"volume": volume} | state))
        return edit[entry.id]

    def change(
        self, wanted: str, how: Callable[[Entry], Entry], by: str | None, *, follows_agent: bool = False
    ) -> Member:
        """A habitat that is awake is restarted for it once it is idle, or at once if it loses a secret."""
        habitat_id = self.registry.find(wanted).id
        with self.registry.editing() as edit:
            before = _staying(edit, habitat_id).entry
            given = self._placed(checked_entry(how(before).as_json()))
            if (entry := without_logins(given)).as_json() != before.as_json():
                if (
                    before.bridge
                    and not follows_agent
                    and _apart_from_its_model(entry) != _apart_from_its_model(before)
                ):
                    raise Conflict(f"{habitat_id} follows the entry of the Bridge agent {before.bridge}; change that")
                edit.set(habitat_id, entry=entry)
                self._accept(edit, before, entry, by)
            keep_logins(given, self.grounds.vaults.of(habitat_id))
        self.review_all()
        return self.registry.find(habitat_id)

    def review_all(self) -> None:
        """After a change to an entry or a vault."""
        for habitat_id in self.registry.members:
            review(self.grounds, habitat_id)

    def order(self, wanted: str, order: Order, also: Callable[[Edit, Member], object] | None = None) -> Member:
        habitat_id = self.registry.find(wanted).id
        with self.registry.editing() as edit:
            member = edit[habitat_id] if order in ("remove", "purge") else _staying(edit, habitat_id)
            if also:
                also(edit, member)
            if order == "wake" or (order == "restart" and member.state not in UP):
                _wake(edit, member)
            elif not (member.order == "purge" and order == "remove"):
                edit.set(habitat_id, order=order, retry_at=0, **({"error": None} if member.state in PROBLEMS else {}))
            edit.nudge(member.job_id)
        if self.grounds.capacity.shortage(self.registry.members) > 0:
            for each in (each for each in self.registry.members.values() if each.state == "awake"):
                self.registry.tell(each.id)
        return self.registry.members.get(habitat_id, member)

    def refresh(self, wanted: str) -> Member:
        """Its repositories are pulled at its next start, which for one that is awake is as soon as it is idle."""
        with self.registry.editing() as edit:
            member = _staying(edit, self.registry.find(wanted).id)
            edit.set(member.id, refreshes=member.refreshes + 1)
        review(self.grounds, member.id)
        return self.registry.find(member.id)

    async def awake(self, wanted: str, order: Order = "wake", seconds: float | None = None) -> Member:
        """Wake it, and wait until it is or the time is up. Raises the Problem of one that cannot start."""
        if (member := self.registry.find(wanted)).is_stale:  # one that is idle is about to be replaced
            await self._settled(member, lambda it: not (it.is_stale and it.takes_requests), REPLACING_SECONDS)
        if (member := self.registry.find(wanted)).takes_requests and order == "wake":
            self.grounds.capacity.expected[member.id] = time.time()
            return member
        member = await in_thread(lambda: self.order(wanted, order))
        member = await self._settled(
            member, lambda it: it.takes_requests or it.state in ("stopped", "dormant"), seconds
        )
        if member.state in ("stopped", "dormant") and member.order is None:
            raise Conflict(f"{member.id} was stopped before it could be used")
        return member

    async def stop(self, wanted: str) -> Member:
        member = await in_thread(lambda: self.order(wanted, "stop"))
        return await self._settled(member, lambda it: it.order != "stop")

    async def remove(self, wanted: str, by: str | None, *, with_volume: bool) -> str | None:
        """Gives the name of the volume that is kept."""
        member = await in_thread(lambda: self.order(wanted, "purge" if with_volume else "remove"))
        await in_thread(
            lambda: self.grounds.audit.note("remove_habitat", by, habitatId=member.id, volumeDeleted=with_volume)
        )
        with contextlib.suppress(NoSuchHabitat):
            await self._settled(member, lambda _: False)
        await in_thread(self.review_all)
        return await self.grounds.database.read(kept_volume, member.id)

    async def revoked(self) -> None:
        """Wait until no container has a secret that has been taken from it."""
        for member in [each for each in self.registry.members.values() if each.order == "restart"]:
            with contextlib.suppress(NoSuchHabitat, Problem):
                await self._settled(member, lambda it: it.order != "restart")

    async def _settled(self, member: Member, is_done: Callable[[Member], bool], seconds: float | None = None) -> Member:
        def now() -> Member | None:
            found = self.registry.members.get(member.id)
            return found if found and found.job_id == member.job_id else None

        def has_failed(found: Member) -> bool:
            return found.state in PROBLEMS and found.error is not None

        await self.registry.until(member.id, lambda: (it := now()) is None or is_done(it) or has_failed(it), seconds)
        if (found := now()) is None:
            raise NoSuchHabitat(f"{member.id} has been removed")
        if has_failed(found):
            raise found.problem()
        return found

    def _placed(self, entry: Entry) -> Entry:
        with contextlib.suppress(NoSuchHabitat):
            return entry.model_copy(update={"parent": entry.parent and self.registry.find(entry.parent).id})
        return entry

    def _accept(self, edit: Edit, before: Entry | None, entry: Entry, by: str | None) -> None:
        grounds, member = self.grounds, edit[entry.id]
        tree.check_place(edit.members, entry)
        hostname = grounds.site.hostname_of(member)
        for other in edit.members.values() if hostname else ():
            if other.id != entry.id and grounds.site.hostname_of(other) == hostname:
                raise Conflict(f"{hostname} is already the hostname of {other.id}")
        for each in entry.contract.capabilities:
            if before is None or each not in before.contract.capabilities:
                grounds.catalogue.check(each)
        had, has = set(wanted_by(before)) if before else set(), set(wanted_by(entry))
        for operation, names in (("bind_secret", has - had), ("unbind_secret", had - has)):
            for name in sorted(names):
                grounds.audit.note(operation, by, habitatId=entry.id, credential=name)
        if entry.github != (before and before.github):
            grounds.audit.note("grant_github_access", by, habitatId=entry.id, github=entry.as_json().get("github"))
        edit.set(entry.id, taken_back=sorted({*member.taken_back, *had} - has))
        if before and _sources(before) != _sources(entry):
            edit.set(entry.id, refreshes=member.refreshes + 1)
        # Only the habitat knows all of its schedules, so it is woken to say when it is next due.
        if entry.config.get("schedules") != (before and before.config.get("schedules")) and member.state == "dormant":
            _wake(edit, edit[entry.id])
        edit.nudge(member.job_id)
        edit.nudge(grounds.announcing_job)

    def _signal(self, job_id: str) -> None:
        self._background.submit(self._engine.signal(self.grounds.host, job_id))


def _staying(edit: Edit, habitat_id: str) -> Member:
    if edit[habitat_id].is_leaving:
        raise Conflict(f"{habitat_id} is being removed")
    return edit[habitat_id]


def _wake(edit: Edit, member: Member) -> None:
    """However many ask at once, it is queued once. One that has crashed sits out its pause."""
    now = time.time()
    if member.state in ("draining", "stopping") or member.order == "restart":
        edit.set(member.id, order="restart" if member.order == "restart" else "wake")
    elif member.state in (*UP, "queued", "restarting"):
        edit.set(member.id, order=None, last_activity_at=now)
    else:
        failures = member.failures if member.state in RETRIED else 0
        edit.set(member.id, state="queued", order=None, queued_at=now, failures=failures, last_activity_at=now)


def _apart_from_its_model(entry: Entry) -> object:
    return entry.as_json() | {"config": entry.config | dict.fromkeys(("defaultProvider", "defaultModel"))}


def _sources(entry: Entry) -> Mapping[str | None, str | None]:
    config = entry.habitat_config
    return {config.git_url: config.git_branch} | {each.git_remote: each.git_branch for each in config.agents}
