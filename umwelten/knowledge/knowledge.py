"""Knowledge: what one project has learned from its history, and the ways of learning more."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from umwelten.core import submission
from umwelten.core.budget import Budget
from umwelten.core.host import Equipment, Host, plain_host
from umwelten.core.models.choice import model_for
from umwelten.core.models.resolve import Model, runner_for
from umwelten.core.spec import ModelSpec
from umwelten.core.store import jobs
from umwelten.core.store.visibility import OPERATOR
from umwelten.infra.errors import ConfigError, InputError
from umwelten.infra.threads import in_thread
from umwelten.knowledge import digest_runs, digesting, explorations, proposals, reflection, undoing
from umwelten.knowledge.digest import Digest, all_digests, read_digest
from umwelten.knowledge.digest_runs import DigestProgress, DigestRun, RunSpec
from umwelten.knowledge.explorations import Exploration, Saved
from umwelten.knowledge.gates import Gate, configured_gate
from umwelten.knowledge.learnings import Candidate, candidates_of
from umwelten.knowledge.promotion import Promotion, plan_promotion
from umwelten.knowledge.proposals import Proposal
from umwelten.knowledge.reader import Estimate, Reader
from umwelten.knowledge.reflection import Material, Reflection
from umwelten.knowledge.undoing import Promoted
from umwelten.sessions import reading
from umwelten.sessions.filters import Folder
from umwelten.sessions.history import History, Hit
from umwelten.sessions.reading import Transcript
from umwelten.sessions.records import SourceSession

Subject = Exploration | Hit | SourceSession | Transcript | str
AT_ONCE = 4
MOST_AT_ONCE = 64
LATEST = 5
"""How many of the project's sessions a Reflection reads when it is given none."""


@dataclass(frozen=True)
class DigestPlan:
    sessions: tuple[SourceSession, ...]
    """Those whose digest is missing or stale, the newest first."""
    up_to_date: int
    estimate: Estimate
    problems: tuple[str, ...] = ()
    is_forced: bool = False


