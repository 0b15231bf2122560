"""A suite made ready to run. Whatever is wrong with it comes out here, before any call."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from umwelten.core.attachments import attachment
from umwelten.core.models import embedded
from umwelten.core.models.choice import model_for, settle
from umwelten.core.models.providers import EMBEDDED
from umwelten.core.models.resolve import Model, details_of, runner_for
from umwelten.core.models.runner import ModelRunner
from umwelten.core.stimulus import Stimulus
from umwelten.evaluation.cases import Case, Variant
from umwelten.evaluation.keys import as_sent, key_of, model_key
from umwelten.evaluation.running.caller import Concurrency
from umwelten.evaluation.running.direct import Frame
from umwelten.evaluation.running.scratch import Snapshot, sweep
from umwelten.evaluation.scorers.judge import Judge
from umwelten.evaluation.scorers.scorer import Scorer, as_scorer
from umwelten.evaluation.suite import EvalSuite, variants_of
from umwelten.evaluation.verdicts import default_judge
from umwelten.habitat.model_choice import NO_FLAGS, model_choice
from umwelten.habitat.persona import load_stimulus
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError, InputError, ServiceError, UmweltenError, one_line


@dataclass(frozen=True, eq=False)
class Subject:
    variant: Variant
    file_name: str
    runner: ModelRunner | None
    obstacle: str = ""
    """Why it has no runner. That is an error of this model's, and the others go on."""


class Plan:
    """Making one blocks."""

    def __init__(
        self, suite: EvalSuite, environ: Mapping[str, str] | None, system: str | None, temperature: float | None
    ) -> None:
        self.suite = suite
        self.cases, self._scorers = suite._checked()
        self.directory = None if suite.habitat is None else directory_of(Path(suite.habitat))
        self._environ = self.directory.environ() if self.directory else environ or os.environ
        if self.directory:
            load_stimulus(self.directory, ())
        self._own_model: str | None = None
        self.subjects: list[Subject] = []
        for variant in variants_of(suite.models or [self._default_model(model_for)]):
            self.subjects.append(self._subject(variant._with(system, temperature)))
        self._frames = dict(self._all_frames())
        self.judges: dict[str, ModelRunner] = {}
        """By the name that a scorer gives, which is empty for the suite's judge."""
        self.is_scored = bool(self._scorers) or any(case.scorers for case in self.cases)
        self.snapshot: Snapshot | None = None
        self.snapshot_key = ""
        self._digest = hashlib.sha256()
        for case in self.cases:
            self._take_in(case)

    @property
    def concurrency(self) -> Concurrency:
        """The embedded model answers one request at a time, so more would only run out of time in its queue."""
        given = self.suite.concurrency
        return given if isinstance(given, int) else {EMBEDDED: 1, **(given or {})}

    def take_snapshot(self, hidden: list[Path], changes: Mapping[Path, bytes]) -> None:
        sweep()
        if self.directory:
            self.snapshot = Snapshot(self.directory, [*hidden, *self.suite._files], self.suite.exclude)
            self.snapshot_key = self.snapshot.take(changes)

    def fingerprint(self) -> str:
        """Of all that can change a result."""
        suite = self.suite
        models = [(it.variant.label, it.variant._changes(), it.runner and model_key(it.runner)) for it in self.subjects]
        frames, judges = [each.key for each in self._frames.values()], list(map(model_key, self.judges.values()))
        options = suite.repeats, suite.pass_score, suite.approve, self.snapshot_key
        return key_of(self._digest.hexdigest(), _settings_of(self._scorers), models, frames, judges, options)

    def scorers_of(self, case: Case) -> list[Scorer]:
        return [*self._scorers, *map(as_scorer, case.scorers)]

    def frame_of(self, case: Case, subject: Subject) -> Frame:
        return self._frames[case.id if callable(self.suite.stimulus) else "", subject]

    def _take_in(self, case: Case) -> None:
        try:
            files = list(map(attachment, case.attachments))
        except InputError as error:
            raise InputError(f"Case {case.id}: {error}") from None
        own = list(map(as_scorer, case.scorers))
        asked = case.id, case.turns, list(map(as_sent, case.history)), files
        scored = case.expected, case.max_score, case.section, dict(case.vars), _settings_of(own)
        self._digest.update(key_of(asked, scored).encode())
        for scorer in (*self._scorers, *own):
            if isinstance(scorer, Judge) and scorer.model_name not in self.judges:
                model = scorer.model or self.suite.judge_model or self._default_model(default_judge)
                self.judges[scorer.model_name] = ready_runner(model, self._environ)

    def _default_model(self, otherwise: Callable[[], str]) -> str:
        if self.directory is None:
            return otherwise()
        self._own_model = self._own_model or settle(model_choice(self.directory, NO_FLAGS))
        return self._own_model

    def _subject(self, variant: Variant) -> Subject:
        name = variant._file_name
        if any(each.file_name.casefold() == name.casefold() for each in self.subjects) or ".repeat-" in name:
            name = f"{name}-{key_of(variant.label)[:6]}"
        name = f"{name}-" if name.endswith(".transcript") else name
        try:
            return Subject(variant, name, ready_runner(variant.model, self._environ))
        except (ConfigError, ServiceError) as error:
            return Subject(variant, name, None, str(error))

    def _all_frames(self) -> Iterator[tuple[tuple[str, Subject], Frame]]:
        given = self.suite.stimulus
        for case in self.cases if callable(given) else [None]:
            try:
                stimulus = given(case) if case and callable(given) else given or Stimulus()
            except Exception as error:
                cause = error if isinstance(error, UmweltenError) else repr(error)
                raise InputError(f"The stimulus of case {case and case.id} cannot be made: {one_line(cause)}") from None
            if not isinstance(stimulus, Stimulus):
                raise InputError(f"The stimulus function must give a Stimulus, not {one_line(repr(stimulus), 60)}")
            for subject in self.subjects:
                yield (case.id if case else "", subject), Frame.of(stimulus, subject.variant)


def directory_of(habitat: Path) -> WorkDirectory:
    root = habitat.expanduser().resolve()
    named = WorkDirectory.locate(None, None, "HABITAT", "~/habitats")  # its variables are about that one alone
    return named if named.root == root else WorkDirectory(root, root / "sessions", root / "config.json", "HABITAT")


def ready_runner(model: Model, environ: Mapping[str, str]) -> ModelRunner:
    """A download takes place here, and not in an answer's time. This blocks."""
    if not isinstance(model, ModelRunner) and (details := details_of(model)).provider == EMBEDDED:
        embedded.install(details.name)
    return runner_for(model, environ)


def _settings_of(scorers: list[Scorer]) -> list[object]:
    return [(each.name, each.settings()) for each in scorers]
