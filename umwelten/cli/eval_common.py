"""What the `eval` commands have in common: finding runs, and putting out a report."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from umwelten.cli import checks, common, flags

if TYPE_CHECKING:
    from umwelten.evaluation.reports.report import EvalReport
    from umwelten.evaluation.runs import EvalRun

_FORMATS = ("console", "markdown", "narrative", "json", "junit", "csv", "html")
RunName = Annotated[
    str, typer.Argument(metavar="RUN", help="A suite's name or file, with @N for a run before its latest; or a folder.")
]
RunNumber = Annotated[
    int | None, typer.Option("--run", min=1, metavar="N", help="The run's number. [default: the latest]")
]
Habitat = Annotated[
    Path | None, flags.work_dir_option("Its runs are looked at. [default: those here and in ~/habitats]")
]
Results = Annotated[
    Path | None,
    typer.Option(
        "--results", metavar="DIR", help="Where runs are kept. [default: output/evaluations, here or in the Habitat]"
    ),
]
Format = Annotated[str | None, flags.choice_option("--format", "-f", of=_FORMATS, help="What to print: {}.")]
Files = Annotated[
    list[Path] | None,
    typer.Option("--output", "-o", metavar="FILE", help="Write the report as .md, .json, .xml, .csv or .html too."),
]
JudgeModel = Annotated[
    str | None, typer.Option("--judge-model", "--judge", metavar="NAME", help="The judge, as provider:model.")
]


def outputs_of(work_dir: Path | None, results: Path | None) -> list[Path]:
    """Where runs are looked for: without a flag, here and in the usual Habitat."""
    from umwelten.evaluation.folders import OUTPUT
    from umwelten.habitat.work_directory import WorkDirectory

    checks.check_folders(results or work_dir)
    habitat = WorkDirectory.locate(work_dir, None, "HABITAT", checks.DEFAULT_WORK_DIR).root / OUTPUT
    return [results.expanduser()] if results else [habitat] if work_dir else [OUTPUT, habitat]


def find_folder(name: str, number: int | None, work_dir: Path | None, results: Path | None) -> Path:
    from umwelten.evaluation import EvalSuite, folders
    from umwelten.evaluation.running.suite_run import output_of

    outputs, (file, at, digits) = outputs_of(work_dir, results), name.partition("@")
    if Path(file).suffix.lower() in (".yaml", ".yml", ".py") and Path(file).is_file():
        suite = EvalSuite.load(file)
        name, outputs = suite.name + at + digits, outputs if work_dir or results else [output_of(suite, None), *outputs]
    return folders.find_run(name, number, outputs)


def open_run(name: str, number: int | None, work_dir: Path | None, results: Path | None) -> "EvalRun":
    from umwelten.evaluation import EvalRun

    return EvalRun(find_folder(name, number, work_dir, results))


def check_outputs(format: str | None, files: list[Path] | None) -> None:
    """Before anything is paid for."""
    from umwelten.evaluation.reports.report import checked_format, format_of

    with checks.wrong_usage("--format"):
        checked_format(format or "console")
    with checks.wrong_usage("--output"):
        for file in files or ():
            format_of(file)


def put_out(report: "EvalReport", format: str | None, files: list[Path] | None, as_json: bool = False) -> None:
    from umwelten.evaluation.reports import as_text

    for file in files or ():
        is_narrative = format == "narrative" and file.suffix.lower() == ".md"
        common.report(f"Wrote {report.save(file, 'narrative' if is_narrative else None)}.")
    format = "json" if as_json else None if format == "narrative" and files else format
    is_plain = format in (None, "console")
    sys.stdout.writelines(as_text.console(report, is_live=True) if is_plain else report._pieces(str(format)))
    sys.stdout.flush()
