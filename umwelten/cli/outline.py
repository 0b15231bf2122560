"""The commands as plain data, taken from their real help. Completion and the reference are made from it."""

import importlib
import inspect
import re
from dataclasses import dataclass
from typing import Any, Self

import typer


@dataclass(frozen=True)
class Parameter:
    flags: list[str]
    """An argument has none."""
    value: str
    """What stands for its value in the help. A switch has none."""
    help: str
    choices: list[str]


@dataclass(frozen=True)
class Command:
    name: str
    usage: str
    help: str
    parameters: list[Parameter]
    commands: list["Command"]

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        parameters = [Parameter(**each) for each in data["parameters"]]
        return cls(data["name"], data["usage"], data["help"], parameters, list(map(cls.from_json, data["commands"])))


def load(module: str, name: str) -> Any:
    """Typer's command of that name, from a module of this package."""
    return typer.main.get_group(importlib.import_module(f"umwelten.cli.{module}").commands).commands[name]


def outline_of(name: str, command: Any) -> Command:
    """Without what is hidden. This imports all that the command and those below it need."""
    context, below = typer.Context(command), getattr(command, "commands", {})
    if name == "habitat" and not below:  # it takes a prompt too, so it is no group of Typer's
        from umwelten.cli.habitat import SUBCOMMANDS

        below = {each: load(module, each) for each, (module, _) in SUBCOMMANDS.items()}
    shown = [each for each in command.params if not each.hidden]
    return Command(
        name,
        " ".join(_usage(each) for each in shown if each.param_type_name == "argument"),
        inspect.cleandoc(command.help or ""),
        [_parameter(each, context) for each in shown],
        [outline_of(each, it) for each, it in below.items() if not it.hidden],
    )


def _usage(argument: Any) -> str:
    name = _value(argument) + "..." * (argument.nargs != 1)
    return name if argument.required else f"[{name}]"


def _value(parameter: Any) -> str:
    return "" if getattr(parameter, "is_flag", False) else re.sub(r"^\[(.*)\]$", r"\1", parameter.metavar or "VALUE")


def _parameter(parameter: Any, context: typer.Context) -> Parameter:
    value, flags = _value(parameter), parameter.opts if parameter.param_type_name == "option" else []
    spelled_out = value.split("|") if re.fullmatch(r"[a-z]+(\|[a-z]+)+", value) else []
    choices = spelled_out or [each.value for each in parameter.shell_complete(context, "") if each.value]
    return Parameter(flags, value, " ".join(parameter.get_help_record(context)[1].split()), choices)
