"""A report as one HTML page that needs nothing else, and may load nothing else."""

import base64
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

import jinja2
from markupsafe import Markup

from umwelten.evaluation.reports import chart
from umwelten.evaluation.reports.report import EvalReport
from umwelten.evaluation.results import CaseResult
from umwelten.infra.json_types import Json

PAGE = Path(__file__).with_name("page")
_FROM_THE_FILE = ("expected", "scores", "name", "error")


def page(report: EvalReport) -> Iterator[str]:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(PAGE), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    script, run = (PAGE / "grid.js").read_text(), report._run
    yield from environment.get_template("report.html").generate(
        report=report,
        style=Markup((PAGE / "report.css").read_text()),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        charts=chart.charts_of(report._points),
        frame=chart,
        models=run and _as_data([each.model for each in run.leaderboard]),
        results=(_as_data(_whole(each)) for each in run.results) if run else (),
    )


def _whole(result: CaseResult) -> Json:
    record, names = result.record(), ("case_id", "model", "repeat", "outcome", "score", "seconds", "dollars", "tokens")
    found = {name: getattr(result, name) for name in (*names, "section", "is_partial")}
    found |= {name: record[name] for name in _FROM_THE_FILE if name in record}
    asked: list[Json] = [
        {"role": "user", "content": record.get("prompt")},
        {"role": "assistant", "content": result.text},
    ]
    messages = result.messages or [each for each in asked if each["content"]]
    return found | {
        "details": record.get("details"),
        "prompt": str(record.get("prompt") or "")[:300],
        "messages": messages,
    }


def _as_data(value: object) -> Markup:
    """JSON in which nothing can end the element that holds it."""
    return Markup(json.dumps(value, separators=(",", ":")).replace("<", "\\u003c"))
