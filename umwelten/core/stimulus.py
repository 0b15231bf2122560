"""Stimulus: who the model is to be, what it may use and how it is called. It runs nothing."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Never

from pydantic import ValidationError

from umwelten.core.context import READ_MORE
from umwelten.core.messages import well_formed
from umwelten.core.skills.folders import skills_in
from umwelten.core.skills.loading import catalogue
from umwelten.core.skills.repositories import cloned
from umwelten.core.skills.skill import Skill
from umwelten.core.spec import ModelOptions, ReasoningEffort
from umwelten.core.tools import AnyTool, tool
from umwelten.infra.errors import ConfigError, InputError, list_problems, one_line, refuse_unknown
from umwelten.infra.settings import settings

Tools = Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]]
Example = str | Mapping[str, str]
Folder = str | os.PathLike[str]
Lines = Sequence[str] | str

DEFAULT_MAX_TOOL_STEPS = 200


@dataclass(init=False)
class Stimulus:
    """The frame of a conversation. Every option is an attribute too, and a change applies from the next turn."""

    id: str | None
    name: str | None
    description: str | None
    role: str | None
    objective: str | None
    instructions: list[str]
    reasoning: str | None
    output: list[str]
    examples: list[Example]
    tools: dict[str, AnyTool] = field(repr=False)
    tool_instructions: list[str]
    max_tool_steps: int
    temperature: float | None
    max_tokens: int | None
    top_p: float | None
    frequency_penalty: float | None
    presence_penalty: float | None
    seed: int | None
    stop: list[str] | None
    reasoning_effort: ReasoningEffort | None
    runner_type: Literal["base", "memory"]
    memory_dir: Path | None
    system_context: str | None
    skills: list[Skill]
    skills_dirs: list[Path]
    skills_from_git: list[str]
    skills_cache_root: Path | None

    def __init__(
        self,
        *,
        id: str | None = None,
        name: str | None = None,
        description: str | None = None,
        role: str | None = None,
        objective: str | None = None,
        instructions: Lines = (),
        reasoning: str | None = None,
        output: Lines = (),
        examples: Sequence[Example] = (),
        tools: Tools = (),
        tool_instructions: Lines = (),
        max_tool_steps: int = DEFAULT_MAX_TOOL_STEPS,
        temperature: float | None = None,
        max_tokens: int | None = None,
        top_p: float | None = None,
        frequency_penalty: float | None = None,
        presence_penalty: float | None = None,
        seed: int | None = None,
        stop: Sequence[str] | None = None,
        reasoning_effort: ReasoningEffort | None = None,
        runner_type: Literal["base", "memory"] = "base",
        memory_dir: Folder | None = None,
        system_context: str | None = None,
        skills: Sequence[Skill | Mapping[str, Any]] = (),
        skills_dirs: Sequence[Folder] | Folder = (),
        skills_from_git: Lines = (),
        skills_cache_root: Folder | None = None,
        **unknown: Never,
    ) -> None:
        given = locals()
        refuse_unknown("Stimulus", unknown, self.__dataclass_fields__)
        for option in self.__dataclass_fields__:
            setattr(self, option, given[option])

    def __setattr__(self, option: str, value: Any) -> None:
        """An option takes the same forms, and gets the same checks, when it is assigned as when it is given."""
        if option not in self.__dataclass_fields__:
            refuse_unknown("Stimulus", [] if option.startswith("_") else [option], self.__dataclass_fields__)
        elif option in ModelOptions.model_fields:
            value = getattr(_model_options({option: value}), option)
        else:
            try:
                value = _READERS.get(option, _text)(value)
            except TypeError as wanted:
                raise InputError(f"Stimulus {option} must be {wanted}, not {one_line(repr(value), 60)}") from None
        super().__setattr__(option, value)

    def add_tool(self, function: Callable[..., Any]) -> None:
        """Add a tool or a plain typed function."""
        _add(self.tools, tool(function))

    def copy(self) -> "Stimulus":
        """One that can be changed without changing this one."""
        return Stimulus(**{option: getattr(self, option) for option in self.__dataclass_fields__})

    def get_skills(self) -> list[Skill]:
        """All of its skills as they are now. This reads the folders, and clones a repository the first time."""
        for folder in self.skills_dirs:
            if not folder.is_dir():
                raise ConfigError(f"There is no folder {folder}, which skills_dirs names")
        clones = [cloned(each, self.skills_cache_root or settings().cache / "skills") for each in self.skills_from_git]
        found = [*skills_in([*clones, *self.skills_dirs]), *_skills(self.skills)]
        return list({each.name: each for each in found if isinstance(each, Skill)}.values())  # the later one wins

    def get_prompt(self) -> str:
        """The system prompt."""
        return prompt_of(self, self.get_skills())

    def model_options(self) -> ModelOptions:
        return _model_options({name: getattr(self, name) for name in ModelOptions.model_fields})


def prompt_of(stimulus: Stimulus, skills: Sequence[Skill]) -> str:
    examples = [
        each if isinstance(each, str) else f"Input: {each['input']}\nOutput: {each['output']}"
        for each in stimulus.examples
    ]
    parts = [
        stimulus.role and _role_sentence(stimulus.role),
        stimulus.objective and f"Your objective: {stimulus.objective.rstrip('.')}.",
        _section("Instructions", stimulus.instructions),
        stimulus.reasoning and f"\n# Reasoning\n{stimulus.reasoning}",
        _section("Output Format", stimulus.output),
        examples and "\n# Examples\n" + "\n\n".join(examples),
        _section("Tool Usage Instructions", stimulus.tool_instructions if stimulus.tools else []),
    ]
    if stimulus.system_context:  # alone, it is the whole prompt, word for word
        parts.append(("\n# Additional Context\n" if any(parts) else "") + stimulus.system_context)
    parts.append(catalogue(skills))
    return well_formed("\n".join(str(part) for part in parts if part).strip())


def checked_steps(steps: Any) -> int:
    if type(steps) is not int or steps < 0:
        raise InputError(f"max_tool_steps must be a whole number from 0, not {steps!r}")
    return steps


def _role_sentence(role: str) -> str:
    role = role.strip().rstrip(".")
    return f"{role}." if role.lower().startswith("you are ") else f"Your role: {role}."


def _section(title: str, items: Sequence[str]) -> str | None:
    return "\n".join([f"\n# {title}", *(f"- {item.removeprefix('- ')}" for item in items)]) if items else None


def _model_options(given: Mapping[str, Any]) -> ModelOptions:
    try:
        return ModelOptions(**given)
    except ValidationError as error:
        raise InputError(f"Stimulus {list_problems(error)}") from None


# Each of these reads an option's value, or raises a TypeError that says what it takes.


def _text(value: object) -> str | None:
    if not isinstance(value, str | None):
        raise TypeError("a str")
    return value and well_formed(value)


def _several(value: Any, one: Any, what: str) -> list[Any]:
    items = [] if value is None else [value] if isinstance(value, one) or not isinstance(value, Iterable) else [*value]
    if not all(isinstance(item, one) for item in items):
        raise TypeError(f"a list of {what}")
    return items


def _lines(value: Any) -> list[str]:
    lines = value.splitlines() if isinstance(value, str) else _several(value, str, "strings")
    return [line.strip() for line in lines if line.strip()]


def _examples(value: Any) -> list[Example]:
    examples = _several(value, str | Mapping, "strings, or dicts with an input and an output")
    if any(isinstance(each, Mapping) and each.keys() != {"input", "output"} for each in examples):
        raise TypeError("a list of strings, or dicts with an input and an output")
    return examples


def _tools(value: Any) -> dict[str, AnyTool]:
    if not isinstance(value, Iterable | None) or isinstance(value, str):
        raise TypeError("a list of functions, or a dict of them by name")
    tools: dict[str, AnyTool] = {}
    for name, function in value.items() if isinstance(value, Mapping) else ((None, each) for each in value or ()):
        _add(tools, tool(function, name=name))
    return tools


def _add(tools: dict[str, AnyTool], added: AnyTool) -> None:
    if added.name in tools or added.name == READ_MORE:
        raise InputError(f"There is already a tool named {added.name}; rename one with tool(name=…)")
    tools[added.name] = added


def _skills(value: Any) -> list[Skill]:
    def from_dict(given: Mapping[str, Any]) -> Skill:
        refuse_unknown("A skill", given.keys() - Skill.__dataclass_fields__.keys(), Skill.__dataclass_fields__)
        return Skill(**{"name": "", "description": "", "instructions": "", **given})

    return [each if isinstance(each, Skill) else from_dict(each) for each in _several(value, Skill | Mapping, "Skills")]


def _folder(value: Any) -> Path | None:
    if not isinstance(value, str | os.PathLike | None):
        raise TypeError("a path")
    return None if value is None else Path(value).expanduser().absolute()


def _runner_type(value: object) -> object:
    if value not in ("base", "memory"):
        raise TypeError('"base" or "memory"')
    return value


_READERS: dict[str, Callable[[Any], object]] = {
    "instructions": _lines,
    "output": _lines,
    "tool_instructions": _lines,
    "skills_from_git": _lines,
    "examples": _examples,
    "tools": _tools,
    "max_tool_steps": checked_steps,
    "runner_type": _runner_type,
    "memory_dir": _folder,
    "skills_cache_root": _folder,
    "skills": _skills,
    "skills_dirs": lambda value: [_folder(each) for each in _several(value, str | os.PathLike, "paths")],
}
