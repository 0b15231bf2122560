"""What a model may do to the fleet only with the yes that a command needs."""

from collections.abc import Iterator

from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import Park
from umwelten.gaia.entry import Entry
from umwelten.gaia.fleet import Fleet
from umwelten.gaia.sources import local_folder
from umwelten.gaia.vaults import wanted_by
from umwelten.habitat.tools.confinement import scope_of

# Any other key of a config.json may start a program, or waive an approval.
_HARMLESS = {"name", "defaultProvider", "defaultModel", "fallbackModels", "budget", "requiredSecrets", "capabilities"}
_CODE = {"gitUrl", "gitBranch", "agents", "skillsFromGit"}


def permit(fleet: Fleet, context: ToolContext, reason: str) -> Park | None:
    return scope_of(fleet.grounds.directory, context).permit(reason)


def permit_entry(fleet: Fleet, context: ToolContext, entry: Entry) -> Park | None:
    before = known.entry if (known := fleet.registry.members.get(entry.id)) else Entry(id=entry.id, name=entry.name)
    has_secrets = bool(wanted_by(before) or before.github or fleet.grounds.vaults.of(entry.id).names())
    more = list(_gains(before, entry, has_secrets))
    return permit(fleet, context, f"it gives {entry.id} {', '.join(more)}") if more else None


def _gains(before: Entry, entry: Entry, has_secrets: bool) -> Iterator[str]:
    yield from (f"the secret {name}" for name in wanted_by(entry) if name not in wanted_by(before))
    had, has = (_sources(each) for each in (before, entry))
    yield from (f"the repository in {url}" for url in has if url not in had and local_folder(url))
    changed = {key for key in entry.config if entry.config[key] != before.config.get(key)}
    yield from (f"another {key}" for key in sorted(changed - _HARMLESS - (set() if has_secrets else _CODE)))
    for name in ("github", "storage", "image", "vault_toml"):
        if getattr(entry, name) not in (None, getattr(before, name)):
            yield {"github": "access to GitHub", "storage": "storage", "image": "an image"}.get(name, "a fnox vault")


def _sources(entry: Entry) -> list[str]:
    return [*entry.repositories(), *(each.git_remote or "" for each in entry.habitat_config.agents if each.is_bridge)]
