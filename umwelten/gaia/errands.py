"""The Fleet's longer errands: a declaration, an export, an import, the image and an announcement."""

import base64
import contextlib
import json
import secrets
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from umwelten.gaia import sources, transfer
from umwelten.gaia.changes import Changes
from umwelten.gaia.entry import Entry, checked_entry, id_for
from umwelten.gaia.fleet import Fleet
from umwelten.gaia.github import NotGranted, NotSetUp
from umwelten.gaia.image import build_image
from umwelten.gaia.member import Announced, Member
from umwelten.gaia.problems import Conflict
from umwelten.infra.errors import InputError, ServiceError
from umwelten.infra.threads import in_thread

ANNOUNCE_SECONDS = 30


def declared(fleet: Fleet, habitat_id: str, url: str, branch: str | None) -> Entry:
    """The entry as the repository's habitat.json would make it. This blocks."""
    known = fleet.registry.members.get(habitat_id := id_for(habitat_id))
    entry = known.entry if known else checked_entry({"id": habitat_id, "name": habitat_id})
    entry, token = Changes(git_url=url, git_branch=branch or "").applied_to(entry), None
    with contextlib.suppress(NotGranted, NotSetUp):
        token = fleet.grounds.github.token_for(entry.model_copy(update={"github": None}), "read").value
    changes, vault = sources.declaration_at(url, branch, token)
    return changes.applied_to(entry).model_copy(update={"vault_toml": vault})


def put(fleet: Fleet, entry: Entry, by: str | None) -> Member:
    return fleet.change(entry.id, lambda _: entry, by) if entry.id in fleet.registry.members else fleet.add(entry, by)


async def export(fleet: Fleet, wanted: str, by: str | None) -> dict[str, str]:
    """One that is awake is put to sleep for it, once it is idle. The `blob` has its entry alone."""
    member = fleet.registry.find(wanted)
    target = fleet.grounds.directory.root / "exports" / f"{member.id}-{time.strftime('%Y%m%d-%H%M%S')}.tar.gz"

    def ask() -> Path:
        with fleet.registry.editing() as edit:
            file = edit.set(member.id, export_to=edit[member.id].export_to or str(target), export_error=None).export_to
            edit.nudge(member.job_id)
        fleet.grounds.audit.note("export_habitat", by, habitatId=member.id)
        return Path(str(file))

    file = await in_thread(ask)
    await fleet.registry.until(member.id, lambda: not getattr(fleet.registry.members.get(member.id), "export_to", None))
    if error := fleet.registry.find(member.id).export_error:
        raise ServiceError(f"{member.id} was not exported: {error}")
    blob = base64.b64encode(json.dumps(transfer.portable(member.entry)).encode()).decode()
    return {"file": str(file), "blob": blob}


def exported_entry(blob: str | None, file: Path | None, new_id: str | None) -> Entry:
    if (blob is None) == (file is None):
        raise InputError("Give either the blob or the file of an export")
    try:
        fields = transfer.entry_in(file) if file else dict(json.loads(base64.b64decode(str(blob))))
    except InputError:
        raise
    except (ValueError, TypeError):
        raise InputError("The blob is not one that export_habitat gave") from None
    habitat_id = id_for(new_id or str(fields.get("id") or ""))
    kept = ("name", "config", "secretBindings", "image", "github", "storage", "vaultToml")
    return checked_entry(
        {"name": habitat_id} | {key: fields[key] for key in kept if key in fields} | {"id": habitat_id}
    )


def import_export(fleet: Fleet, entry: Entry, file: Path | None, by: str | None) -> Member:
    """It gets a new key and a new volume, which is filled at its first start. This blocks."""
    if entry.id in fleet.registry.members:
        raise Conflict(f"There is already a habitat {entry.id}; import it under another id")
    if file is None:
        return fleet.add(entry, by)
    mark = secrets.token_hex(3)
    copy = Path(shutil.copyfile(file, fleet.grounds.directory.store_folder / f"import-{mark}.tar.gz"))
    state: dict[str, Any] = {"unpack": str(copy), "bundled": entry.repositories()}
    try:
        return fleet.add(entry, by, **state, volume=f"{fleet.grounds.site.name_of(entry.id)}-{mark}-data")
    except Exception:
        copy.unlink()
        raise


def build(fleet: Fleet, base: str | None, say: Callable[[str], None]) -> dict[str, str]:
    """Habitats get the new image at their next start. This blocks."""
    grounds, environ = fleet.grounds, fleet.grounds.directory.environ()
    base, network = base or environ.get("GAIA_BASE_IMAGE"), environ.get("GAIA_BUILD_NETWORK")
    return {
        "image": grounds.options.image,
        "id": build_image(grounds.engine, grounds.options.image, base, network, say),
    }


async def announce(fleet: Fleet, wanted: str | None) -> dict[str, str]:
    """Tell the SaaS registry now. What fails stays in the outbox."""
    if not fleet.grounds.options.registry_url:
        raise InputError("There is no SaaS registry; set HABITATS_SAAS_REGISTRY_URL")
    members = [fleet.registry.find(wanted)] if wanted else list(fleet.registry.members.values())
    owed = [each.id for each in members if fleet.announcer.body_for(each)]

    def owe() -> None:
        with fleet.registry.editing() as edit:
            for habitat_id in owed:
                edit.set(habitat_id, announced=Announced(agent_key=edit[habitat_id].announced.agent_key))
            edit.nudge(fleet.grounds.announcing_job)

    async def outcome(habitat_id: str) -> str:
        def told() -> Announced:
            return fleet.registry.find(habitat_id).announced

        await fleet.registry.until(habitat_id, lambda: told().at or told().error, ANNOUNCE_SECONDS)
        return "announced" if told().at else f"not yet, and tried again: {told().error or 'it is slow'}"

    await in_thread(owe)
    return {
        each.id: await outcome(each.id) if each.id in owed else "skipped, as it has no hostname" for each in members
    }
