"""Importing registry.json. Each of its habitats is taken once, and the keys in the file are then encrypted."""

import logging
from datetime import datetime
from typing import TYPE_CHECKING, Any

from pydantic import Field, TypeAdapter

from umwelten.core.store import records
from umwelten.gaia.entry import RESERVED, Entry, id_for
from umwelten.gaia.logins import keep_logins, without_logins
from umwelten.gaia.vaults import wanted_by
from umwelten.habitat.config import Section
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError, InputError
from umwelten.infra.json_files import checked, editing_json, place_of, read_json_object
from umwelten.infra.sealing import is_sealed

if TYPE_CHECKING:
    from umwelten.gaia.fleet import Fleet

log = logging.getLogger(__name__)

FILE = "registry.json"
LONGEST_ID = 150
_IMPORTED = "imported-habitat"


class _CachedCard(Section):
    card: dict[str, Any] | None = None


class Listed(Section):
    """The part of an entry that is no longer the operator's to say."""

    api_key: str | None = Field(None, pattern=r"^[!-+\--~]+$", repr=False)
    container_port: int | None = None
    cached_card: _CachedCard = _CachedCard()
    last_activity_at: datetime | None = None


_ENTRY, _LISTED = TypeAdapter(Entry), TypeAdapter(Listed)
_KEYS = [str(each.alias) for each in Listed.model_fields.values()]


def read_registry(directory: WorkDirectory) -> list[tuple[Entry, Listed]]:
    """A file that is there has to be whole: read as empty, it would leave its containers without a keeper."""
    if not (file := directory.root / FILE).exists():
        return []
    if not isinstance(listed := read_json_object(file).get("habitats"), list):
        raise ConfigError(f'{file} has no list "habitats", so it is empty or damaged; mend it, or move it away')
    found: dict[str, tuple[Entry, Listed]] = {}
    for index, given in enumerate(listed):
        rest = checked(file, _LISTED, given, "habitats", index)
        fields = {"name": given.get("id")} | {key: value for key, value in given.items() if key not in _KEYS}
        place = place_of(file, "habitats", index)
        entry = checked(file, _ENTRY, _without_settings(fields), "habitats", index)
        try:
            entry = entry.model_copy(update={"id": id_for(entry.id, LONGEST_ID)})
        except InputError as error:
            raise ConfigError(f"{place}: {error}") from None
        if found.setdefault(entry.id, (entry, rest))[0] is not entry:
            raise ConfigError(f"{place}: there is already a habitat {entry.id}")
    return list(found.values())


def _without_settings(fields: dict[str, Any]) -> dict[str, Any]:
    """A setting of the container that was bound as a secret is no reason to refuse the whole fleet."""

    def is_one(item: object) -> bool:
        return bool(RESERVED.fullmatch(str(item.get("name") if isinstance(item, dict) else item)))

    left_out = []
    for holder, key in ((fields, "secretBindings"), (fields.get("config"), "requiredSecrets")):
        if isinstance(holder, dict) and isinstance(listed := holder.get(key), list):
            left_out += [each["name"] if isinstance(each, dict) else each for each in listed if is_one(each)]
            holder[key] = [each for each in listed if not is_one(each)]
    return fields | ({"leftOutOnImport": sorted(set(left_out))} if left_out else {})


def import_registry(fleet: "Fleet", listed: list[tuple[Entry, Listed]]) -> None:
    grounds, taken = fleet.grounds, []
    with grounds.registry.editing() as edit:
        for entry, rest in listed:
            if records.put_if_new(edit.tx, _IMPORTED, entry.id, True) and entry.id not in edit.members:
                activity = rest.last_activity_at and rest.last_activity_at.timestamp()
                known: dict[str, Any] = {
                    "port": rest.container_port,
                    "card": rest.cached_card.card,
                    "last_activity_at": activity,
                }
                copies = sorted({*entry.secret_bindings, *wanted_by(entry)})
                keep_logins(entry, grounds.vaults.of(entry.id))
                fleet.enrol(edit, without_logins(entry), rest.api_key, **known, inherits=True, taken_back=copies)
                taken.append(entry.id)
                if left_out := (entry.model_extra or {}).get("leftOutOnImport"):
                    log.warning(
                        "%s is not given %s, as Gaia makes a container's settings.", entry.id, ", ".join(left_out)
                    )
    if listed:
        with editing_json(grounds.directory.root / FILE) as registry:
            for each in registry["habitats"]:
                if each.get("apiKey") and not is_sealed(each["apiKey"]):
                    each["apiKey"] = grounds.vaults.sealed(each["apiKey"].strip())
    if taken:
        log.warning("Imported %s from %s. Each keeps its volume, and wakes when it is asked.", ", ".join(taken), FILE)
