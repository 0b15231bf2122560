"""One run of a suite: which number it has, what is left of it, and what is done for each case and model."""

import asyncio
import contextlib
import logging
import shutil
import time
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from umwelten.core import submission
from umwelten.core.models.runner import ModelRequest
from umwelten.evaluation import folders
from umwelten.evaluation.answer import Answer
from umwelten.evaluation.results import RunInfo, read_record
from umwelten.evaluation.running import scoring
from umwelten.evaluation.running.batch import Batch, caller_for
from umwelten.evaluation.running.caller import Caller, CallFailed
from umwelten.evaluation.running.direct import answer_directly
from umwelten.evaluation.running.plan import Plan, Subject
from umwelten.evaluation.running.turns import Turns
from umwelten.evaluation.runs import EvalRun
from umwelten.evaluation.scorers.scorer import Score, Scoring, tidied
from umwelten.evaluation.suite import EvalSuite, Progress
from umwelten.evaluation.verdicts import ask_judge
from umwelten.infra.errors import ConfigError, InputError
from umwelten.infra.files import lock_file, saving, try_lock_file
from umwelten.infra.json_types import Json
from umwelten.infra.threads import in_thread
from umwelten.infra.times import iso

log = logging.getLogger(__name__)

SAVE_SECONDS = 1
Item = tuple[int, Subject, int]
"""A case's position, who answers it, and which repeat that is."""


@dataclass(frozen=True)
class Wishes:
    new: bool = False
    number: int | None = None
    output: Path | None = None
    on_progress: Progress | None = None
    lends_sample: bool = True
    """False if later runs are to have the answers of earlier ones, and not this one's."""
    sample: str | None = None
    """The run that has it goes on, or else the next begins with it."""
    is_next: bool = False
    note: str = ""
    changes: Mapping[Path, bytes] = field(default_factory=dict)
    """To the Habitat's files, in its copies."""
    environ: Mapping[str, str] | None = None
    system: str | None = None
    """More for every system prompt."""
    temperature: float | None = None


async def run_suite(suite: EvalSuite, wishes: Wishes) -> EvalRun:
    if wishes.new and wishes.number is not None:
        raise InputError("A run is either new or one that has a number, not both")
    plan = await in_thread(lambda: Plan(suite, wishes.environ, wishes.system, wishes.temperature))
    runners = [*filter(None, (each.runner for each in plan.subjects)), *plan.judges.values()]
    await submission.limits_of(suite.name, suite.budget, runners)
    output = output_of(suite, wishes.output)
    try:
        await in_thread(lambda: plan.take_snapshot([output], wishes.changes))
        async with alone_in(place := folders.suite_folder(output, suite.name)):
            return await _Run(plan, wishes, *await in_thread(lambda: _choose(plan, place, wishes))).run()
    finally:
        if plan.snapshot:
            plan.snapshot.close()


def output_of(suite: EvalSuite, given: Path | None) -> Path:
    return (given or Path(suite.habitat or "") / folders.OUTPUT).expanduser().resolve()


@contextlib.asynccontextmanager
async def alone_in(folder: Path) -> AsyncIterator[None]:
    """Whoever comes second waits, and then finds the answers in the cache."""
    with saving(file := folder / folders.LOCK):
        lock = try_lock_file(file)
    if lock is None:
        log.warning("%s is being run by somebody else; this waits for its turn.", folder.name)
    while lock is None:
        await asyncio.sleep(0.1)
        lock = try_lock_file(file)
    with lock:
        yield


def _choose(plan: Plan, place: Path, wishes: Wishes) -> tuple[Path, RunInfo, bool]:
    """The run's folder and facts, and whether the results that it has can stay."""
    runs, fingerprint, suite = folders.runs_in(place), plan.fingerprint(), plan.suite
    known = {number: info for number, run in runs.items() if (info := _readable_info(run))}
    if wishes.number is not None and wishes.number not in known:
        trouble = "was not made by this Umwelten, and is left as it is" if wishes.number in runs else "does not exist"
        raise InputError(f"Run {wishes.number} of {suite.name} {trouble}")
    lenders = [number for number, info in known.items() if info.lends_sample]
    sample = uuid.uuid4().hex if wishes.new else wishes.sample or (known[lenders[-1]].sample if lenders else "")
    latest = max((number for number, info in known.items() if info.sample == sample), default=0)
    is_same = latest and known[latest].fingerprint == fingerprint and not wishes.is_next
    number = wishes.number or (latest if is_same else max(runs, default=0) + 1)
    before, folder = known.get(number), runs.get(number, place / "runs" / f"{number:03}")
    if before and before.fingerprint != fingerprint:
        _refuse_to_lose(plan, folder)
        for each in folder.glob("*/"):
            shutil.rmtree(each)
    info = RunInfo(
        id=before.id if before else f"eval-{uuid.uuid4()}",
        suite=suite.name,
        number=number,
        description=suite.description,
        note=before.note if before else wishes.note,
        state="running",
        started_at=before.started_at if before else iso(),
        models=[each.variant.label for each in plan.subjects],
        judges=list(dict.fromkeys(str(each.details) for each in plan.judges.values())),
        habitat=plan.directory and str(plan.directory.root),
        cases=len(plan.cases),
        repeats=suite.repeats,
        is_scored=plan.is_scored,
        threshold=suite.threshold,
        tolerance=suite.tolerance,
        fingerprint=fingerprint,
        sample=before.sample if before else sample,
        lends_sample=before.lends_sample if before else wishes.lends_sample,
    )
    # A finished run is scored again, since a scorer may depend on more than can be hashed.
    return folder, info, bool(before and before.state != "finished")


