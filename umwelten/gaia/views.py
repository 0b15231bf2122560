"""A habitat as tools, REST and the command line show it. Its key is never part of that."""

from umwelten.gaia import asks
from umwelten.gaia.grounds import Grounds
from umwelten.gaia.logins import as_shown
from umwelten.gaia.member import Member
from umwelten.infra.json_types import Json
from umwelten.infra.masking import masked
from umwelten.infra.times import timestamp


def summary_of(member: Member) -> Json:
    """What anybody who may call it learns."""
    state = "removing" if member.is_leaving else member.state
    return {
        "id": member.id,
        "name": member.entry.name,
        "state": state,
        "description": (member.card or {}).get("description"),
    }


def view_of(grounds: Grounds, member: Member) -> Json:
    """For operators. This blocks."""
    entry = as_shown(member.entry)
    is_running, told = member.launched is not None, member.announced
    with grounds.database.transaction("read") as tx:
        waiting = asks.count_undelivered(tx, member.id)
    announcement = {"at": told.at and timestamp(told.at), "agentKey": told.agent_key, "error": told.error}
    found = {
        "error": member.error,
        "log": member.log or None,
        "containerStatus": "running" if is_running else "not-found",
        "container": grounds.site.name_of(member.id),
        "containerPort": member.port if is_running else None,
        "url": grounds.site.page_url_of(member) if is_running or grounds.site.hostname_of(member) else None,
        "volume": f"gaia-{member.id}-data" if member.inherits else member.volume,
        "waitingAsks": waiting,
        "restartsWhenIdle": member.is_stale,
        "needsRefresh": member.refreshes != member.refreshed,
        "lastActivityAt": _last_activity(grounds, member),
        "wakeAt": timestamp(member.wake_at) if member.wake_at and member.state != "stopped" else None,
        "announcement": announcement if told.at or told.error else None,
        "hasFnoxVault": bool(entry.pop("vaultToml", None)),
    }
    return masked({key: value for key, value in (entry | summary_of(member) | found).items() if value is not None})


def logs_of(grounds: Grounds, member: Member, tail: int) -> str:
    """Of its container, or else of its last one. This blocks."""
    if member.has_container and member.state != "no-docker" and (found := grounds.site.container_of(member.id)):
        return masked(grounds.engine.logs(found, tail))
    file = grounds.log_file_of(member.id)
    return "".join(file.read_text(errors="replace").splitlines(keepends=True)[-tail:]) if file.exists() else ""


def _last_activity(grounds: Grounds, member: Member) -> str | None:
    seen = grounds.capacity.sightings.get(member.id)
    if seen and seen.idle_since is None:
        return timestamp(None)
    latest = max(seen.idle_since or 0 if seen else 0, member.last_activity_at or 0)
    return timestamp(latest) if latest else None
