"""EvalSuite: cases, who answers them, and how the answers are scored."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Never, Self

from umwelten.core.blocking import run_sync
from umwelten.core.budget import Budget
from umwelten.core.models.providers import find_provider
from umwelten.core.models.resolve import Model, details_of
from umwelten.core.stimulus import Stimulus
from umwelten.core.task import checked_id
from umwelten.evaluation.cases import Case, Variant, as_list, checked_number
from umwelten.evaluation.results import PASS_SCORE
from umwelten.evaluation.runs import EvalRun, Folder
from umwelten.evaluation.scorers.scorer import AnyScorer, Scorer, as_scorer
from umwelten.infra.errors import InputError, one_line, refuse_unknown

MOST_RESULTS = 1_000_000
Progress = Callable[[int, int], object]


@dataclass(eq=False)
class EvalSuite:
    """Every argument is an attribute too.

    Args:
        name: Of its folder in output/evaluations.
        models: With a Habitat, by default its own.
        stimulus: One for all cases, or a function from a Case to its own.
        habitat: The folder of a Habitat that answers instead, each case in a scratch copy.
        all_models: Those that `run(all_models=True)` uses.
        judge_delay: Seconds to pause after each call to a judge.
        concurrency: Calls at once to each provider, or that by provider. By default 5.
        timeout: Seconds for each answer. What has come by then is scored, and marked as partial.
        budget: For one run, its judges included.
        threshold: The score, from 0 to 1, that every model has to reach.
        pass_score: What each scorer has to give for an answer to pass.
        tolerance: By how much a score may fall before that is a regression.
        approve: Tools whose calls get a yes. Any other that asks gets a no.
        exclude: Files and folders of the Habitat that its copies go without.
    """

    name: str
    cases: Iterable[Case | str] = field(repr=False)
    _: KW_ONLY
    models: Sequence[Model | Variant] = ()
    scorers: Sequence[AnyScorer] = ()
    stimulus: Stimulus | Callable[[Case], Stimulus] | None = None
    habitat: Folder | None = None
    description: str = ""
    all_models: Sequence[Model | Variant] = ()
    judge_model: Model | None = None
    judge_delay: float = 0
    concurrency: int | Mapping[str, int] | None = None
    repeats: int = 1
    timeout: float = 300
    budget: Budget | None = None
    threshold: float | None = None
    pass_score: float = PASS_SCORE
    tolerance: float = 0
    approve: Sequence[str] = ()
    exclude: Sequence[str] = ()
    _files: list[Path] = field(default_factory=list, init=False, repr=False)
    """Those that it was read from, which a Habitat must not find its answers in."""

    def __new__(cls, *_: object, **options: Never) -> Self:
        known = [name for name in cls.__dataclass_fields__ if not name.startswith("_")]
        refuse_unknown("EvalSuite", options.keys() - known, known)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        self._checked()

    @classmethod
    def load(cls, file: Folder) -> "EvalSuite":
        """From YAML, or from a Python file that defines one."""
        from umwelten.evaluation.suite_file import load_suite

        return load_suite(Path(file).expanduser())

    async def run(
        self,
        *,
        new: bool = False,
        run: int | None = None,
        all_models: bool = False,
        output: Folder | None = None,
        on_progress: Progress | None = None,
    ) -> EvalRun:
        """Go on with its latest run, or begin the next if the suite has changed. Canceling this stops the run.

        Args:
            new: Begin the next run, with new answers instead of those in the cache.
            run: The number of the run to go on with.
            output: By default output/evaluations, in the Habitat or else in the current folder.
            on_progress: Is given how many results there are, and how many there will be.
        """
        from umwelten.evaluation.running.suite_run import Wishes, run_suite

        suite = copy(self)
        suite.models = (self.all_models or self.models) if all_models else self.models
        return await run_suite(suite, Wishes(new, run, Path(output) if output else None, on_progress))

    def run_sync(self, **options: Any) -> EvalRun:
        """`run` for code that is not async."""
        return run_sync(self.run(**options))

    def _checked(self) -> tuple[list[Case], list[Scorer]]:
        """Attributes may have been assigned since it was made."""
        for option in ("models", "all_models", "scorers", "approve", "exclude"):
            setattr(self, option, as_list(getattr(self, option)))
        for option in self.__dataclass_fields__:
            check_option(option, getattr(self, option))
        if self.habitat is not None and self.stimulus is not None:
            raise InputError("A suite has a stimulus or a habitat, not both")
        if not isinstance(self.cases, Iterable) or isinstance(self.cases, str | Mapping):
            raise InputError("cases must be a list of Cases")
        self.cases = cases = with_own_ids(each if isinstance(each, Case) else Case(each) for each in self.cases)
        if not cases:
            raise InputError(f"The suite {self.name} has no cases")
        if len(cases) * self.repeats * max(len(self.models), 1) > MOST_RESULTS:
            raise InputError(f"A run can have at most {MOST_RESULTS:,} results")
        scorers, seen = list(map(as_scorer, self.scorers)), set[str]()
        for case in cases:
            try:
                check_case(case, scorers, seen)
            except InputError as error:
                raise InputError(f"Case {case.id}: {error}") from None
        return cases, scorers


def variants_of(models: Iterable[Model | Variant]) -> list[Variant]:
    found = [each if isinstance(each, Variant) else Variant(each) for each in models]
    if twice := [label for label, count in Counter(each.label for each in found).items() if count > 1]:
        raise InputError(f"{twice[0]} is among the models twice; give one of them a label")
    return found


def with_own_ids(cases: Iterable[Case]) -> list[Case]:
    """Cases without an id may well have the same prompt."""
    found, counts = [], Counter[str]()
    for case in cases:
        counts[first := case.id] += 1
        if counts[first] > 1 and not case._is_named:
            (case := copy(case)).id = f"{first}-{counts[first]}"
        found.append(case)
    return found


def check_case(case: Case, scorers: Sequence[Scorer], seen: set[str]) -> None:
    if case.id.casefold() in seen:  # some file systems would give them one folder
        raise InputError(f"there is already a case with the id {case.id}")
    seen.add(case.id.casefold())
    if case.expected is not None and not (scorers or case.scorers):
        raise InputError("it has `expected` but no scorer; add one, such as includes, exact or judge")
    for scorer in (*scorers, *map(as_scorer, case.scorers)):
        scorer.check(case)


def check_option(option: str, value: Any) -> None:
    if option == "name":
        checked_id("A suite's name", value)
    elif option in ("models", "all_models"):
        variants_of(value)
    elif option == "repeats":
        checked_number(option, value, least=1, most=1000, whole=True)
    elif option in ("timeout", "judge_delay"):
        checked_number(option, value, above=0 if option == "timeout" else None)
    elif option in ("pass_score", "tolerance") or (option == "threshold" and value is not None):
        checked_number(option, value, most=1)
    elif value is None:
        return
    elif option == "judge_model":
        details_of(value)
    elif option == "concurrency":
        for provider, limit in value.items() if isinstance(value, Mapping) else [("default", value)]:
            checked_number(option, limit, least=1, most=500, whole=True)
            if provider not in ("default", "scripted", "custom"):
                find_provider(provider)
    elif wanted := _wanted_instead(option, value):
        raise InputError(f"{option} must be {wanted}, not {one_line(repr(value), 60)}")


def _wanted_instead(option: str, value: Any) -> str | None:
    if option == "budget" and not isinstance(value, Budget):
        return "a Budget"
    if option == "stimulus" and not (isinstance(value, Stimulus) or callable(value)):
        return "a Stimulus, or a function that gives one"
    if option == "habitat" and not (isinstance(value, str | os.PathLike) and Path(value).expanduser().is_dir()):
        return "the folder of a Habitat"
    return "names" if option in ("approve", "exclude") and not all(isinstance(each, str) for each in value) else None
