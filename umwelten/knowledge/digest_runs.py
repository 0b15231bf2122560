"""A run of digests: what the store keeps of it, what its workflow's activities do, and following it."""

import asyncio
import json
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue
from sqlalchemy import Connection

from umwelten.core.engine import default_engine
from umwelten.core.errors import BudgetExceeded, TaskError
from umwelten.core.host import Equipment, Host
from umwelten.core.messages import Frozen
from umwelten.core.response import Cost, Spend, TokenUsage
from umwelten.core.spec import Limit, ModelSpec
from umwelten.core.store import batches, jobs
from umwelten.core.store.rows import BATCH_ITEMS, BATCHES, JOBS
from umwelten.core.store.visibility import Viewer
from umwelten.core.turn.executions import Interrupted
from umwelten.infra.errors import ConfigError, InputError, one_line
from umwelten.infra.threads import in_thread
from umwelten.knowledge.digest import Digest, name_of, write_digest
from umwelten.knowledge.digesting import make_digest
from umwelten.knowledge.learnings import keep_candidates
from umwelten.knowledge.reader import Reader
from umwelten.sessions import reading
from umwelten.sessions.reading import Transcript
from umwelten.sessions.records import SourceSession

SESSIONS_A_ROUND = 200
# With so many failures and no success, it is the model or its key that is wrong, and not the sessions.
FAILURES_TO_GIVE_UP = 5
LOOK_SECONDS = 0.2
SPEND_SECONDS = 2


class RunSpec(Frozen):
    """Stored as JSON: add fields only with defaults."""

    project: str
    model: ModelSpec
    at_once: int
    user_id: str | None = None
    salt: str = ""
    limits: tuple[Limit, ...] = ()


@dataclass(frozen=True)
class DigestProgress:
    total: int
    done: int
    failures: dict[str, str]
    """The cause, by session id. Such a session has no new digest, and the next run tries it again."""
    token_usage: TokenUsage
    cost: Cost | None
    has_ended: bool
    stop_reason: str | None
    """Why the run leaves some sessions undone."""


class _Stopped(Exception):
    """The run takes no further step."""


class DigestRun:
    """The run goes on whether or not anybody holds this."""

    def __init__(self, host: Host, run_id: str, offer: Equipment) -> None:
        self.id, self._host = run_id, host
        self._offer = offer
        self._spend = Spend()

    async def progress(self) -> DigestProgress:
        return await self._host.database.read(self._look, True)

    async def wait(self, on_progress: Callable[[DigestProgress], object] | None = None) -> DigestProgress:
        """Until it ends. If its process is gone, or goes, it runs on in this one."""
        self._offer = self._host.offers.setdefault(self.id, self._offer)
        if self.id not in self._host.equipped:
            await self._host.database.write(jobs.release_hold, self.id)
            await (await default_engine()).reconcile(self._host)
        told, looks = None, 0
        while True:
            adds_up = bool(on_progress) and looks % round(SPEND_SECONDS / LOOK_SECONDS) == 0
            now, looks = await self._host.database.read(self._look, adds_up), looks + 1
            if on_progress and now != told:
                on_progress(told := now)
            if now.has_ended:
                return now
            await asyncio.sleep(LOOK_SECONDS)

    async def cancel(self) -> None:
        """Calls that are under way finish, and a later run has their answers."""
        await self._host.database.write(batches.stop, self.id)
        await (await default_engine()).reconcile(self._host)

    def _look(self, tx: Connection, adds_up: bool) -> DigestProgress:
        has_ended, counts = not JOBS.get(tx, self.id).is_open, batches.counts(tx, self.id)
        if adds_up or has_ended:
            self._spend = batches.spend_of(tx, self.id)
        failures = {str(each.item["id"]): str(each.error) for each in batches.items_in(tx, self.id, "failed")}
        reason = BATCHES.get(tx, self.id).stop_reason if counts["pending"] else None
        total, spend = sum(counts.values()), self._spend
        return DigestProgress(total, counts["done"], failures, spend.usage, spend.cost, has_ended, reason)


