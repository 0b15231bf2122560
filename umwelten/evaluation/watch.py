"""What a scheduled suite does: it runs with new answers, and speaks only if something has got worse."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from umwelten.evaluation import folders
from umwelten.evaluation.comparison import compare
from umwelten.evaluation.reports.figures import sentence_on
from umwelten.evaluation.running.suite_run import Wishes, run_suite
from umwelten.evaluation.runs import EvalRun
from umwelten.evaluation.suite import EvalSuite, Progress
from umwelten.habitat.host import HabitatHost
from umwelten.infra.errors import ConfigError, InputError
from umwelten.infra.threads import in_thread

SHOWN_CASES = 5
NOTE = "Run by a schedule."


async def watch(host: HabitatHost, file: Path, firing: str, on_progress: Progress) -> str:
    """Empty if all is well. The same `firing` goes on with the same run."""
    suite, environ = await in_thread(lambda: (EvalSuite.load(file), host.environ()))
    if not suite.models and suite.habitat is None:
        suite.models = [await in_thread(host.default_model)]
    output = host.directory.root / folders.OUTPUT
    run = await run_suite(
        suite, Wishes(output=output, on_progress=on_progress, sample=firing, note=NOTE, environ=environ)
    )
    found = await in_thread(lambda: [*_regressions(run), *run.problems])
    where = f"To see it: `umwelten eval report {run.name} -w {host.directory.root}`"
    return "\n\n".join([f"The suite {run.suite} needs a look.", *found, where]) if found else ""


def _regressions(run: EvalRun) -> Iterator[str]:
    with contextlib.suppress(InputError):  # they have no model in common
        before = _baseline(run)
        for each in compare(before, run).regressions if before else ():
            cases = ", ".join(it.case_id for it in each.worse[:SHOWN_CASES])
            yield f"It has regressed since run {before and before.number}. {sentence_on(each)} Worse: {cases}."


def _baseline(run: EvalRun) -> EvalRun | None:
    """The last scheduled run that has scores, or else the last of any kind."""
    earlier = []
    for number, folder in folders.runs_in(run.folder.parent.parent).items():
        with contextlib.suppress(ConfigError):
            info = folders.read_info(folder)
            if (
                number < run.number
                and info
                and info.state == "finished"
                and any(it.score is not None for it in info.headlines)
            ):
                earlier.append((info.note == NOTE, number, folder))
    return EvalRun(max(earlier)[2]) if earlier else None
