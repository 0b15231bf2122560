"""Files of cases: CSV as a spreadsheet saves it, JSONL, and lists in JSON or YAML."""

import csv
import io
import itertools
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from umwelten.evaluation.fields import Field, SuiteError, field_of, read_yaml, snake_case
from umwelten.infra.errors import one_line
from umwelten.infra.files import decode_text

MOST_BYTES = 256 * 2**20
TITLE_ROWS = 20
ENDINGS = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".yaml", ".yml")
SYNONYMS = {"input": "prompt", "question": "prompt", "answer": "expected", "target": "expected", "category": "section"}
_DELIMITERS, _NONE = ",;\t|", "\x1f"


def read_text(file: Path) -> str:
    try:
        if file.stat().st_size > MOST_BYTES:
            raise SuiteError(f"{file} is larger than the limit of {MOST_BYTES // 2**20} MB")
        data = file.read_bytes()
    except OSError as error:
        raise SuiteError(f"{file} cannot be read: {error.strerror}") from None
    if "\0" in (text := decode_text(data)):
        kind = "a workbook; save it as CSV" if data.startswith((b"PK", b"\xd0\xcf")) else "no text; save it as UTF-8"
        raise SuiteError(f"{file} is {kind}")
    return text


def rows_in(file: Path, needed: Collection[str]) -> Iterator[Field]:
    """Each row as a mapping. `needed` are the columns by which a CSV's header is told from a title."""
    text, ending = read_text(file), file.suffix.lower()
    if ending in (".csv", ".tsv"):
        yield from _table(file, text, needed)
    elif ending in (".jsonl", ".ndjson") and not text.lstrip().startswith("["):
        yield from _lines(file, text)
    elif not isinstance((root := read_yaml(file, text)).value, list):
        raise root.problem("this file must hold a list of cases")
    else:
        yield from root.value


def _lines(file: Path, text: str) -> Iterator[Field]:
    for number, line in enumerate(text.split("\n"), 1):
        try:
            found = field_of(file, number, "", json.loads(line)) if (line := line.strip(" \t\ufeff\u00a0")) else None
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else "too large"
            raise SuiteError(f"{file} line {number}: this is not one JSON value ({cause})") from None
        if found:
            yield found


def _table(file: Path, text: str, needed: Collection[str]) -> Iterator[Field]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    stated = re.match(r'"?sep=(.)"?[,;]*\n', text)  # Excel's note of its delimiter
    text = "\n" + text[stated.end() :] if stated else text
    headers = [(found, it) for it in (stated[1] if stated else _DELIMITERS) if (found := _header(text, it, needed))]
    if not headers:
        columns, first = " and ".join(sorted(needed)), one_line(text.strip().partition("\n")[0], 80)
        raise SuiteError(f'{file} line 1: no header row names the column {columns}; it begins with "{first}"')
    (start, names), delimiter = max(headers, key=lambda each: len(each[0][1]))
    # Where there is one column, a spreadsheet quotes only its own delimiter, and nothing says which that is.
    rows = _rows(text, delimiter if len(names) > 1 else _NONE, strict=True)
    if twice := next((name for name in names if name and names.count(name) > 1), None):
        raise SuiteError(f"{file} line {start}: the column {twice} is there twice")
    line = start
    try:
        for line, cells in rows:
            if line <= start or not any(map(str.strip, cells)) or list(map(snake_case, cells)) == names:
                continue
            if any(map(str.strip, cells[len(names) :])):
                raise SuiteError(
                    f"{file} line {line}: it has {len(cells)} cells, and the header {len(names)}; "
                    f"a text with {delimiter!r} in it needs quotes"
                )
            named = itertools.zip_longest(names, cells[: len(names)], fillvalue="")
            yield Field(file, line, "", {it: Field(file, line, it, cell.strip(), True) for it, cell in named if it})
    except _Unclosed as error:
        raise SuiteError(f"{file} line {error.args[0]}: a quote is never closed, or has text after it") from None


class _Unclosed(Exception):
    """Its argument is the line on which the row begins."""


def _header(text: str, delimiter: str, needed: Collection[str]) -> tuple[int, list[str]] | None:
    filled = (row for row in _rows(text[:1_000_000], delimiter, strict=False) if any(row[1]))
    for line, cells in itertools.islice(filled, TITLE_ROWS):
        names = list(map(snake_case, cells))
        if set(needed) <= {*names, *map(SYNONYMS.get, names)}:
            return line, names
    return None


def _rows(text: str, delimiter: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    reader, line = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise _Unclosed(line) from None
