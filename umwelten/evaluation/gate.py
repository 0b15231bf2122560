"""Checking a promotion: a suite is run on scratch copies of the Habitat, without the change and with it."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from umwelten.core.context import parse_arguments
from umwelten.core.skills.loading import SKILL_TOOL
from umwelten.evaluation.comparison import compare
from umwelten.evaluation.reports.figures import sentence_on
from umwelten.evaluation.results import CaseResult
from umwelten.evaluation.running.suite_run import Wishes, run_suite
from umwelten.evaluation.runs import EvalRun
from umwelten.evaluation.standings import case_scores
from umwelten.evaluation.suite import EvalSuite, Progress
from umwelten.infra.errors import ConfigError
from umwelten.infra.threads import in_thread
from umwelten.knowledge.gates import Gate, GateVerdict

SHOWN_CASES = 3


async def check_promotion(gate: Gate, file: Path, data: bytes, on_progress: Progress | None) -> GateVerdict:
    """A request that the change does not alter has the same answer in both runs, so it adds no noise and no cost."""
    suite = await in_thread(lambda: _suite_of(gate))
    change = f"the change to {Path(*file.parts[-2:])}"
    wishes = Wishes(is_next=True, on_progress=on_progress, note=f"Without {change}.")
    runs = [await run_suite(suite, wishes)]
    if not (obstacles := list(_obstacles(runs[0], "without"))):
        runs.append(await run_suite(suite, replace(wishes, changes={file: data}, note=f"With {change}.")))
        obstacles = list(_obstacles(runs[1], "with"))
    folders = [each.folder for each in runs]
    if obstacles:
        return GateVerdict(False, obstacles, folders)
    return GateVerdict(*await in_thread(lambda: _judged(file, *runs)), folders)


def _suite_of(gate: Gate) -> EvalSuite:
    suite = EvalSuite.load(gate.suite)
    if suite.stimulus is not None:
        raise ConfigError(f"{gate.suite} has a stimulus of its own, so it cannot check a Habitat")
    suite.habitat = (gate.yields_to_the_suite and suite.habitat) or gate.habitat
    suite.name, suite.threshold = f"{suite.name}-gate", None
    if gate.find_model and not suite.models:
        suite.models = [model := gate.find_model()]
        suite.judge_model = suite.judge_model or model
    return suite


def _obstacles(run: EvalRun, side: str) -> Iterator[str]:
    unscored = [f"{it.model} has no score on any case." for it in run.leaderboard if it.score is None]
    for problem in run.problems or unscored:
        yield f"The suite could not be run {side} the change. {problem.rstrip('.')}."


def _judged(file: Path, before: EvalRun, after: EvalRun) -> tuple[bool, list[str]]:
    comparison, findings = compare(before, after), []
    for model, results in before._by_model.items():
        old, new = case_scores(results), case_scores(after._by_model[model])
        cases = dict.fromkeys(each.case_id for each in results)
        if unknown := [it for it in cases if it not in new or (it not in old and new[it][0] < 1)]:
            findings.append(
                f"It cannot be told how {model} does on {', '.join(unknown[:SHOWN_CASES])}, for lack of a score."
            )
    has_passed = not (findings or comparison.regressions)
    for each in sorted(comparison.differences, key=lambda it: it not in comparison.regressions):
        findings.append(sentence_on(each))
        findings += [f"Worse: {it.case_id}{f' ({it.details})' * bool(it.details)}." for it in each.worse[:SHOWN_CASES]]
    if file.name == "SKILL.md" and not any(_loads(each, file.parent.name) for each in after.results):
        findings.append("No case loaded the skill, so the suite says nothing about its instructions.")
    elif all(old.messages == new.messages for old, new in zip(before.results, after.results, strict=True)):
        findings.append("No case came upon the change, so the suite says nothing about it.")
    return has_passed, findings


def _loads(result: CaseResult, skill: str) -> bool:
    calls = (call for message in result.messages for call in message.get("toolCalls", ()))
    return any(
        it["name"] == SKILL_TOOL and (parse_arguments(it["arguments"]) or {}).get("skill") == skill for it in calls
    )
