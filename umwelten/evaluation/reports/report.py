"""EvalReport: what is said about evaluations, apart from the form in which it is written."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from umwelten.evaluation.statistics import Interval
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.files import saving
from umwelten.infra.times import iso

if TYPE_CHECKING:
    from umwelten.evaluation.runs import EvalRun, Folder

Format = Literal["console", "markdown", "narrative", "json", "junit", "csv", "html"]
FORMATS: tuple[Format, ...] = get_args(Format)
_BY_ENDING = {".md": "markdown", ".json": "json", ".xml": "junit", ".csv": "csv", ".html": "html", ".txt": "console"}


@dataclass(frozen=True)
class Bar:
    """A cell that a page draws as well as writes. The interval is on a scale from 0 to 1."""

    text: str
    interval: Interval

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | Bar]]
    figures: Collection[int] = ()
    note: str = ""
    is_in_the_grid: bool = False
    """A page shows the same, and more, in its grid."""
    type = "table"


@dataclass(frozen=True)
class Lines:
    title: str
    items: Sequence[str]
    is_in_the_grid: bool = False
    type = "list"


@dataclass(frozen=True)
class Metrics:
    title: str
    metrics: Mapping[str, str]
    type = "metrics"


@dataclass(frozen=True)
class Text:
    title: str
    text: str
    type = "text"


@dataclass(frozen=True)
class Point:
    model: str
    score: Interval
    dollars: float | None
    seconds: float | None


Section = Table | Lines | Metrics | Text


@dataclass(frozen=True)
class EvalReport:
    """Of a run, a comparison, a ranking or combined suites. It is no Artifact, and is kept in output/evaluations."""

    id: str
    title: str
    type: Literal["run", "comparison", "ranking", "combined"]
    summary: Sequence[str]
    sections: Sequence[Section]
    timestamp: str = field(default_factory=iso)
    _data: Mapping[str, Any] = field(default_factory=dict, repr=False)
    _points: Sequence[Point] = field(default=(), repr=False)
    _run: "EvalRun | None" = field(default=None, repr=False)

    def __str__(self) -> str:
        return self.render()

    def render(self, format: str = "console") -> str:
        """As console, markdown, json, csv or html, and for a run also as junit, or as narrative with every answer."""
        return "".join(self._pieces(format))

    def save(self, file: "Folder", format: str | None = None) -> Path:
        """By default in the format that the file's ending stands for."""
        path = Path(file).expanduser()
        pieces = self._pieces(chosen := checked_format(format or format_of(path)))
        with saving(path), path.open("w", encoding="utf-8", errors="replace", newline="") as opened:
            opened.write("\ufeff" * (chosen == "csv"))  # without it Excel misreads UTF-8
            opened.writelines(pieces)
        return path

    def _pieces(self, format: str) -> Iterator[str]:
        from umwelten.evaluation.reports import as_data, as_page, as_text

        if (chosen := checked_format(format)) in ("junit", "narrative") and self._run is None:
            raise InputError(f"Only the report of a run can be written as {chosen}")
        writers = {"console": as_text.console, "markdown": as_text.markdown, "narrative": as_text.narrative}
        writers |= {"json": as_data.as_json, "junit": as_data.junit, "csv": as_data.as_csv, "html": as_page.page}
        return writers[chosen](self)


def checked_format(given: str) -> str:
    found = _BY_ENDING.get(f".{given.lower()}", given.lower())
    if found not in FORMATS:
        raise InputError(f'There is no format "{one_line(given, 40)}"; there are {", ".join(FORMATS)}')
    return found


def format_of(file: Path) -> str:
    if file.suffix.lower() not in _BY_ENDING:
        raise InputError(f"The ending of {file} names no format; those that do are {', '.join(_BY_ENDING)}")
    return _BY_ENDING[file.suffix.lower()]
