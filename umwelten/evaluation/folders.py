"""The folders of evaluations: output/evaluations/SUITE/runs/NNN/CASE/MODEL.json. Finding, reading and writing them."""

import fcntl
import json
import math
import os
import re
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args

from pydantic import TypeAdapter

from umwelten.evaluation.results import PASS_SCORE, TRANSCRIPT, CaseResult, Outcome, RunInfo, read_record
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.files import file_name_for, saving, write_atomically
from umwelten.infra.json_files import read_json_as
from umwelten.infra.json_types import Json

OUTPUT = Path("output", "evaluations")
INFO, REPORT, LOCK = "run.json", "report.html", ".lock"
RESPONSES = "responses"
DETAILS_CHARS = 200
_INFO = TypeAdapter(RunInfo)
_JUDGE_FAILED = re.compile(r"(?i)\W*(judge|judging)\W+(\w+\W+)?(error|fail)")


def suite_folder(output: Path, name: str) -> Path:
    return output / file_name_for(name)


def runs_in(suite: Path) -> dict[int, Path]:
    """By number, the oldest first."""
    found = {int(each.name): each for each in (suite / "runs").glob("*") if each.name.isdecimal() and each.is_dir()}
    return dict(sorted(found.items()))


def all_runs(output: Path) -> Iterator[Path]:
    for suite in sorted(output.glob("*/")):
        yield from runs_in(suite).values() or [suite] * (suite / RESPONSES).is_dir()


def find_run(given: str, number: int | None, outputs: list[Path]) -> Path:
    """By a suite's name, with `@N` or `number` for a run other than its latest, or by a folder."""
    name, at, digits = given.rpartition("@")
    name, number = (name, int(digits)) if at and digits.isdecimal() else (given, number)
    for place in (*(suite_folder(output, name) for output in outputs if name), Path(name).expanduser()):
        if runs := runs_in(place):
            if number is not None and number not in runs:
                raise InputError(f"{name} has no run {number}; it has {one_line(', '.join(map(str, runs)))}")
            return runs[max(runs) if number is None else number]
        if (place / INFO).is_file() or (place / RESPONSES).is_dir() or (place.is_dir() and place.name.isdecimal()):
            return place
    raise InputError(f'There is no evaluation "{one_line(name, 80)}" in {outputs[0]}; `umwelten eval list` lists them')


def read_info(run: Path) -> RunInfo | None:
    if not (run / INFO).is_file():
        return None
    info = read_json_as(run / INFO, _INFO)
    if info.state == "running" and not _is_locked(run / LOCK):
        info = read_json_as(run / INFO, _INFO)  # it may have ended just now
        info.state = "interrupted" if info.state == "running" else info.state
    return info


def write_info(run: Path, info: RunInfo) -> None:
    with saving(run / INFO):
        write_atomically(run / INFO, info.model_dump_json(indent=2) + "\n")


def result_file(run: Path, case_id: str, model_name: str, repeat: int) -> Path:
    folder = file_name_for(case_id)
    folder = f"%{folder}" if folder.casefold() in (INFO, REPORT, RESPONSES) else folder
    return run / folder / f"{file_name_for(model_name)}{f'.repeat-{repeat}' * (repeat > 1)}.json"


def write_result(file: Path, record: Json, transcript: Json | None) -> None:
    """Without waiting for the disk: one that a power cut spoils is made again from the cache."""
    with saving(file):
        for path, value in ((file.with_name(file.stem + TRANSCRIPT), transcript), (file, record)):
            if value is None:
                path.unlink(missing_ok=True)
            else:
                text = json.dumps(value, indent=2, ensure_ascii=False, default=str) + "\n"
                (draft := path.with_name(f".{path.stem}.tmp")).write_bytes(text.encode(errors="replace"))
                draft.replace(path)


