"""`allowed-tools`: once such a skill is loaded, the turn keeps to its tools. It never stands in for an approval."""

import fnmatch
import re
from collections.abc import Mapping, Sequence

from umwelten.core.context import READ_MORE, parse_arguments
from umwelten.core.messages import ToolCall
from umwelten.core.skills.loading import SKILL_TOOL

# Skills are often written with the tool names of coding agents.
_OUR_NAMES = {
    "read": ("read_file",),
    "write": ("write_file",),
    "edit": ("edit_file",),
    "grep": ("ripgrep",),
    "glob": ("list_directory",),
    "webfetch": ("wget", "markify"),
    "websearch": ("search",),
}
_CHAINS_COMMANDS = re.compile(r"[;&|`<>\n]|\$\(")


def loaded_by(restricted: Mapping[str, Sequence[str]], calls: Sequence[ToolCall]) -> tuple[str, ...]:
    """The restricted skills that these calls load, or read a file of."""
    asked = (parse_arguments(call.arguments) or {} for call in calls if call.name == SKILL_TOOL)
    return tuple(name for each in asked if (name := str(each.get("skill"))) in restricted)


def refusal(restricted: Mapping[str, Sequence[str]], loaded: Sequence[str], call: ToolCall) -> str | None:
    """Every loaded skill has to allow a call, or one could lift another's restriction."""
    for name in () if call.name in (SKILL_TOOL, READ_MORE) else loaded:
        if name in restricted and not any(_allows(rule, call) for rule in restricted[name]):
            return f"This call was not run. The skill {name} allows only: {', '.join(restricted[name]) or 'no tools'}."
    return None


def _allows(rule: str, call: ToolCall) -> bool:
    """`Bash(git:*)` allows calls whose `command`, `path` or `url`, or only argument, is one command of git."""
    name, _, pattern = rule.removesuffix(")").partition("(")
    if not (fnmatch.fnmatchcase(call.name.lower(), name.lower()) or call.name in _OUR_NAMES.get(name.lower(), ())):
        return False
    if pattern in ("", "*"):
        return True
    arguments = parse_arguments(call.arguments) or {}
    named = [arguments[key] for key in ("command", "path", "url") if key in arguments] or list(arguments.values())
    if len(named) != 1 or not isinstance(subject := named[0], str) or _CHAINS_COMMANDS.search(subject):
        return False
    patterns = [pattern[:-2], f"{pattern[:-2]} *"] if pattern.endswith(":*") else [pattern]
    return ".." not in subject.split("/") and any(fnmatch.fnmatchcase(subject.strip(), each) for each in patterns)
