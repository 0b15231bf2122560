"""The history and the knowledge that a Habitat's caller may reach.

A user has the sessions that they have spoken in. An operator has all of the Habitat's, and those that other tools have
left in its projects: its own folder, its sub-agents' projects and the `historyProjects` of config.json.
In a room, which is a conversation that others can read, a tool reaches only that room.
"""

import contextlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import JsonValue

from umwelten.core.store.visibility import Viewer
from umwelten.habitat.agents.roster import find_agent, project_of
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError, InputError, one_line
from umwelten.infra.files import file_name_for
from umwelten.infra.json_types import Json
from umwelten.infra.secret_shapes import scrubbed
from umwelten.knowledge.digest import all_digests
from umwelten.knowledge.kinds import KINDS
from umwelten.knowledge.knowledge import Knowledge
from umwelten.knowledge.learnings import learnings_in
from umwelten.sessions import reading
from umwelten.sessions.history import History, Reach
from umwelten.sessions.lines import json_text
from umwelten.sessions.sources.habitat import LIVE, NAME

if TYPE_CHECKING:
    from umwelten.habitat.host import HabitatHost


def projects_of(directory: WorkDirectory) -> list[Path]:
    config = directory.config()
    own = [project_of(directory, each) for each in config.agents if not (each.is_remote or each.is_bridge)]
    named = [(directory.root / Path(each).expanduser()).resolve() for each in config.history_projects]
    return list(dict.fromkeys([directory.root, *own, *named]))


def project_named(directory: WorkDirectory, name: str | None) -> Path:
    """By a sub-agent's id, a path or a folder's name. With none, the Habitat's own folder."""
    projects = projects_of(directory)
    if not name:
        return directory.root
    with contextlib.suppress(InputError, ConfigError):
        if (found := project_of(directory, find_agent(directory.config(), name))) in projects:
            return found
    with contextlib.suppress(ValueError, OSError, RuntimeError):
        if (found := (directory.root / Path(name).expanduser()).resolve()) in projects:
            return found
    if named := [each for each in projects if each.name == name]:
        return named[0]
    known = ", ".join(map(str, projects))
    raise InputError(f'"{one_line(name, 80)}" is no sub-agent or project of this Habitat; its projects are {known}')


def history_for(host: "HabitatHost", viewer: Viewer, room: str | None) -> History:
    """This blocks."""
    directory = host.directory
    if room is not None:
        return History._of_habitat(directory.root, directory.sessions, Reach(session_ids=[room]))
    if viewer.is_operator:
        return History._of_habitat(directory.root, directory.sessions, Reach(projects_of(directory)))
    with host.database.transaction("read") as tx:
        theirs = set(tx.execute(viewer.sessions()).scalars())
    return History._of_habitat(directory.root, directory.sessions, Reach(session_ids=theirs))


def knowledge_for(
    host: "HabitatHost", viewer: Viewer, project: str | None = None, room: str | None = None
) -> Knowledge:
    """With the Habitat's model, keys and store. This blocks."""
    found = Knowledge(project_named(host.directory, project), history=history_for(host, viewer, room))
    found._host, found._viewer, found._find_model = host, viewer, host.default_model
    found._habitat = host.directory.root, host.directory.config_file
    return found


def transcript_of(host: "HabitatHost", session_id: str) -> reading.Transcript:
    """One of the Habitat's own sessions as a Source Session. This blocks."""
    host.copy_session(session_id)
    path = host.directory.sessions / file_name_for(session_id) / LIVE
    return reading.load(reading.blank(NAME, str(path), project=str(host.directory.root)))


def search_knowledge(directory: WorkDirectory, sessions: Collection[str] | None, words: str, kind: str) -> list[Json]:
    """The newest first. With `sessions`, only what comes from those."""
    wanted = words.casefold().split()
    found = [
        each
        for each in map(scrubbed, _knowledge(directory, sessions))
        if kind in ("", each["kind"]) and all(word in str(each["text"]).casefold() for word in wanted)
    ]
    return sorted(found, key=lambda each: str(each["createdAt"]), reverse=True)


def _knowledge(directory: WorkDirectory, sessions: Collection[str] | None) -> Iterator[Json]:
    folders = None if sessions is None else {file_name_for(each) for each in sessions}
    for kind in KINDS:
        for file in directory.sessions.glob(f"*/{kind}.jsonl"):
            for row in learnings_in(file) if folders is None or file.parent.name in folders else ():
                yield _entry(file.parent.name, kind, row.get("payload"), row.get("createdAt"))
    for digest in all_digests(directory.root):
        if sessions is None or digest.session_id in sessions:
            yield from (_entry(digest.session_id, "facts", fact, digest.digested_at) for fact in digest.all_facts)


def _entry(session_id: str, kind: str, payload: JsonValue, made: JsonValue) -> Json:
    return {"sessionId": session_id, "kind": kind, "text": json_text(payload), "createdAt": made}
