"""docs/cli.md, made from the help of every command. `scripts/cli-reference` writes it."""

import re
from collections.abc import Iterator, Sequence

from umwelten.cli.main import COMMANDS
from umwelten.cli.outline import Command, Parameter, load, outline_of

_INTRODUCTION = """\
# Command reference

`scripts/cli-reference` makes this page from the `--help` of every command. [Commands](commands.md) says how they
behave, and has the exit codes. Options after "Also" are as they were last described under the same top-level command.
"""


def outlines() -> list[Command]:
    return [outline_of(name, load(module, name)) for name, (module, _) in COMMANDS.items()]


def page(commands: Sequence[Command]) -> str:
    contents = [f"| [`{it.name}`](#{it.name}) | {COMMANDS[it.name][1]} |" for it in commands]
    blocks = [block for command in commands for block in _blocks(command, [], {})]
    return "\n\n".join([_INTRODUCTION.strip(), _table("Command", contents), *blocks]) + "\n"


def _blocks(command: Command, above: list[str], described: dict[str, Parameter]) -> Iterator[str]:
    """`described` has what each flag meant when it was last in a table."""
    path = [*above, command.name]
    yield f"{'###' if above else '##'} {' '.join(path)}"
    usage = f"`umwelten {' '.join(path)} {command.usage}`: " if command.usage else ""
    yield usage + _text(command.help)
    rows, repeated = [], []
    for each in command.parameters:
        if each.flags and described.get(each.flags[0]) == each:
            repeated.append(f"`{each.flags[0]}`")
            continue
        described.update(dict.fromkeys(each.flags[:1], each))
        name = f"{', '.join(each.flags)} {each.value}".strip()
        rows.append("| {} | {} |".format(*(cell.replace("|", r"\|") for cell in (f"`{name}`", _text(each.help)))))
    if rows:
        yield _table("Takes", rows)
    if repeated:
        yield f"Also {', '.join(repeated)}."
    for below in command.commands:
        yield from _blocks(below, path, described)


def _table(title: str, rows: list[str]) -> str:
    return "\n".join([f"| {title} | |", "| --- | --- |", *rows])


def _text(help: str) -> str:
    """On one line, with nothing outside of code that Markdown would take for its own."""
    parts = re.split(r"(`[^`]*`)", " ".join(help.split()))
    return "".join(part if part.startswith("`") else re.sub(r"([*~]|<(?!=))", r"\\\1", part) for part in parts)


if __name__ == "__main__":
    print(page(outlines()), end="")