def read_results(run: Path) -> tuple[list[CaseResult], list[str]]:
    """In the suite's order, and the files that are no results."""
    results, problems = [], []
    for file in _result_files(run):
        record = read_record(Path(file))
        if result := record and _result(run, file, record):
            results.append(result)
        else:
            problems.append(os.path.relpath(file, run))
    return sorted(results, key=lambda each: (each._position, each.case_id, each.model, each.repeat)), problems


def info_from(run: Path, results: list[CaseResult]) -> RunInfo:
    is_numbered = run.name.isdecimal()
    return RunInfo(
        suite=(run.resolve().parent.parent if is_numbered else run.resolve()).name,
        number=int(run.name) if is_numbered else 0,
        started_at=datetime.fromtimestamp(run.stat().st_mtime, UTC).isoformat(timespec="seconds"),
        models=list(dict.fromkeys(each.model for each in results)),
        cases=len({each.case_id for each in results}),
        is_scored=is_numbered,
        done=len(results),
    )


def _result_files(run: Path) -> Iterator[str]:
    is_bare = (run / RESPONSES).is_dir() and not run.name.isdecimal() and not (run / INFO).exists()
    for folder, inner, names in os.walk(top := str(run / RESPONSES if is_bare else run)):
        inner[:] = [name for name in inner if name != RESPONSES and not name.startswith(".")]
        if is_bare or folder != top:
            wanted = (name for name in names if name.endswith(".json") and not name.endswith(TRANSCRIPT))
            yield from (f"{folder}/{name}" for name in wanted if not name.startswith("."))


def _result(run: Path, file: str, record: Json) -> CaseResult | None:
    about = record["metadata"] if isinstance(record.get("metadata"), dict) else record
    if not isinstance(about.get("model"), str):
        return None
    provider, effort = str(about.get("provider") or "unknown"), re.search(r"-effort-(\w+)\.json$", file)
    label = record.get("label") or f"{provider}:{about['model']}" + (f" ({effort[1]})" if effort else "")
    most, points = _figure(record.get("maxScore")) or 1.0, _figure(record.get("score"))
    details = str(record.get("error") or record.get("details") or "")
    outcome = _outcome(record, points, most, details)
    cost, usage, duration = about.get("cost"), about.get("tokenUsage"), _figure(record.get("durationMs"))
    return CaseResult(
        case_id=str(record.get("taskId") or (Path(file).relative_to(run).parts[0] if about is record else "prompt")),
        model=sys.intern(str(label)),
        repeat=int(_figure(record.get("repeat")) or 1),
        outcome=outcome,
        score=min((points or 0) / most, 1.0) if outcome in ("passed", "failed") else None,
        max_score=most,
        details=one_line(details, DETAILS_CHARS),
        seconds=None if duration is None else duration / 1000,
        dollars=_figure(cost.get("totalCost") if isinstance(cost, dict) else cost),
        tokens=int(_figure(usage.get("total")) or 0) if isinstance(usage, dict) else 0,
        section=sys.intern(str(record["section"])) if record.get("section") else None,
        is_partial=bool(record.get("partial")),
        is_cached=bool(record.get("cached")),
        _provider=sys.intern(provider),
        _position=int(_figure(record.get("position")) or 0),
        _file=file,
    )


def _outcome(record: Json, points: float | None, most: float, details: str) -> Outcome:
    """The original records no outcome, and gives 0 for an error of the model's or of the judge's."""
    if known := next((each for each in get_args(Outcome) if each == record.get("outcome")), None):
        return known  # type: ignore[no-any-return]
    if not points and _JUDGE_FAILED.match(details):
        return "unscored"
    if record.get("error") and not record.get("partial"):
        return "errored"
    return "unscored" if points is None else "passed" if points / most >= PASS_SCORE else "failed"


def _figure(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return max(number, 0.0) if math.isfinite(number) else None


def _is_locked(file: Path) -> bool:
    """It is asked with a shared lock, so that two who ask do not take each other for the run."""
    try:
        with file.open("rb") as opened:
            fcntl.flock(opened, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
