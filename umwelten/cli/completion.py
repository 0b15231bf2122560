"""Completion in a shell.

Loading a command takes up to seconds, so Tab is answered from its outline, which is kept until the code changes.
"""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from typer._click.shell_completion import CompletionItem
from typer._completion_shared import Shells, _get_shell_name, get_completion_script, install
from typer.core import TyperCommand

from umwelten.cli.outline import Command, load, outline_of

# Zsh's first Tab only loads the installed file, and would otherwise offer nothing.
_ZSH_FIRST_TAB = '\n[[ $funcstack[1] != _umwelten ]] || _umwelten_completion "$@"\n'


class Completer(TyperCommand):
    """Stands for a command, and all below it, while a shell asks."""

    def __init__(self, module: str, name: str) -> None:
        super().__init__(name)
        self._module, self._words = module, list[str]()

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        self._words = [word for word in args if word != "="]  # bash splits --flag=value in three
        return []

    def shell_complete(self, ctx: Any, incomplete: str) -> list[CompletionItem]:
        os.environ["COLUMNS"] = "1000"  # Typer would fold a long help, and the shell take its rest for a word
        command = kept_outline(self._module, str(self.name))
        found = _candidates(command, self._words, incomplete.startswith("-")) if command else {}
        return [CompletionItem(word, help=_hint(help)) for word, help in found.items() if word.startswith(incomplete)]


def _hint(help: str) -> str | None:
    """The first sentence, without the signs that Typer's quoting for zsh loses or stumbles over."""
    return re.sub(r"[`\"]", "", re.split(r"\.\s|\.$", help)[0]).replace("'", "\u2019") or None


def _candidates(command: Command, words: Sequence[str], wants_flag: bool) -> dict[str, str]:
    """What may follow the words, each with its help. With none, the shell offers files."""
    rest, arguments = list(words), 0
    while rest:
        if (word := rest.pop(0)) == "--":
            return {}
        if option := next((it for it in command.parameters if it.value and word in it.flags), None):
            if not rest:
                return dict.fromkeys(option.choices, "")
            rest.pop(0)
        elif not arguments and (below := next((it for it in command.commands if it.name == word), None)):
            command = below
        elif not word.startswith("-"):
            arguments += 1
    if wants_flag:
        return {flag: it.help for it in command.parameters for flag in it.flags} | {"--help": "Show the help."}
    if command.commands and not arguments:
        return {it.name: it.help for it in command.commands}
    awaited = [it for it in command.parameters if not it.flags][arguments:]
    return dict.fromkeys(awaited[0].choices, "") if awaited else {}


def kept_outline(module: str, name: str) -> Command | None:
    """None for a command whose extra is not installed."""
    from umwelten.infra.errors import UmweltenError
    from umwelten.infra.settings import settings

    here = Path(__file__).parent
    stamp = _digest(sorted((each.name, each.stat().st_mtime_ns) for each in here.glob("*.py")))
    try:
        file = settings().cache / "completion" / _digest(here) / f"{name}.json"
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            return Command.from_json(json.loads(file.read_bytes())[stamp])
        command = outline_of(name, load(module, name))
    except (ImportError, UmweltenError):
        return None
    with contextlib.suppress(OSError):  # a file that is half written is made again
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({stamp: asdict(command)}))
    return command


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def set_up(words: Sequence[str], modules: Mapping[str, str], *, installs: bool) -> None:
    """`words` follow the flag, and may name the shell."""
    from umwelten.cli.checks import UsageError, check_choice
    from umwelten.cli.common import report
    from umwelten.infra.errors import ConfigError

    flag = "--install-completion" if installs else "--show-completion"
    if (shell := " ".join(words) or _get_shell_name()) is None:
        raise UsageError(f"Name your shell, as in `umwelten {flag} bash`")
    check_choice(flag, shell, list(Shells))
    if not installs:
        return print(get_completion_script(prog_name="umwelten", complete_var="_UMWELTEN_COMPLETE", shell=shell))
    try:
        _, file = install(shell, "umwelten")
        if shell == "zsh":
            file.write_text(file.read_text() + _ZSH_FIRST_TAB)
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"Completion was not installed: {error}; --show-completion prints the script") from None
    for name, module in modules.items():
        kept_outline(module, name)
    return report(f"Wrote {file}. Completion works in the next {shell} that you start.")
