"""Reading a suite from YAML. Whatever is wrong is named by its file, line and field."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from umwelten.core.budget import Budget
from umwelten.core.stimulus import Stimulus
from umwelten.evaluation.case_files import ENDINGS, SYNONYMS, read_text, rows_in
from umwelten.evaluation.cases import Case, Variant
from umwelten.evaluation.fields import Field, SuiteError, read_yaml, snake_case
from umwelten.evaluation.scorers.from_file import Code, scorers_of
from umwelten.evaluation.scorers.scorer import Scorer
from umwelten.evaluation.suite import EvalSuite, check_case, check_option, with_own_ids
from umwelten.infra.errors import ConfigError, InputError, one_line
from umwelten.infra.python_files import import_file

_PLACEHOLDER = re.compile(r"\{\{\s*([^\W\d][\w -]*?)\s*\}\}")
_NUMBERS = ("judge_delay", "repeats", "timeout", "threshold", "pass_score", "tolerance")
_OPTIONS: dict[str, Callable[[Field], Any]] = {
    **dict.fromkeys(("name", "description", "judge_model"), Field.text),
    **dict.fromkeys(_NUMBERS, Field.number),
    **dict.fromkeys(("approve", "exclude"), Field.texts),
}
_SUITE = (
    *("name", "description", "models", "all_models", "stimulus", "habitat", "prompt", "expected", "scorers", "cases"),
    *("judge_model", "concurrency", "budget", *_NUMBERS, "approve", "exclude"),
)
_CASE = (
    "id",
    "prompt",
    "turns",
    "expected",
    "scorers",
    "history",
    "attachments",
    "max_score",
    "name",
    "section",
    "vars",
)
_STIMULUS_NUMBERS = ("temperature", "max_tokens", "top_p", "frequency_penalty", "presence_penalty", "seed")
_STIMULUS_LISTS = ("instructions", "output", "tool_instructions", "stop", "skills_from_git")
_STIMULUS_TEXTS = ("role", "objective", "reasoning", "system_context", "reasoning_effort", "runner_type")
_STIMULUS = (
    *_STIMULUS_TEXTS,
    *_STIMULUS_LISTS,
    *_STIMULUS_NUMBERS,
    "max_tool_steps",
    "examples",
    "tools",
    "skills_dirs",
)


def load_suite(file: Path) -> EvalSuite:
    if file.suffix.lower() != ".py":
        return _Reading(file).suite()
    found = {id(each): each for each in vars(import_file(file.absolute())).values() if isinstance(each, EvalSuite)}
    if len(found) != 1:
        raise ConfigError(f"{file} must define one EvalSuite, and has {len(found)}")
    (suite := found.popitem()[1])._files.append(file.absolute())
    return suite


class _Reading:
    def __init__(self, file: Path) -> None:
        self._file, self._folder = file, file.absolute().parent
        self._code, self._files = Code(self._folder), [file.absolute()]
        self._root = read_yaml(file, read_text(file))
        if self._root.value is None:
            raise SuiteError(f"{file} is empty; a suite has at least `cases`")
        self._fields = self._root.fields(_SUITE)

    def suite(self) -> EvalSuite:
        options: dict[str, Any] = {"name": self._file.stem}
        for name, field in self._fields.items():
            if name not in ("prompt", "expected", "scorers", "cases"):
                with field.blamed():
                    options[name] = self._option(name, field)
                    check_option(name, options[name])
        scorers = scorers_of(self._fields.get("scorers"), self._code)
        cases = self._cases(scorers)
        with replace(self._fields.get("habitat", self._root), name="").blamed():
            suite = EvalSuite(cases=cases, scorers=scorers, **options)
        suite._files = [*self._files, *self._code.modules]
        return suite

    def _option(self, name: str, field: Field) -> Any:
        if name in ("models", "all_models"):
            return list(map(self._variant, field.items()))
        if name == "stimulus":
            is_text = isinstance(field.value, str)
            return (
                Stimulus(system_context=field.text())
                if is_text
                else Stimulus(**self._stimulus(field.fields(_STIMULUS)))
            )
        if name == "budget":
            limits = (
                field.fields(("dollars", "tokens", "steps")) if isinstance(field.value, dict) else {"dollars": field}
            )
            return Budget(**{limit: each.number() for limit, each in limits.items()})  # type: ignore[arg-type]
        if name == "concurrency":
            by_provider = isinstance(field.value, dict) and field.value
            return (
                {provider: each.number() for provider, each in by_provider.items()} if by_provider else field.number()
            )
        return self._path(field) if name == "habitat" else _OPTIONS[name](field)

    def _variant(self, field: Field) -> Variant:
        given = field.fields(("model", "label", *_STIMULUS)) if isinstance(field.value, dict) else {"model": field}
        if "model" not in given:
            raise field.problem("has an entry without a model; write it as provider:name, with no space")
        model, label = given.pop("model").text(), given.pop("label", None)
        with field.blamed():
            return Variant(model, label.text() if label else None, **self._stimulus(given))

    def _stimulus(self, fields: Mapping[str, Field]) -> dict[str, Any]:
        options: dict[str, Any] = {}
        for name, field in fields.items():
            if name == "tools":
                options[name] = list(map(self._code.named_by, field.items()))
            elif name == "skills_dirs":
                options[name] = list(map(self._path, field.items()))
            elif name == "examples":
                options[name] = [_example(each) for each in field.items()]
            elif name in _STIMULUS_LISTS and isinstance(field.value, list):
                options[name] = field.texts()
            else:
                is_number = name in (*_STIMULUS_NUMBERS, "max_tool_steps")
                options[name] = field.number() if is_number else field.texts() if name == "stop" else field.text()
            with field.blamed():
                Stimulus(**{name: options[name]})
        return options

    def _path(self, field: Field, folder: Path | None = None) -> Path:
        given = Path(field.text().strip())
        with contextlib.suppress(RuntimeError, ValueError):  # after the ~ comes no user's name
            given = given.expanduser()
        if not _is_there(path := (folder or self._folder) / given):
            raise field.problem(f"names {one_line(path)}, which is not there")
        return path

    def _cases(self, scorers: list[Scorer]) -> list[Case]:
        listed, rows = self._fields.get("cases"), list[Field]()
        made, seen = [], set[str]()
        for row, is_strict in self._rows(listed) if listed else ():
            with row.blamed():
                made.append(self._case(row, is_strict))
            rows.append(Field(row.file, row.line, "", None))
        if not made:
            raise (listed or replace(self._root, name="cases")).problem("is missing, or has no case")
        for row, case in zip(rows, made := with_own_ids(made), strict=True):
            with row.blamed():
                check_case(case, scorers, seen)
        return made

    def _rows(self, listed: Field) -> Iterator[tuple[Field, bool]]:
        """With whether it may have only a case's fields. In a file of data, all others are its vars."""
        template = self._fields.get("prompt")
        needed = (
            {snake_case(name) for text in template.texts() for name in _PLACEHOLDER.findall(text)} if template else ()
        )
        for item in listed.items():
            if not isinstance(item.value, str):
                yield replace(item, name=""), True
            elif item.value.lower().endswith(ENDINGS) and (
                item is listed or " " not in item.value or _is_there(self._folder / item.value)
            ):
                self._files.append(file := self._path(item))
                is_strict = file.suffix.lower() in (".yaml", ".yml")
                yield from ((row, is_strict) for row in rows_in(file, needed or ["prompt"]))
            elif item is listed:
                raise item.problem(f"must be a list, or a file that ends in {', '.join(ENDINGS)}")
            else:
                yield replace(item, name="", value={"prompt": replace(item, name="prompt")}), True

    def _case(self, row: Field, is_strict: bool) -> Case:
        given, variables = _sorted_out(row, is_strict)
        options: dict[str, Any] = {name: given[name].text() for name in ("id", "name", "section") if name in given}
        prompt = given.get("turns") or given.get("prompt")
        values = {**variables, **{name: it for name, it in given.items() if isinstance(it.value, str)}}
        if template := self._fields.get("prompt"):
            turns = [_filled(text, values, row) for text in template.texts()]
        elif prompt is None:
            raise row.problem("prompt is missing")
        else:
            turns = prompt.texts()
        if "expected" in self._fields and ("expected" not in given or "{{" in self._fields["expected"].text()):
            options["expected"] = _filled(self._fields["expected"].text(), values, row)
        elif "expected" in given:
            options["expected"] = given["expected"].text()
        if "max_score" in given:
            options["max_score"] = given["max_score"].number()
        options["history"] = list(map(_message, given["history"].items())) if "history" in given else ()
        files = given["attachments"].items() if "attachments" in given else ()
        options["attachments"] = [self._path(each, row.file.absolute().parent) for each in files]
        options["vars"] = {name: each.data() for name, each in variables.items()}
        return Case(turns, scorers=scorers_of(given.get("scorers"), self._code), **options)


