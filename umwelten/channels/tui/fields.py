"""A tool's arguments, or its result, as named values that keep their lines."""

import json
from collections.abc import Iterable, Iterator, Mapping

from rich.text import Text
from textual.strip import Strip

from umwelten.channels.tui.passages import Passage, indented
from umwelten.infra.masking import masked


def named_values(values: Mapping[str, object]) -> list[tuple[str, str]]:
    return [
        (name, value if isinstance(value, str) and value.strip() else json.dumps(value, ensure_ascii=False))
        for name, value in masked(dict(values)).items()
    ]


def field_lines(passage: Passage, fields: Iterable[tuple[Text, Text]], width: int) -> Iterator[Strip]:
    """A value of several lines has a rule beside it, so that none of them passes for another field."""
    for name, value in fields:
        if "\n" not in value.plain and name.cell_len + 1 + value.cell_len <= width:
            yield from passage.strips(Text.assemble(name, " ", value, tab_size=4), width)
        else:
            yield from passage.strips(name, width)
            yield from indented(passage.strips(value, width - 2), "│ ")