class Knowledge:
    """Its files lie in the project, most of them under `.umwelten`. Methods that are not async block.

    Args:
        model: For digests and Reflections. By default it is chosen as the `run` command does.
        history: Where sessions are looked for. By default, all of this machine's.
    """

    def __init__(self, project: Folder = ".", *, model: Model | None = None, history: History | None = None) -> None:
        self.project = Path(project).expanduser().resolve()
        if not self.project.is_dir():
            raise InputError(f"The project {self.project} is not a folder")
        self.model, self.history = model, history or History()
        self._host: Host | None = None
        self._habitat: tuple[Path, Path] | None = None
        """The folder and the config.json of the Habitat whose project this is."""
        self._viewer = OPERATOR
        self._find_model: Callable[[], Model] = model_for

    def explorations(self) -> list[Exploration]:
        """The saved ones."""
        return [self._resolved(*each) for each in explorations.saved_in(self.project).items()]

    def exploration(self, name: str) -> Exploration:
        return self._resolved(*explorations.find_saved(self.project, name))

    def save_exploration(self, name: str, subjects: Subject | Sequence[Subject]) -> Exploration:
        """One that has this name keeps its sessions, and gains these."""
        sessions = [each.session if isinstance(each, Transcript) else each for each in self._members(subjects)]
        return self.exploration(explorations.save(self.project, name, sessions).stem)

    def digest_of(self, session: SourceSession) -> Digest | None:
        return read_digest(self.project, session)

    def digests(self) -> list[Digest]:
        return all_digests(self.project)

    def candidates(self) -> list[Candidate]:
        return candidates_of(self.project)

    async def plan_digests(
        self, subjects: Subject | Sequence[Subject] | None = None, *, force: bool = False, limit: int | None = None
    ) -> DigestPlan:
        """What digesting these sessions, by default the project's, would take. This calls no model."""
        reader = await self._reader()
        room, problems, sizes, due, current = await reader.room(), list[str](), [], list[SourceSession](), 0

        def look() -> None:
            nonlocal current
            given = self._own_sessions() if subjects is None else self._members(subjects)
            sessions = [each.session if isinstance(each, Transcript) else each for each in given]
            for session in sorted(sessions, key=lambda each: each.ended.timestamp() if each.ended else 0, reverse=True):
                try:
                    if not force and (known := self.digest_of(session)) and not known.is_stale(session):
                        current += 1
                    elif len(due) != limit and (size := digesting.size_of(reading.load(session), room))[0]:
                        due.append(session)
                        sizes.append(size)
                except (ConfigError, InputError) as error:
                    problems.append(str(error))

        await in_thread(look)
        calls, read, written = (sum(each[part] for each in sizes) for part in range(3))
        return DigestPlan(tuple(due), current, await reader.estimate(int(calls), read, written), tuple(problems), force)

    async def start_digests(
        self, plan: DigestPlan, *, at_once: int = AT_ONCE, budget: Budget | None = None
    ) -> DigestRun:
        if type(at_once) is not int or not 0 < at_once <= MOST_AT_ONCE:
            raise InputError(f"From 1 to {MOST_AT_ONCE} sessions can be digested at once, not {at_once!r}")
        reader, run_id = await self._reader(), digest_runs.new_id()
        spec = RunSpec(
            project=str(self.project),
            model=ModelSpec(name=str(reader.runner.details), base_url=reader.runner.base_url),
            at_once=at_once,
            user_id=self._viewer.user_id,
            salt=run_id if plan.is_forced else "",
            limits=await submission.limits_of(run_id, submission.merged(budget), [reader.runner]),
        )
        return await digest_runs.start(reader.host, run_id, spec, plan.sessions, _offer(reader))

    async def unfinished_digests(self) -> DigestRun | None:
        """The project's unfinished run with this model. One with another, whose process is gone, is canceled."""
        reader, found = await self._reader(), None
        for run_id, spec in await digest_runs.unfinished(reader.host, self.project):
            run = DigestRun(reader.host, run_id, _offer(reader))
            if spec.model.name == str(reader.runner.details) and found is None:
                found = run
            elif await reader.host.database.read(jobs.is_orphan, run_id):
                await run.cancel()
        return found

    async def digest(
        self,
        subjects: Subject | Sequence[Subject] | None = None,
        *,
        force: bool = False,
        limit: int | None = None,
        at_once: int = AT_ONCE,
        budget: Budget | None = None,
    ) -> DigestProgress:
        """Plan a run and see it through. An unfinished one is finished instead, or canceled for one with limits."""
        run = await self.unfinished_digests() if subjects is None else None
        if run and (limit or budget):
            await run.cancel()
        if run is None or limit or budget:
            plan = await self.plan_digests(subjects, force=force, limit=limit)
            run = await self.start_digests(plan, at_once=at_once, budget=budget)
        return await run.wait()

    async def estimate_reflection(
        self, subjects: Subject | Sequence[Subject] | None = None, *, whole: bool = False
    ) -> Estimate:
        return await reflection.estimate(await self._reader(), await self._material(subjects, whole))

    async def reflect(
        self,
        question: str,
        subjects: Subject | Sequence[Subject] | None = None,
        *,
        whole: bool = False,
        force: bool = False,
        budget: Budget | None = None,
    ) -> Reflection:
        """Answer from those sessions, or else from the project's latest five.

        Args:
            whole: Read long tool calls and results in full.
            force: Ask anew. Otherwise the same question about the same messages gets the same answer, for nothing.
        """
        reflection.checked_question(question)
        material, reader, name = await self._material(subjects, whole), await self._reader(), str(uuid.uuid4())
        reader.salt = name if force else ""
        reader.limits = await submission.limits_of(name, submission.merged(budget), [reader.runner])
        return await reflection.reflect(reader, question, material)

    def promotion(
        self,
        lesson: str | Reflection | Proposal,
        target: str | None = None,
        *,
        title: str | None = None,
        description: str | None = None,
        gate: Folder | Literal[False] | None = None,
    ) -> Promotion:
        """The change that would put a lesson into the project. Without a target, its words choose one.

        Args:
            description: For a skill: when a model should load it.
            gate: The file of a suite that it has to get past, or False for none. By default the Habitat's own gate.
        """
        if isinstance(lesson, Proposal):
            target, title = target or lesson.target, title or lesson.title
        text, source = _text_and_source(lesson)
        return plan_promotion(self.project, text, target, title, description, source, self._gate(gate))

    def promotions(self) -> list[Promoted]:
        """Those that were made, the latest first."""
        return undoing.promotions_in(self.project)

    def undo_promotion(self, id: str | None = None) -> Promoted:
        """By default the latest. Other changes to its file stay."""
        return undoing.undo(self.project, id)

    def _gate(self, given: Folder | Literal[False] | None) -> Gate | None:
        if given is False:
            return None
        root, config_file = self._habitat or (self.project, None)
        named = given and Gate(Path(given).expanduser().absolute(), root, yields_to_the_suite=not self._habitat)
        found = named or configured_gate(root, config_file)
        return replace(found, find_model=self._find_model) if found and self._host else found or None

    def propose(
        self, lesson: str | Reflection, target: str | None = None, *, title: str | None = None
    ) -> Proposal | None:
        """Leave a lesson for a person to decide on. None if one has already."""
        text, source = _text_and_source(lesson)
        return proposals.propose(self.project, text, target, title, source)

    def proposals(self) -> list[Proposal]:
        return proposals.waiting_in(self.project)

    async def _reader(self) -> Reader:
        host = self._host or await plain_host()
        if self.model is None:
            self.model = await in_thread(self._find_model)
        return Reader(host, runner_for(self.model, host.environ()), self._viewer)

    async def _material(self, subjects: Subject | Sequence[Subject] | None, whole: bool) -> Material:
        def load() -> list[Transcript]:
            members = self._own_sessions()[:LATEST] if subjects is None else self._members(subjects)
            if not members:
                raise InputError(f"There are no sessions to read{f' in {self.project}' if subjects is None else ''}")
            return [each if isinstance(each, Transcript) else reading.load(each) for each in members]

        return Material(await in_thread(load), whole)

    def _own_sessions(self, since: str | None = None) -> list[SourceSession]:
        """Without those of schedules, or each digest by the clock would leave work for the next."""
        return [it for it in self.history.sessions(project=self.project, since=since) if it.channel != "schedule"]

    def _members(self, subjects: Subject | Sequence[Subject]) -> list[SourceSession | Transcript]:
        found: dict[object, SourceSession | Transcript] = {}
        for subject in [subjects] if isinstance(subjects, Subject) else subjects:
            if isinstance(subject, str):
                subject = self.history.find(subject, project=self.project)
            for each in subject.sessions if isinstance(subject, Exploration) else [subject]:
                if not isinstance(each, Hit | SourceSession | Transcript):
                    raise InputError(
                        f"That takes sessions, their ids, Hits or Explorations, not a {type(each).__name__}"
                    )
                session = each if isinstance(each, SourceSession) else each.session
                found.setdefault((session.path, session.key), each if isinstance(each, Transcript) else session)
        return list(found.values())

    def _resolved(self, file: Path, saved: Saved) -> Exploration:
        ids = [each.source_session_id for each in saved.members]
        known = self.history._by_ids(ids, self.project)
        sessions, missing = tuple(known[it] for it in ids if it in known), tuple(it for it in ids if it not in known)
        return Exploration(saved.name, "saved", sessions, missing, file)


def _offer(reader: Reader) -> Equipment:
    return Equipment({str(reader.runner.details): reader.runner})


def _text_and_source(lesson: str | Reflection | Proposal) -> tuple[str, str | None]:
    if isinstance(lesson, Reflection):
        return lesson.markdown, ", ".join(lesson.session_ids)
    if not isinstance(lesson, Proposal | str):
        raise InputError(f"A lesson is a str, a Reflection or a Proposal, not a {type(lesson).__name__}")
    return (lesson, None) if isinstance(lesson, str) else (lesson.text, lesson.source)
