"""Tools: typed functions that a model may call."""

import contextlib
import functools
import inspect
import json
import re
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, Never, ParamSpec, TypeVar, overload

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, JsonValue, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from umwelten.core.context import parse_arguments
from umwelten.core.errors import ToolError
from umwelten.core.tool_context import ToolContext
from umwelten.infra.errors import InputError, list_problems, one_line, refuse_unknown

P = ParamSpec("P")
R = TypeVar("R")

Effect = Literal["read", "idempotent", "once"]
EFFECTS = typing.get_args(Effect)
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass(frozen=True)
class Park:
    """Return this from a tool that has done nothing yet, to ask for a person's yes.

    On a yes the tool is called again with the same arguments, and `context.approved` is true.
    """

    reason: str | None = None
    _connect: str | None = field(default=None, repr=False)
    _is_further: bool = field(default=False, repr=False)
    """It asks about something else than the last yes covered, which the tool tells by the reason."""


@dataclass(frozen=True)
class Tool(Generic[P, R]):
    """A function together with what a model is told about it. Calling it calls the function."""

    function: Callable[P, R]
    name: str
    description: str
    effect: Effect
    timeout: float | None
    parameters: dict[str, JsonValue] = field(repr=False)
    """The JSON Schema of the arguments."""
    _arguments: type[BaseModel] = field(repr=False)
    _context_parameter: str | None = field(repr=False)
    needs_approval: bool = False
    _secret_parameter: str | None = field(default=None, repr=False)
    """Its argument is masked from the moment that the model writes it."""
    _is_built_in: bool = field(default=False, repr=False)
    _is_for_operators: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise InputError(f'A tool name is 1 to 64 letters, digits, _ or -, not "{self.name}"')
        if self.effect not in EFFECTS:
            raise InputError(f'Tool {self.name}: effect must be read, idempotent or once, not "{self.effect}"')
        if self.timeout is not None and not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise InputError(f"Tool {self.name}: timeout must be a number of seconds above 0, not {self.timeout!r}")
        if not isinstance(self.needs_approval, bool):
            raise InputError(f"Tool {self.name}: needs_approval is True or False; to ask only sometimes, return Park()")

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "Tool[..., R]":
        """`@tool` on a method gives each instance a tool that is bound to it."""
        if instance is None or next(iter(inspect.signature(self.function).parameters), None) != "self":
            return self
        return replace(self, function=self.function.__get__(instance, owner))

    def check(self, arguments: str) -> BaseModel:
        """The model's JSON arguments, or a ToolError that tells it what is wrong with them."""
        try:
            checked = self._arguments.model_validate_json(arguments := arguments.strip() or "{}")
        except ValidationError as error:
            raise ToolError(
                f"{self.name} was not run, because of its arguments: {one_line(list_problems(error), 1000)}. "
                f"They must be one JSON object that fits {json.dumps(self.parameters)}"
            ) from None
        if parse_arguments(arguments) is None:
            raise ToolError(f"{self.name} was not run: its arguments must be JSON, which has no NaN or infinity")
        return checked

    def bind(self, arguments: str, context: ToolContext) -> Callable[[], R]:
        """The call, ready to be made."""
        checked = self.check(arguments)
        values = {str(info.alias): getattr(checked, key) for key, info in self._arguments.model_fields.items()}
        if self._context_parameter:
            values[self._context_parameter] = context
        parameters = inspect.signature(self.function).parameters.values()
        positional = [values.pop(each.name) for each in parameters if each.kind is each.POSITIONAL_ONLY]
        return functools.partial(self.function, *positional, **values)


AnyTool = Tool[..., Any]


class _AnyObject(BaseModel):
    model_config = ConfigDict(extra="allow")


class _SchemaTool(Tool[..., Any]):
    def check(self, arguments: str) -> BaseModel:
        import jsonschema
        import referencing

        checked = super().check(arguments)
        kind = jsonschema.validators.validator_for(self.parameters, jsonschema.Draft202012Validator)
        # The empty registry keeps a `$ref` from being fetched. What we cannot check is left to the tool.
        validator, fault = kind(self.parameters, registry=referencing.Registry()), None
        with contextlib.suppress(Exception):
            fault = jsonschema.exceptions.best_match(validator.iter_errors(checked.model_extra))
        if fault:
            raise ToolError(
                f"{self.name} was not run, because of its arguments: {fault.json_path}: {one_line(fault.message)}. "
                f"They must be one JSON object that fits {json.dumps(self.parameters)}"
            )
        return checked

    def bind(self, arguments: str, context: ToolContext) -> Callable[[], Any]:
        return functools.partial(self.function, self.check(arguments).model_extra, context)