def new_id() -> str:
    return f"digest-{uuid.uuid4()}"


async def start(
    host: Host, run_id: str, spec: RunSpec, sessions: Sequence[SourceSession], offer: Equipment
) -> DigestRun:
    engine, run = await default_engine(), DigestRun(host, run_id, offer)
    await host.lease.hold()
    placement, items = jobs.Placement(host.lease.token, engine.queue_for(host)), list(map(_as_item, sessions))
    await host.database.write(batches.create, run_id, batches.DIGEST, spec.model_dump(mode="json"), items, placement)
    host.equipped[run_id] = offer
    await engine.start(host, run_id)
    return run


async def unfinished(host: Host, project: Path) -> list[tuple[str, RunSpec]]:
    rows = await host.database.read(batches.unfinished, batches.DIGEST)
    found = [(row.id, RunSpec.model_validate(row.spec)) for row in rows if row.stop_reason is None]
    return [(run_id, spec) for run_id, spec in found if spec.project == str(project)]


async def next_sessions(host: Host, run_id: str) -> tuple[list[int], int]:
    spec = RunSpec.model_validate((await host.database.read(BATCHES.get, run_id)).spec)
    if not (positions := await host.database.write(batches.next_or_close, run_id, SESSIONS_A_ROUND)):
        host.equipped.pop(run_id, None)
    return positions, spec.at_once


async def digest_session(host: Host, run_id: str, position: int) -> bool:
    """Doing so twice pays for nothing twice. False if the run is to stop."""
    database = host.database
    run, item = await database.read(lambda tx: (BATCHES.get(tx, run_id), BATCH_ITEMS.get(tx, run_id, position)))
    if item.state != "pending":
        return True
    spec, failure = RunSpec.model_validate(run.spec), None

    async def unless_stopped() -> None:
        if not host.executions.accepting:
            raise Interrupted
        if (await database.read(BATCHES.get, run_id)).stop_reason is not None:
            raise _Stopped

    try:
        await unless_stopped()
        runner = host.runner(spec.model, host.equipped.get(run_id) or host.offers.get(run_id) or Equipment())
        viewer = Viewer(spec.user_id, is_operator=True)
        reader = Reader(host, runner, viewer, spec.salt, spec.limits, run_id, run.created_at, unless_stopped)
        transcript = await in_thread(lambda: reading.load(reading.blank(*json.loads(str(item.item["place"])))))
        await digest_one(reader, Path(spec.project), transcript)
    except _Stopped:
        return False
    except BudgetExceeded as error:
        await database.write(batches.stop, run_id, one_line(error))
        return False
    except (TaskError, ConfigError, InputError) as error:
        failure = one_line(error)
    return await database.write(_record, run_id, position, failure)


async def digest_one(reader: Reader, project: Path, transcript: Transcript) -> Digest:
    digest, learned = await make_digest(reader, transcript)

    def keep() -> None:  # the digest last, since its file says that the session is done
        keep_candidates(project, name_of(transcript.session), [(each.kind, each.text) for each in learned])
        write_digest(project, transcript.session, digest)

    await in_thread(keep)
    return digest


def _record(tx: Connection, run_id: str, position: int, failure: str | None) -> bool:
    batches.finish_item(tx, run_id, position, failure)
    counts = batches.counts(tx, run_id)
    if counts["failed"] >= FAILURES_TO_GIVE_UP and not counts["done"]:
        batches.stop(tx, run_id, f"its first {FAILURES_TO_GIVE_UP} sessions all failed")
    return BATCHES.get(tx, run_id).stop_reason is None


def _as_item(session: SourceSession) -> dict[str, JsonValue]:
    """Its place is JSON in ASCII, since a path need not be valid Unicode."""
    blank = reading.again(session)
    return {"id": session.id, "place": json.dumps([blank.source, blank.path, blank.key, blank.project])}
