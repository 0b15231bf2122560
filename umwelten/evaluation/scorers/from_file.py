"""Scorers as a suite's file names them, and the Python that such a file can point to."""

import contextlib
import inspect
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from umwelten.evaluation.fields import Field, field_of, snake_case
from umwelten.evaluation.scorers import container, judge, limits, structure, text
from umwelten.evaluation.scorers.scorer import Scorer, as_scorer
from umwelten.infra.errors import one_line
from umwelten.infra.python_files import import_file

Reader = Callable[[Field], Any]
_TEXT, _NUMBER, _FLAG, _DATA = Field.text, Field.number, Field.flag, Field.data
# The first option of each is the one that can stand alone, as in `includes: Paris`.
_SCORERS: dict[str, tuple[Callable[..., Scorer], dict[str, Reader]]] = {
    "exact": (text.exact, {"value": _TEXT, "ignore_case": _FLAG}),
    "includes": (text.includes, {"values": Field.texts, "ignore_case": _FLAG}),
    "excludes": (text.excludes, {"values": Field.texts, "ignore_case": _FLAG}),
    "regex": (text.regex, {"pattern": _TEXT}),
    "number": (text.number, {"value": _NUMBER, "tolerance": _NUMBER}),
    "json_schema": (structure.json_schema, {"schema": _DATA}),
    "tool_calls": (
        structure.tool_calls,
        {"calls": lambda it: list(map(_DATA, it.items())), "in_order": _FLAG, "only": _FLAG},
    ),
    "max_cost": (limits.max_cost, {"dollars": _NUMBER}),
    "max_seconds": (limits.max_seconds, {"seconds": _NUMBER}),
    "code": (
        container.code,
        dict.fromkeys(("tests", "image", "file", "command", "output"), _TEXT) | {"timeout": _NUMBER},
    ),
    "judge": (judge.judge, {"rubric": _TEXT, "model": _TEXT, "schema": _DATA}),
}
PYTHON = "python"


class Code:
    """The Python files beside a suite. Each is run once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.modules: dict[Path, ModuleType] = {}

    def named_by(self, field: Field) -> Any:
        """`file.py:name`."""
        file, _, name = field.text().rpartition(":")
        if not file.endswith(".py"):
            raise field.problem(
                f'must be a file and a name, such as checks.py:is_short, not "{one_line(field.value, 60)}"'
            )
        path = (self._folder / Path(file).expanduser()).resolve()
        with field.blamed():
            self.modules[path] = self.modules.get(path) or import_file(path)
        if not callable(found := getattr(self.modules[path], name.strip(), None)):
            raise field.problem(f"names {name}, and {file} has no such function")
        return found


def scorers_of(field: Field | None, code: Code) -> list[Scorer]:
    found = []
    for item in field.items() if field else ():
        if isinstance(item.value, str):
            item = Field(
                item.file, item.line, item.name, {item.value: field_of(item.file, item.line, item.value, None)}
            )
        for name, given in item.fields([*_SCORERS, PYTHON], keeps_empty=True).items():
            with given.blamed():
                found.append(as_scorer(code.named_by(given)) if name == PYTHON else _scorer(name, given))
    return found


def _scorer(name: str, given: Field) -> Scorer:
    make, readers = _SCORERS[name]
    first = next(iter(readers))
    names = set(map(snake_case, given.value)) if isinstance(given.value, dict) else None
    is_the_value = (
        names is None or (name == "json_schema" and names != {first}) or (name == "tool_calls" and "name" in names)
    )
    fields = ({} if given.value is None else {first: given}) if is_the_value else given.fields(readers)
    options = {option: readers[option](field) for option, field in fields.items()}
    if inspect.signature(make).parameters[first].kind is inspect.Parameter.VAR_POSITIONAL:
        return make(*options.pop(first, ()), **options)
    with contextlib.suppress(TypeError):
        inspect.signature(make).bind(**options)
        return make(**options)
    raise given.problem(f"needs its {first}")
