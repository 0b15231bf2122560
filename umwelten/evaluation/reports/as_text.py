"""A report for a terminal, and in Markdown. What a model wrote stays text in both."""

import io
import re
import shutil
import sys
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text as Plain

from umwelten.channels.terminal.text import harmless
from umwelten.evaluation.reports.figures import duration, money
from umwelten.evaluation.reports.report import EvalReport, Lines, Metrics, Section, Table, Text
from umwelten.knowledge.titles import header_of

_MARKUP = re.compile(r"([\\`*\[\]<>|&~#]|(?<![^\W_])_|_(?![^\W_])|(?<=\w):(?=//))")


def console(report: EvalReport, *, is_live: bool = False) -> Iterator[str]:
    """`is_live` is for stdout, whose width and colours it then has."""
    is_terminal = is_live and sys.stdout.isatty()
    width = shutil.get_terminal_size().columns if is_terminal else 1000
    screen = Console(file=(written := io.StringIO()), width=width, force_terminal=is_terminal)

    def say(text: str, style: str = "") -> None:
        screen.print(Plain(harmless(text), style), soft_wrap=True)

    say(report.title, "bold")
    say("\n".join(report.summary))
    for section in (each for each in report.sections if not isinstance(each, Text)):
        say(f"\n{section.title}", "bold")
        if isinstance(section, Table):
            screen.print(_grid(section))
        for line in _lines_of(section):
            say(line, "dim" * isinstance(section, Table))
    yield re.sub(r" +\n", "\n", written.getvalue())


def markdown(report: EvalReport) -> Iterator[str]:
    yield header_of(id=report.id, title=report.title, timestamp=report.timestamp, type=report.type)
    yield f"# {_inert(report.title)}\n"
    yield from (f"\n{_inert(line)}\n" for line in report.summary)
    for section in report.sections:
        yield f"\n## {_inert(section.title)}\n\n"
        if isinstance(section, Table):
            rule = ["---:" if index in section.figures else "---" for index in range(len(section.columns))]
            yield "".join([_row(section.columns), _row(rule), *map(_row, section.rows), "\n" * bool(section.note)])
        bullet = "- " * isinstance(section, Lines | Metrics)
        yield from (f"{bullet}{_inert(line)}\n" for line in _lines_of(section))


def narrative(report: EvalReport) -> Iterator[str]:
    yield from markdown(report)
    yield "\n## Every answer\n"
    case = None
    for result in report._run.results if report._run else ():
        if case != (case := result.case_id):
            yield f"\n### {_inert(case)}\n\n{_fenced(result.prompt)}"
        score = result.outcome if result.score is None else f"{result.outcome} with {result.score:.0%}"
        repeat = f", repeat {result.repeat}" * (result.repeat > 1)
        spent = f"{duration(result.seconds)}, cost {money(result.dollars)}"
        yield f"\n**{_inert(result.model)}**{repeat}: {score}, {spent}\n\n"
        yield _fenced(result.text) * (result.outcome != "errored") + f"\n{_inert(result.details)}\n" * bool(
            result.details
        )


def _lines_of(section: Section) -> Sequence[str]:
    if isinstance(section, Metrics):
        return [f"{name}: {value}" for name, value in section.metrics.items()]
    if isinstance(section, Lines):
        return section.items
    return [section.text] if isinstance(section, Text) else [section.note] * bool(section.note)


def _grid(table: Table) -> Grid:
    grid = Grid(box=None, pad_edge=False, header_style="dim")
    for index, title in enumerate(table.columns):
        is_figure = index in table.figures
        widest = max((len(str(row[index])) for row in table.rows), default=0) if is_figure else None
        grid.add_column(
            Plain(harmless(title)), justify="right" if is_figure else "left", overflow="fold", min_width=widest
        )
    for row in table.rows:
        grid.add_row(*(Plain(harmless(str(cell))) for cell in row))
    return grid


def _row(cells: Sequence[object]) -> str:
    return f"| {' | '.join(_inert(str(cell)) for cell in cells)} |\n"


def _inert(text: str) -> str:
    return _MARKUP.sub(r"\\\1", " ".join(harmless(text).split()))


def _fenced(text: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{harmless(text)}\n{fence}\n"
