"""The values of a suite's files, each with the file, the line and the name that an error about it gives."""

import contextlib
import difflib
import itertools
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from umwelten.core.messages import well_formed
from umwelten.evaluation.scorers.text import typed_number
from umwelten.infra.errors import ConfigError, InputError, one_line

MOST_VALUES = 2_000_000
MOST_DEPTH = 100
# libyaml is much the faster, and takes a question mark between braces, as in `{prompt: Why?}`.
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_DEEPER = {yaml.SequenceStartEvent: 1, yaml.MappingStartEvent: 1, yaml.SequenceEndEvent: -1, yaml.MappingEndEvent: -1}
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INDENT = re.compile(r"^[ \t\u00a0]+", re.MULTILINE)


class SuiteError(ConfigError):
    """It names its place already."""


@dataclass(frozen=True, slots=True)
class Field:
    """A single value is kept as it was typed, so `no` and `007` are texts wherever a text is wanted."""

    file: Path
    line: int
    name: str
    value: "str | list[Field] | dict[str, Field] | None"
    is_quoted: bool = False

    def problem(self, what: str) -> SuiteError:
        return SuiteError(f"{self.file} line {self.line}: {one_line(self.name)}{' ' * bool(self.name)}{what}")

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """For a check that knows nothing of files."""
        try:
            yield
        except SuiteError:
            raise
        except (InputError, ConfigError) as error:
            is_named = not self.name or str(error).startswith(f"{self.name} ")
            told = f"{'' if is_named else f'{self.name}: '}{error}".replace("\n", " ")
            raise SuiteError(f"{self.file} line {self.line}: {told}") from None

    def text(self) -> str:
        if not isinstance(self.value, str):
            hint = "; a text that has a colon or begins with a bracket needs quotes" if self.value else ""
            raise self.problem(f"must be a text, not {self._shown()}{hint}")
        return self.value

    def number(self) -> int | float:
        found = typed_number(self.value) if isinstance(self.value, str) else None
        if found is None or abs(found) > 1e300:
            raise self.problem(f"must be a number, not {self._shown()}")
        found = found / 100 if str(self.value).strip().endswith("%") else found
        return int(found) if found.is_integer() else found

    def flag(self) -> bool:
        if (found := _FLAGS.get(str(self.value).strip().lower())) is None:
            raise self.problem(f"must be true or false, not {self._shown()}")
        return found

    def items(self) -> "list[Field]":
        """One alone stands for a list of one."""
        return [] if self.value is None else self.value if isinstance(self.value, list) else [self]

    def texts(self) -> list[str]:
        return [each.text() for each in self.items()]

    def fields(self, known: Collection[str], *, keeps_empty: bool = False) -> "dict[str, Field]":
        """Names may be in camelCase or have hyphens. One without a value counts as left out."""
        if not isinstance(self.value, dict):
            raise self.problem(f"must be lines of `name: value`, not {self._shown()}")
        found: dict[str, Field] = {}
        for typed, field in self.value.items():
            if (name := snake_case(typed)) not in known:
                close = difflib.get_close_matches(name, list(known), n=1, cutoff=0.7)
                hint = f"did you mean {close[0]}?" if close else f"there are {', '.join(known)}"
                raise field.problem(f"is not a known field; {hint}")
            if name in found:
                raise field.problem("is given twice")
            found |= {name: field} if field.value is not None or keeps_empty else {}
        return found

    def data(self) -> Any:
        """As JSON would have it."""
        if isinstance(self.value, dict):
            return {name: each.data() for name, each in self.value.items()}
        if isinstance(self.value, list):
            return [each.data() for each in self.value]
        if self.value and not self.is_quoted:
            with contextlib.suppress(ValueError):
                if isinstance(found := json.loads(self.value.lower()), int | float):
                    return found
        return self.value

    def _shown(self) -> str:
        kinds = {dict: "a mapping", list: "a list", type(None): "nothing"}
        return kinds.get(type(self.value)) or f'"{one_line(self.value, 60)}"'


def snake_case(name: str) -> str:
    return re.sub(r"[\s-]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.strip())).lower()


def field_of(file: Path, line: int, name: str, given: Any) -> Field:
    """Of a value that was read as JSON."""
    value: Any = None if given is None else well_formed(given) if isinstance(given, str) else None
    if isinstance(given, dict):
        value = {well_formed(key): field_of(file, line, well_formed(key), each) for key, each in given.items()}
    elif isinstance(given, list):
        value = [field_of(file, line, name, each) for each in given]
    elif isinstance(given, int | float):
        value = json.dumps(given)
    return Field(file, line, name, value, isinstance(given, str))


def compose(file: Path, text: str) -> yaml.Node | None:
    """As it is or, failing that, with spaces for the tabs and no-break spaces that it is indented with."""
    problem = ""
    mended = _INDENT.sub(lambda indent: indent[0].replace("\t", "  ").replace("\u00a0", " "), text)
    for reading in (text, re.sub(r"(?m)^([ -]*\w+:)\u00a0", r"\1 ", mended)):
        try:
            steps = (_DEEPER.get(type(event), 0) for event in yaml.parse(reading, _LOADER))
            if any(depth > MOST_DEPTH for depth in itertools.accumulate(steps)):  # the composer would crash
                raise SuiteError(f"{file} is nested too deeply")
            node: yaml.Node | None = yaml.compose(reading, _LOADER)
            return node
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            line = mark.line + 1 if mark else reading.count("\n", 0, getattr(error, "position", 0)) + 1
            cause = getattr(error, "problem", None) or one_line(str(error).partition("\n")[0], 80)
            hint = "; a text that has a colon needs quotes" if "mapping values" in cause else ""
            problem = f"{file} line {line}: this is not valid YAML ({cause}){hint}"
    raise SuiteError(problem)


def read_yaml(file: Path, text: str) -> Field:
    counted = 0

    def convert(node: yaml.Node, name: str, line: int) -> Field:
        nonlocal counted
        if (counted := counted + 1) > MOST_VALUES:
            raise SuiteError(f"{file} has more than {MOST_VALUES:,} values once its aliases are filled in")
        if isinstance(node, yaml.SequenceNode):
            return Field(file, line, name, [convert(each, name, each.start_mark.line + 1) for each in node.value])
        if isinstance(node, yaml.ScalarNode):
            is_empty = not node.style and node.value in ("", "null", "~")
            return Field(file, line, name, None if is_empty else well_formed(node.value), bool(node.style))
        own: dict[str, Field] = {}
        merged: dict[str, Field] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise Field(file, line, name, None).problem("needs quotes, since it begins with a brace")
            field = convert(value, well_formed(key.value), key.start_mark.line + 1)
            if field.name == "<<":
                for each in reversed(field.items()):
                    merged |= each.value if isinstance(each.value, dict) else {}
            elif own.setdefault(field.name, field) is not field:
                raise field.problem(f"is given twice, first on line {own[field.name].line}")
        return Field(file, line, name, merged | own)

    root = compose(file, text)
    try:
        return replace(convert(root, "", root.start_mark.line + 1), name="") if root else Field(file, 1, "", None)
    except RecursionError:
        raise SuiteError(f"{file} has an alias inside itself") from None
