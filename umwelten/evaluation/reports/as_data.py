"""A report for programs: JSON, JUnit XML and CSV."""

import json
import re
from collections.abc import Iterator
from dataclasses import fields
from xml.etree import ElementTree

from umwelten.evaluation.reports.report import EvalReport, Lines, Metrics, Section, Table
from umwelten.evaluation.results import CaseResult
from umwelten.infra.json_types import Json
from umwelten.infra.spreadsheets import csv_line

_NOT_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_SHOWN = [each.name for each in fields(CaseResult) if not each.name.startswith("_")]


def as_json(report: EvalReport) -> Iterator[str]:
    whole: Json = {name: getattr(report, name) for name in ("id", "title", "timestamp", "type", "summary")}
    whole |= {"sections": list(map(_section, report.sections)), **report._data}
    if report._run:
        whole["results"] = list(map(_result, report._run.results))
    yield from json.JSONEncoder(indent=2).iterencode(whole)
    yield "\n"


def junit(report: EvalReport) -> Iterator[str]:
    """A model is a suite. An answer that could not be scored is skipped."""
    assert report._run is not None
    run, root = report._run, ElementTree.Element("testsuites", name=_legal(report.id))
    for standing in run.leaderboard:
        counts = {"failures": standing.failed, "errors": standing.errored, "skipped": standing.unscored}
        counts["tests"] = sum(counts.values()) + standing.passed
        counts |= {"tests": counts["tests"] + 1, "errors": counts["errors"] + 1} if standing.missing else {}
        name = _legal(f"{run.suite}.{standing.model}")
        suite = _element(root, "testsuite", name=name, time=f"{standing.seconds:.3f}", **counts)
        for result in run._by_model[standing.model]:
            title = result.case_id + f" (repeat {result.repeat})" * (result.repeat > 1)
            case = _element(suite, "testcase", name=title, classname=name, time=f"{result.seconds or 0:.3f}")
            if tag := {"failed": "failure", "errored": "error", "unscored": "skipped"}.get(result.outcome):
                _element(case, tag, message=result.details or result.outcome).text = _legal(result.text)
        if standing.missing:
            case = _element(suite, "testcase", name="the rest of the run", classname=name)
            _element(case, "error", message=f"{standing.missing:,} answers are missing")
    for name in ("tests", "failures", "errors"):
        root.set(name, str(sum(int(suite.attrib[name]) for suite in root)))
    ElementTree.indent(root)
    yield f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def as_csv(report: EvalReport) -> Iterator[str]:
    """A run's results, or else the first table."""
    if report._run:
        yield csv_line([*_SHOWN, "prompt", "text"])
        yield from (csv_line(_result(each).values()) for each in report._run.results)
    else:
        table = next(each for each in report.sections if isinstance(each, Table))
        yield csv_line(table.columns)
        yield from (
            csv_line(_figure(it) if index in table.figures else it for index, it in enumerate(row))
            for row in table.rows
        )


def _result(result: CaseResult) -> Json:
    record = result.record()
    whole = {"details": str(record.get("error") or record.get("details") or ""), "prompt": result.prompt}
    return {name: getattr(result, name) for name in _SHOWN} | whole | {"text": result.text}


def _section(section: Section) -> Json:
    if isinstance(section, Table):
        content: Json = {"columns": section.columns, "rows": [list(map(str, row)) for row in section.rows]}
    elif isinstance(section, Lines):
        content = {"items": section.items}
    else:
        content = {"metrics": section.metrics} if isinstance(section, Metrics) else {"text": section.text}
    return {"type": section.type, "title": section.title, **content}


def _figure(cell: object) -> object:
    return float(str(cell)) if re.fullmatch(r"[+-]\d+\.\d+", str(cell)) else cell


def _element(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {name: _legal(str(value)) for name, value in attributes.items()})


def _legal(text: str) -> str:
    return _NOT_XML.sub("\ufffd", text)