def _is_there(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 - a Path raises for a name that is too long


def _sorted_out(row: Field, is_strict: bool) -> tuple[dict[str, Field], dict[str, Field]]:
    """A case's own fields, and its vars."""
    if not isinstance(row.value, dict):
        raise row.problem("a case must have fields, such as prompt and expected")
    named = {snake_case(name): field for name, field in row.value.items()}
    given = row.fields([*_CASE, *SYNONYMS]) if is_strict else {name: named[name] for name in _CASE if name in named}
    variables = {name: field for name, field in named.items() if name not in _CASE}
    for synonym, name in SYNONYMS.items():
        if synonym in named:
            given.setdefault(name, named[synonym])
    if (own := given.get("vars")) and own.value:
        if not isinstance(own.value, dict):
            raise own.problem("must be lines of `name: value`")
        variables |= {snake_case(name): field for name, field in own.value.items()}
    return {name: field for name, field in given.items() if field.value not in (None, "")}, variables


def _filled(template: str, values: Mapping[str, Field], row: Field) -> str:
    def value_of(place: re.Match[str]) -> str:
        if (field := values.get(snake_case(place[1]))) is None or field.value is None:
            raise row.problem(f"{place[1]} is missing, and the suite has {place[0]}")
        return field.text()

    return _PLACEHOLDER.sub(value_of, template)


def _message(field: Field) -> dict[str, str]:
    """`{role: …, content: …}`, or in short `user: …`."""
    given = {name: each.text() for name, each in field.fields(("role", "content", "user", "assistant")).items()}
    if len(given) == 1 and given.keys() < {"user", "assistant"}:
        return dict(zip(("role", "content"), given.popitem(), strict=True))
    if given.keys() != {"role", "content"}:
        raise InputError("a message of the history is `user: …` or `assistant: …`")
    return given


def _example(field: Field) -> str | dict[str, str]:
    if isinstance(field.value, dict):
        return {name: each.text() for name, each in field.fields(("input", "output")).items()}
    return field.text()
