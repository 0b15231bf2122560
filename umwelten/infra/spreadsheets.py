"""Lines of CSV in which text stays text."""

import csv
import io
import re
from collections.abc import Iterable

# What a spreadsheet would take for a formula, also after blanks and in its full-width form.
_FORMULA = re.compile(r"[\t\r]|[\s\x00-\x1f]*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def csv_line(cells: Iterable[object]) -> str:
    texts = (cell if isinstance(cell, int | float | None) else str(cell).replace("\0", "") for cell in cells)
    inert = [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in texts]
    # Every text is quoted, or a spreadsheet that splits at semicolons would find a formula after one.
    csv.writer(line := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerow(inert)
    return line.getvalue()
