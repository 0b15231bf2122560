"""Which session a caller's context id names. Two users who choose the same id do not meet."""

import contextlib
import fnmatch
import hashlib

from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError, InputError, one_line
from umwelten.infra.files import file_name_for
from umwelten.infra.json_files import read_json_object

MAX_CHARS = 180
# A reset adds the time to a session's id, which must still fit.
_SESSION_CHARS = 170


def checked_context(context_id: str) -> str:
    if not (context_id.strip() and context_id.isprintable() and len(context_id) <= MAX_CHARS):
        raise InputError(
            f"A context's id is 1 to {MAX_CHARS} printable characters, not {one_line(repr(context_id), 60)}"
        )
    return context_id


def is_shared(directory: WorkDirectory, context_id: str) -> bool:
    return any(fnmatch.fnmatchcase(context_id, each) for each in directory.config().shared_contexts)


def session_for(directory: WorkDirectory, context_id: str, user_id: str | None, is_operator: bool) -> str:
    """An operator's is the id itself, a user's `ID@USER`, and a shared one `ID@`. This blocks."""
    shared = is_shared(directory, context_id)
    if is_operator and not shared:
        return context_id
    meta = _brought_along(directory, context_id)
    if meta.get("type") in ("web", "a2a") and (shared or (user_id and meta.get("userId") == user_id)):
        return context_id
    name = f"{context_id.replace('%', '%25').replace('@', '%40')}@{'' if shared else user_id or ''}"
    return name if len(name) <= _SESSION_CHARS else f"{name[:60]}@{hashlib.sha256(name.encode()).hexdigest()}"


def _brought_along(directory: WorkDirectory, context_id: str) -> dict[str, object]:
    """The meta.json of a session that began before its Habitat had a store."""
    with contextlib.suppress(ConfigError, OSError):
        found = read_json_object(directory.sessions / file_name_for(context_id) / "meta.json")
        if "madeBy" not in found:
            return found
    return {}
