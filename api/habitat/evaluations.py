"""/api/evaluations: the runs in the Habitat's output/evaluations, for the Shell's panel. All are for operators."""

import contextlib
from pathlib import Path

from fastapi import APIRouter

from umwelten.api.common.refusals import Refusal, not_found
from umwelten.api.habitat.door import Visit
from umwelten.infra.errors import InputError
from umwelten.infra.json_types import Json
from umwelten.infra.threads import in_thread

# They import the library only when they are called, since most servers never show an evaluation.
router = APIRouter(prefix="/api/evaluations", tags=["Evaluations"])
SHOWN_RUNS = 200


@router.get("")
def runs(visit: Visit) -> Json:
    """The latest first, each with its progress and the score of each model."""
    output = _output(visit)
    if not output.is_dir():
        return {"runs": []}
    from umwelten.evaluation.overview import runs_under

    return {"runs": [info.as_shown() | {"path": _name(output, it)} for it, info in runs_under(output)[:SHOWN_RUNS]]}


@router.get("/report")
def report(visit: Visit, path: str) -> Json:
    """The page of the run that the list has under that `path`."""
    folder = _folder(visit, path)
    from umwelten.evaluation import EvalRun

    return {"html": EvalRun(folder).report().render("html")}


@router.get("/comparison")
def comparison(visit: Visit, path: str) -> Json:
    """What has changed since the run before it."""
    folder = _folder(visit, path)
    from umwelten.evaluation import EvalRun, compare, folders

    with contextlib.suppress(InputError):
        if earlier := [it for it in folders.runs_in(folder.parent.parent).values() if it.name < folder.name]:
            found = compare(EvalRun(earlier[-1]), EvalRun(folder))
            return {"title": found.title, "summary": found.report().summary, "hasRegressed": bool(found.regressions)}
    return {"title": None, "summary": [], "hasRegressed": False}


@router.post("/cancel")
async def cancel(visit: Visit, path: str) -> Json:
    folder = await in_thread(lambda: _folder(visit, path))
    from umwelten.evaluation import folders
    from umwelten.evaluation.running import batch

    if not ((info := await in_thread(lambda: folders.read_info(folder))) and info.state == "running"):
        raise Refusal(409, "That run is not running")
    await batch.cancel(str(info.batch_id))
    return {"ok": True}


def _output(visit: Visit) -> Path:
    visit.for_operators("see evaluations")
    return visit.door.directory.root / "output" / "evaluations"


def _folder(visit: Visit, path: str) -> Path:
    output = _output(visit)
    from umwelten.evaluation.folders import all_runs

    if found := next((each for each in all_runs(output) if _name(output, each) == path), None):
        return found
    raise not_found("run", path)


def _name(output: Path, run: Path) -> str:
    return run.relative_to(output).as_posix()
