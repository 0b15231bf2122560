"""Structured output: the schema that a reply is to fit, and reading an object out of the reply."""

import contextlib
import itertools
import json
import re
from collections.abc import Mapping
from typing import Any

import pydantic_core
from pydantic import JsonValue, PydanticUserError, TypeAdapter, ValidationError

from umwelten.core.spec import OutputSpec
from umwelten.infra.errors import InputError, list_problems, one_line

REPAIRS = 2

_FENCED = re.compile(r"^ *```(?:json)?[^\S\n]*\n(.*?)^ *```", re.DOTALL | re.MULTILINE | re.IGNORECASE)
_STRING_OR_BRACKET = re.compile(r'(?<!\\)"(?:[^"\\\n]|\\.)*+"|[][{}]')
_OPENING = re.compile(r"[\[{]")


class Misfit(Exception):
    """A reply is not the object that was asked for. The message is written for the model too."""


class Output:
    """A type that pydantic can validate, or a JSON Schema as a dict."""

    def __init__(self, schema: Any, repairs: int = REPAIRS) -> None:
        if type(repairs) is not int or repairs < 0:
            raise InputError(f"repairs must be a whole number from 0, not {repairs!r}")
        self._adapter: TypeAdapter[Any] | None = None
        if isinstance(schema, Mapping):
            described, name = _checked_schema(schema), str(schema.get("title", ""))
        else:
            try:
                self._adapter = TypeAdapter(schema)
                described, name = self._adapter.json_schema(), getattr(schema, "__name__", "")
            except (PydanticUserError, AttributeError, TypeError, SyntaxError):
                wanted = "A schema is a Pydantic model, another type that pydantic can describe, or a JSON Schema dict"
                raise InputError(f"{wanted}, not {one_line(repr(schema), 60)}") from None
        name = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "answer"
        self.spec = OutputSpec(name=name, json_schema=described, repairs=repairs)

    def parse(self, reply: str) -> tuple[str, Any]:
        """The JSON in a reply, and the object that it holds. Among other text, exactly one value has to fit."""
        fitting, misfits = {}, []
        for text in sorted(_json_in(reply, self.spec.json_schema.get("type") == "string"), key=len, reverse=True):
            try:
                fitting[json.dumps(json.loads(text), sort_keys=True)] = text, self._read(text)
            except Misfit as misfit:
                misfits.append(misfit)
        if len(fitting) != 1:
            raise Misfit("it holds several JSON values, and must hold one") if fitting else misfits[0]
        return next(iter(fitting.values()))

    def _read(self, text: str) -> Any:
        try:
            return self._adapter.validate_json(text) if self._adapter else self._validate(json.loads(text))
        except ValidationError as error:
            raise Misfit(one_line(list_problems(error), 2000)) from None
        except Misfit:
            raise
        except Exception as error:  # from a validator of the user's own
            raise Misfit(one_line(f"{type(error).__name__}: {error}")) from None

    def _validate(self, value: Any) -> Any:
        import jsonschema
        import referencing

        try:  # Python reads more than JSON allows, and than can be sent on
            json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        except ValueError:
            raise Misfit("it holds NaN, a number that is too large, or half of a surrogate pair") from None
        kind = jsonschema.validators.validator_for(self.spec.json_schema)
        # With a registry of its own, a `$ref` is never fetched from the network.
        errors = kind(self.spec.json_schema, registry=referencing.Registry()).iter_errors(value)
        if problems := [f"{error.json_path}: {one_line(error.message, 200)}" for error in errors]:
            raise Misfit(one_line("; ".join(problems), 2000))
        return value


def instruction(output: OutputSpec) -> str:
    schema = json.dumps(output.json_schema, ensure_ascii=False)
    return f"# Answer Format\nYour final answer is one JSON value and nothing else. It fits this JSON Schema:\n{schema}"


def _json_in(reply: str, wants_string: bool) -> list[str]:
    """The whole reply, else its code blocks, else the values that begin at its brackets. There is at least one."""
    for texts in ([reply], _FENCED.findall(reply)):
        if whole := [text.strip() for text in texts if _is_json(text)]:
            return whole
    if wants_string:
        return [json.dumps(reply.strip(), ensure_ascii=False)]
    found, problem, read_to = [], "it holds no JSON", 0
    for opening in itertools.islice(_OPENING.finditer(reply), 10_000):
        if opening.start() >= read_to:
            try:
                read_to = json.JSONDecoder().raw_decode(reply, opening.start())[1]
                found.append(reply[opening.start() : read_to])
            except json.JSONDecodeError as error:
                # No part of something broken may be taken for the whole.
                problem, read_to = f"it is not valid JSON ({error})", _closing(reply, opening.start())
                if not read_to:
                    raise Misfit(problem) from None
            except (RecursionError, ValueError):
                raise Misfit("its JSON is too deep or its numbers too long") from None
    if not found:
        raise Misfit(problem)
    return found


def _closing(reply: str, start: int) -> int:
    """The position after the bracket that closes the one at `start`, or 0 if none does."""
    depth = 0
    for mark in _STRING_OR_BRACKET.finditer(reply, start):
        depth += (mark[0] in "[{") - (mark[0] in "]}")
        if depth == 0:
            return mark.end()
    return 0


def _is_json(text: str) -> bool:
    try:
        pydantic_core.from_json(text)
    except ValueError:
        return False
    return True


def partial_object(reply: str) -> JsonValue:
    """As much as can be read of a reply that is still coming, or None."""
    if opening := _OPENING.search(reply):
        with contextlib.suppress(ValueError):
            found: JsonValue = pydantic_core.from_json(reply[opening.start() :], allow_partial="trailing-strings")
            return found
    return None


def _checked_schema(schema: Mapping[str, Any]) -> dict[str, Any]:
    import jsonschema

    try:
        copied: dict[str, Any] = json.loads(json.dumps(dict(schema)))
        jsonschema.validators.validator_for(copied).check_schema(copied)
    except jsonschema.SchemaError as error:
        raise InputError(f"The JSON Schema is not valid at {error.json_path}: {one_line(error.message, 200)}") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"The JSON Schema is not JSON: {error}") from None
    if copied and not copied.keys() & jsonschema.Draft202012Validator.VALIDATORS.keys():
        raise InputError('That dict is no JSON Schema, which looks like {"type": "object", "properties": {…}}')
    return copied