def _refuse_to_lose(plan: Plan, run: Path) -> None:
    cases, models = {each.id for each in plan.cases}, {each.variant.label for each in plan.subjects}
    for each in folders.read_results(run)[0]:
        if not (each.case_id in cases and each.model in models and each.repeat <= plan.suite.repeats):
            raise InputError(
                f"Run {int(run.name)} has results that this would not give again, such as {each.model}'s for "
                f"{each.case_id}; leave out the number, and the next run takes its answers from the cache"
            )


def _readable_info(run: Path) -> RunInfo | None:
    with contextlib.suppress(ConfigError):
        return folders.read_info(run)
    return None


class _Run:
    _caller: Caller
    _turns: Turns

    def __init__(self, plan: Plan, wishes: Wishes, folder: Path, info: RunInfo, keeps_results: bool) -> None:
        self._plan, self._wishes, self._folder, self._info = plan, wishes, folder, info
        self._keeps_results = keeps_results
        self._loop = asyncio.get_running_loop()
        self._begun: dict[Item, tuple[Answer, list[Score]]] = {}
        """Kept while a judge is tried again."""
        self._saved_at = 0.0

    async def run(self) -> EvalRun:
        plan, info, suite = self._plan, self._info, self._plan.suite
        self._caller = await caller_for(info.id, suite.budget, plan.concurrency, suite.timeout)
        self._turns = Turns(self._caller, suite.approve, self._loop, plan.snapshot, plan.snapshot_key)
        items = await in_thread(self._items_left)
        batch, kept = Batch(self._caller, items, self._do), info.total - sum(map(len, items.values()))
        info.batch_id = batch.id
        with saving(self._folder / folders.LOCK), await in_thread(lambda: lock_file(self._folder / folders.LOCK)):
            (self._folder / folders.REPORT).unlink(missing_ok=True)
            self._look(kept)
            try:
                await batch.run(lambda: self._look(kept + batch.done))
            finally:
                info.done, info.ended_at = kept + batch.done, iso()
                info.state = "finished" if info.done == info.total else "stopped"
                info.stop_reason = None if info.done == info.total else self._caller.stop_reason or "it was interrupted"
                self._save()
            return await in_thread(self._concluded)

    def _concluded(self) -> EvalRun:
        run = EvalRun(self._folder)
        self._info.headlines = run._info.headlines = run._headlines()
        self._save()
        return run

    def _items_left(self) -> dict[str, list[Item]]:
        found = defaultdict(list)
        for repeat in range(1, self._info.repeats + 1):  # so that a run which stops early has every case once
            for position in range(len(self._plan.cases)):
                for item in ((position, subject, repeat) for subject in self._plan.subjects):
                    if not (self._keeps_results and self._is_settled(read_record(self._file_of(item)))):
                        found[item[1].variant.details.provider].append(item)
        return found

    @staticmethod
    def _is_settled(record: Json | None) -> bool:
        return record is not None and record.get("outcome") in ("passed", "failed") and not record.get("partial")

    def _file_of(self, item: Item) -> Path:
        return folders.result_file(self._folder, self._plan.cases[item[0]].id, item[1].file_name, item[2])

    def _look(self, done: int) -> None:
        self._info.stop_reason = self._caller.stop_reason
        has_moved, self._info.done = done != self._info.done or not self._saved_at, done
        if time.monotonic() - self._saved_at > SAVE_SECONDS:
            self._save()
        if has_moved and self._wishes.on_progress:
            self._wishes.on_progress(done, self._info.total)

    def _save(self) -> None:
        spent, info = self._caller.allowance, self._info
        info.calls, info.tokens = spent.calls, spent.spend.usage.total
        info.dollars = spent.spend.cost.total_cost if spent.spend.cost else None
        folders.write_info(self._folder, info)
        self._saved_at = time.monotonic()

    async def _do(self, item: Item) -> None:
        position, subject, repeat = item
        case, transcript = self._plan.cases[position], None
        record = scoring.heading_of(
            case, position, subject.variant, repeat, self._plan.frame_of(case, subject).stimulus
        )
        try:
            answer, scores = self._begun[item] = self._begun.get(item) or (await self._answer(item), [])
        except (CallFailed, ConfigError, InputError) as error:
            record |= scoring.errored(str(error))
        else:
            scorers, lent = self._plan.scorers_of(case), Scoring(self._ask_judge, self._loop, self._caller.timeout)
            for scorer in scorers[len(scores) :]:
                scores.append(tidied(await scorer.score(answer, lent)))
            names = ("taskId", "model", "provider", "prompt", "stimulusOptions")
            transcript = {name: record[name] for name in names} | scoring.transcript_of(answer)
            record |= scoring.scored(answer, list(zip(scorers, scores, strict=True)), self._plan.suite.pass_score)
        await asyncio.to_thread(folders.write_result, self._file_of(item), record, transcript)
        self._begun.pop(item, None)

    async def _answer(self, item: Item) -> Answer:
        position, subject, repeat = item
        if subject.runner is None:
            raise CallFailed(subject.obstacle)
        case = self._plan.cases[position]
        frame, sample = self._plan.frame_of(case, subject), f"{self._info.sample} {repeat}"
        if frame.needs_turns or self._plan.snapshot:
            return await self._turns.answer(subject.variant, subject.runner, frame, case, sample)
        return await answer_directly(self._caller, subject.variant, subject.runner, frame, case, sample)

    async def _ask_judge(self, judge: str, request: ModelRequest, read: Callable[[str], Any]) -> Any:
        return await ask_judge(self._caller, self._plan.judges[judge], request, read, self._plan.suite.judge_delay)
