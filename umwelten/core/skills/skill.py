"""A Skill, and reading one from its SKILL.md."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from umwelten.infra.errors import ConfigError, InputError, one_line
from umwelten.infra.front_matter import Document, read_document

NAME_CHARS = 64
DESCRIPTION_CHARS = 1024

_ALLOWED_TOOLS = "allowed-tools"
_MENTIONS_ALLOWED_TOOLS = re.compile(r"""^[\s"'-]*allowed[-_ ]?tools\b""", re.IGNORECASE)
_RULE = re.compile(r"[\w*.:-]+(\([^()]*\))?")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Skill:
    """A model is told the name and description, and gets the instructions when it asks for them."""

    name: str
    description: str
    instructions: str = field(repr=False)
    allowed_tools: Sequence[str] | None = None
    """Once the skill is loaded, the rest of the turn may call only these."""
    disable_model_invocation: bool = False
    user_invocable: bool = True
    argument_hint: str | None = None
    context: str | None = None
    license: str | None = None
    compatibility: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    path: Path | None = None
    """Its folder, whose files the model may read."""

    def __post_init__(self) -> None:
        for part in ("name", "description", "instructions"):
            if not isinstance(getattr(self, part), str):
                raise InputError(f"A skill's {part} must be a str")
        if not (0 < len(self.name.strip()) <= NAME_CHARS and self.name.isprintable()):
            raise InputError(
                f'A skill\'s name is 1 to {NAME_CHARS} printable characters, not "{one_line(self.name, 80)}"'
            )
        if not self.description.strip():
            raise InputError(f"Skill {self.name} needs a description, by which the model chooses it")
        if self.allowed_tools is not None:
            object.__setattr__(self, "allowed_tools", _rules(self.allowed_tools))
        if self.path is not None:
            object.__setattr__(self, "path", Path(self.path))


def read_skill(file: Path) -> Skill:
    document = read_document(file)
    _check_restriction(document)
    description = document.text("description")
    if description is None:
        raise ConfigError(f"{file} line 1: a skill needs a header with a description, between two lines of ---")
    try:
        allowed = _rules(document.lines(_ALLOWED_TOOLS) or ()) if _ALLOWED_TOOLS in document else None
    except InputError as error:
        raise document.problem(_ALLOWED_TOOLS, str(error).removeprefix(f"{_ALLOWED_TOOLS} ")) from None
    try:
        return Skill(
            name=document.text("name") or file.parent.name,
            description=one_line(description, DESCRIPTION_CHARS),
            instructions=document.body,
            allowed_tools=allowed,
            disable_model_invocation=_flag(document, "disable-model-invocation", False),
            user_invocable=_flag(document, "user-invocable", True),
            argument_hint=document.text("argument-hint"),
            context=document.text("context"),
            license=document.text("license"),
            compatibility=document.text("compatibility"),
            metadata=document.mapping("metadata"),
            path=file.parent,
        )
    except InputError as error:
        raise ConfigError(f"{file} line {document.line_of('name')}: {error}") from None


def _check_restriction(document: Document) -> None:
    """A slip of indentation, quoting or spelling must not turn a restricted skill into a free one."""
    lines = [number for number, line in document.header_lines() if _MENTIONS_ALLOWED_TOOLS.match(line)]
    for number in lines:
        if _ALLOWED_TOOLS not in document or number != document.line_of(_ALLOWED_TOOLS):
            problem = f"write `{_ALLOWED_TOOLS}: …` once, unindented and outside any quotes"
            raise ConfigError(f"{document.path} line {number}: this restriction would not apply; {problem}")


def _rules(given: Sequence[str] | str) -> tuple[str, ...]:
    text = given if isinstance(given, str) else " ".join(map(str, given))
    if rest := _RULE.sub("", text).strip(", \t\n"):
        wanted = "must be tool names, such as read_file or Bash(git:*)"
        raise InputError(f'{_ALLOWED_TOOLS} {wanted}, without "{one_line(rest, 20)}"')
    return tuple(rule[0] for rule in _RULE.finditer(text))


def _flag(document: Document, key: str, default: bool) -> bool:
    text = document.text(key)
    if text is not None and text.lower() not in _FLAGS:
        raise document.problem(key, f'must be true or false, not "{one_line(text, 40)}"')
    return default if text is None else _FLAGS[text.lower()]