def schema_tool(
    function: Callable[[dict[str, Any], ToolContext], Any], name: str, description: str, schema: Mapping[str, Any]
) -> AnyTool:
    """A tool that is written in another language or runs elsewhere, and so comes with a JSON Schema."""
    parameters = {"type": "object", "properties": {}, **schema}
    return _SchemaTool(function, name, description, "once", None, parameters, _AnyObject, None)


@overload
def tool(
    function: Callable[P, R],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    effect: Effect | None = None,
    timeout: float | None = None,
    needs_approval: bool | None = None,
) -> Tool[P, R]: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    effect: Effect | None = None,
    timeout: float | None = None,
    needs_approval: bool | None = None,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    effect: Effect | None = None,
    timeout: float | None = None,
    needs_approval: bool | None = None,
    **unknown: Never,
) -> object:
    """Make a tool of a typed function, sync or async. Its docstring describes it and its arguments.

    Args:
        effect: What a second run would do. A `read` tool changes nothing and an `idempotent` one
            changes nothing more, so both are run again after a crash. `once`, the default, never is.
        timeout: Seconds after which the call is stopped and the model is told so.
        needs_approval: Each call waits for a person's yes.
    """
    refuse_unknown("A tool", unknown, ("name", "description", "effect", "timeout", "needs_approval"))
    if function is None:
        return functools.partial(
            tool, name=name, description=description, effect=effect, timeout=timeout, needs_approval=needs_approval
        )
    base = function if isinstance(function, Tool) else _from_function(function, name)
    if name in (None, base.name) and (description, effect, timeout, needs_approval) == (None,) * 4:
        return base
    return replace(
        base,
        name=name or base.name,
        description=description or base.description,
        effect=effect or base.effect,
        timeout=base.timeout if timeout is None else timeout,
        needs_approval=base.needs_approval if needs_approval is None else needs_approval,
    )


def _from_function(function: Callable[..., Any], name: str | None) -> AnyTool:
    if not callable(function):
        raise InputError(f"A tool must be a function, not {one_line(repr(function), 60)}")
    original = function.func if isinstance(function, functools.partial) else function
    name = name or str(getattr(original, "__name__", type(original).__name__))
    if inspect.isgeneratorfunction(original) or inspect.isasyncgenfunction(original):
        raise InputError(f"Tool {name} must return its result, not yield it")
    documentation = docstring_parser.parse(inspect.getdoc(original) or "")
    described = {each.arg_name: each.description for each in documentation.params}
    try:
        arguments, context_parameter = _arguments_model(function, name, described)
        schema = arguments.model_json_schema(schema_generator=_SchemaWithoutTitles)
    except (NameError, PydanticUserError) as error:
        cause = str(error).split(". ")[0]
        raise InputError(f"Tool {name}: its parameter types cannot be described as JSON: {cause}") from None
    schema.pop("title", None)
    description = (documentation.description or "").strip()
    return Tool(function, name, description, "once", None, schema, arguments, context_parameter)


def _arguments_model(
    function: Callable[..., Any], name: str, described: dict[str, str | None]
) -> tuple[type[BaseModel], str | None]:
    fields: dict[str, Any] = {}
    context_parameter = None
    # What a partial has fixed, a token for example, is neither shown to the model nor its to change.
    hidden = {"self", *getattr(function, "keywords", ())}
    for index, parameter in enumerate(inspect.signature(function, eval_str=True).parameters.values()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise InputError(f"Tool {name}: a model cannot fill {parameter}; name each parameter")
        if parameter.annotation in (ToolContext, ToolContext | None):
            context_parameter = parameter.name
        elif parameter.name not in hidden:
            kind: Any = Any if parameter.annotation is parameter.empty else parameter.annotation
            if description := described.get(parameter.name):
                kind = typing.Annotated[kind, Field(description=description)]
            default = ... if parameter.default is parameter.empty else parameter.default
            if isinstance(default, FieldInfo):
                kind, default = typing.Annotated[kind, default], ...
            # Behind an alias a parameter may have any name, even `json` or `model_config`.
            fields[f"argument_{index}"] = (kind, Field(default, alias=parameter.name))
    return create_model(name, __config__=ConfigDict(extra="forbid"), **fields), context_parameter


class _SchemaWithoutTitles(GenerateJsonSchema):
    """Titles only repeat the names, and every request would pay for them."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False
