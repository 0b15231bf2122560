"""Stimulus: who the model is to be, what it may use and how it is called. It runs nothing."""

import difflib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Never

from pydantic import ValidationError

from umwelten.core.context import READ_MORE
from umwelten.core.messages import well_formed
from umwelten.core.task import ModelOptions
from umwelten.core.tools import AnyTool, tool
from umwelten.infra.errors import InputError, list_problems

Tools = Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]]

DEFAULT_MAX_TOOL_STEPS = 200


@dataclass(init=False)
class Stimulus:
    """The frame of a conversation. A change to it applies from the next turn."""

    role: str | None
    objective: str | None
    instructions: list[str]
    tool_instructions: list[str]
    system_context: str | None
    max_tool_steps: int
    temperature: float | None
    max_tokens: int | None
    top_p: float | None
    frequency_penalty: float | None
    presence_penalty: float | None
    tools: dict[str, AnyTool] = field(repr=False)

    def __init__(
        self,
        *,
        role: str | None = None,
        objective: str | None = None,
        instructions: Sequence[str] | str = (),
        tools: Tools = (),
        tool_instructions: Sequence[str] | str = (),
        system_context: str | None = None,
        max_tool_steps: int = DEFAULT_MAX_TOOL_STEPS,
        temperature: float | None = None,
        max_tokens: int | None = None,
        top_p: float | None = None,
        frequency_penalty: float | None = None,
        presence_penalty: float | None = None,
        **unknown: Never,
    ) -> None:
        for name in unknown:
            close = difflib.get_close_matches(name, list(self.__dataclass_fields__), n=1)
            raise InputError(f"Stimulus has no option {name}" + (f"; did you mean {close[0]}?" if close else ""))
        if not isinstance(max_tool_steps, int) or max_tool_steps < 0:
            raise InputError(f"Stimulus max_tool_steps must be a whole number from 0, not {max_tool_steps!r}")
        self.role = role
        self.objective = objective
        self.instructions = _lines(instructions)
        self.tool_instructions = _lines(tool_instructions)
        self.system_context = system_context
        self.max_tool_steps = max_tool_steps
        self.temperature = temperature
        self.max_tokens = max_tokens
        self.top_p = top_p
        self.frequency_penalty = frequency_penalty
        self.presence_penalty = presence_penalty
        self.model_options()
        self._set_tools(tools)

    def __setattr__(self, name: str, value: Any) -> None:
        """An option takes the same forms when it is assigned as when it is given."""
        if name == "tools":
            self._set_tools(value)
        else:
            super().__setattr__(name, _lines(value) if name.endswith("instructions") else value)

    def _set_tools(self, tools: Tools) -> None:
        if not isinstance(tools, Iterable):
            raise InputError("Stimulus tools must be a list of functions, or a dict of them by name")
        named = list(tools.items()) if isinstance(tools, Mapping) else [(None, each) for each in tools]
        super().__setattr__("tools", {})
        for name, function in named:
            self.add_tool(tool(function, name=name))

    def add_tool(self, function: Callable[..., Any]) -> None:
        """Add a tool or a plain typed function."""
        added = tool(function)
        if added.name in self.tools or added.name == READ_MORE:
            raise InputError(f"There is already a tool named {added.name}; rename one with tool(name=…)")
        self.tools[added.name] = added

    def get_prompt(self) -> str:
        """The system prompt."""
        parts = [
            self.role and _role_sentence(self.role),
            self.objective and f"Your objective: {self.objective.rstrip('.')}.",
            _section("Instructions", self.instructions),
            _section("Tool Usage Instructions", self.tool_instructions if self.tools else []),
            self.system_context and f"\n# Additional Context\n{self.system_context}",
        ]
        return well_formed("\n".join(part for part in parts if part).strip())

    def model_options(self) -> ModelOptions:
        try:
            return ModelOptions(**{name: getattr(self, name) for name in ModelOptions.model_fields})
        except ValidationError as error:
            raise InputError(f"Stimulus {list_problems(error)}") from None


def _lines(value: Sequence[str] | str) -> list[str]:
    lines = value.splitlines() if isinstance(value, str) else value
    return [str(line).strip() for line in lines if str(line).strip()]


def _role_sentence(role: str) -> str:
    role = role.strip().rstrip(".")
    if role.lower().startswith("you are "):
        return f"{role}."
    return f"Your role: {role}."


def _section(title: str, items: Sequence[str]) -> str | None:
    return "\n".join([f"\n# {title}", *(f"- {item.removeprefix('- ')}" for item in items)]) if items else None
