"""/api/history: the routes of the Shell's History panel. A user can search and read; the rest is for operators."""

import contextlib
import hashlib
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from umwelten.api.common.refusals import Refusal, not_found
from umwelten.api.habitat.door import Visit
from umwelten.habitat.history import knowledge_for, projects_of
from umwelten.infra.errors import InputError
from umwelten.infra.json_types import Json
from umwelten.infra.secret_shapes import scrubbed
from umwelten.infra.threads import in_thread
from umwelten.knowledge.digest_runs import digest_one
from umwelten.knowledge.gates import PromotionRefused
from umwelten.knowledge.knowledge import Knowledge
from umwelten.knowledge.overview import digest_markdown
from umwelten.knowledge.proposals import Proposal
from umwelten.knowledge.targets import TARGETS
from umwelten.sessions.export import hit_json, message_json, session_json
from umwelten.sessions.records import SourceSession

router = APIRouter(prefix="/api/history", tags=["History"])
MESSAGE_CHARS = 20_000


class InProject(BaseModel):
    project: str = ""


class AboutSessions(InProject):
    sessions: list[str] = Field(min_length=1, max_length=100)


class OneSession(BaseModel):
    session: str


class Asked(AboutSessions):
    question: str = Field(min_length=1)


class Named(AboutSessions):
    name: str


class Lesson(InProject):
    text: str = ""
    proposal: str | None = None
    target: str | None = None
    title: str | None = None
    accept: str | None = None
    """The `version` of the diff that the person has seen. Without it nothing is written."""


class Discarded(InProject):
    proposal: str


@router.get("")
def search(
    visit: Visit, q: str = "", source: str = "", since: str = "", limit: Annotated[int, Query(ge=1, le=200)] = 50
) -> Json:
    """The sessions that have the words of `q`, the best first, or without it the latest."""
    history = _knowledge(visit).history
    if q.strip():
        return {"sessions": list(map(hit_json, history.search(q, limit=limit, source=source, since=since)))}
    return {"sessions": list(map(session_json, history.sessions(limit=limit, source=source, since=since)))}


@router.get("/sessions/{session_id:path}")
def session(
    session_id: str,
    visit: Visit,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=500)] = 100,
) -> Json:
    """Its facts, a page of its messages, and its digest if it has one."""
    knowledge, found = _found(visit, session_id)
    transcript, digest = knowledge.history.load(found), knowledge.digest_of(found)
    return {
        "session": session_json(transcript.session, priced=True),
        "project": str(knowledge.project),
        "messages": [message_json(each, MESSAGE_CHARS) for each in transcript.messages[offset : offset + limit]],
        "digest": digest and {"text": scrubbed(digest_markdown(digest)), "isStale": digest.is_stale(found)},
    }


@router.post("/digest")
async def digest(body: OneSession, visit: Visit) -> Json:
    visit.for_operators("digest history")
    knowledge, found = await in_thread(lambda: _found(visit, body.session))
    transcript = await in_thread(lambda: knowledge.history.load(found))
    return (await digest_one(await knowledge._reader(), knowledge.project, transcript)).model_dump()


@router.post("/ask")
async def ask(body: Asked, visit: Visit) -> Json:
    """A Reflection on these sessions."""
    visit.for_operators("ask about history")
    found = await (await in_thread(lambda: _knowledge(visit, body.project))).reflect(body.question, body.sessions)
    return found.model_dump(mode="json") | {"markdown": found.markdown}


@router.get("/knowledge")
def kept(visit: Visit) -> Json:
    """For each project, its saved Explorations and the proposals that wait."""
    visit.for_operators("see the Explorations and proposals")
    explorations, proposals = [], []
    for project in (projects := [str(each) for each in projects_of(visit.door.directory) if each.is_dir()]):
        knowledge = _knowledge(visit, project)
        for each in knowledge.explorations():
            sessions = list(map(session_json, each.sessions))
            explorations.append({"name": each.name, "project": project, "sessions": sessions, "missing": each.missing})
        proposals += [scrubbed(asdict(each) | {"path": None, "project": project}) for each in knowledge.proposals()]
    return {"explorations": explorations, "proposals": proposals, "targets": TARGETS, "projects": projects}


@router.post("/explorations")
def save(body: Named, visit: Visit) -> Json:
    visit.for_operators("save an Exploration")
    saved = _knowledge(visit, body.project).save_exploration(body.name, body.sessions)
    return {"name": saved.name, "sessions": len(saved.sessions)}


@router.post("/promote")
def promote(body: Lesson, visit: Visit) -> Json:
    """The diff that promoting a text or a proposal makes. With `accept`, it is written."""
    visit.for_operators("promote a lesson")
    knowledge = _knowledge(visit, body.project)
    proposal = None if body.proposal is None else _proposal(knowledge, body.proposal)
    change = knowledge.promotion(proposal or body.text, body.target, title=body.title)
    if change.target == "skill" and visit.door.directory.config().rule_for("bash") == "deny":
        raise Refusal(403, "A skill is something that the Habitat loads, and config.json denies bash")
    # Without the time of day, which a new file's header has.
    lines = [line for line in change.diff.split("\n") if not line.startswith("+date: ")]
    version = hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]
    if body.accept is not None:
        if change.diff and body.accept != version:
            raise Refusal(409, "The change is no longer the one that was shown; look at it again")
        try:
            change.apply()
        except PromotionRefused as refusal:
            raise Refusal(409, str(refusal)) from None
        if proposal:
            proposal.close()
    path = change.path.relative_to(knowledge.project).as_posix()
    place = {"target": change.target, "project": str(knowledge.project), "path": path}
    return place | {"diff": scrubbed(change.diff), "version": version, "gate": change.gate and change.gate.name}


@router.post("/discard")
def discard(body: Discarded, visit: Visit) -> Json:
    visit.for_operators("discard a proposal")
    _proposal(_knowledge(visit, body.project), body.proposal).close()
    return {"ok": True}


def _knowledge(visit: Visit, project: str = "") -> Knowledge:
    return knowledge_for(visit.door.habitat._host, visit.user.viewer, project)


def _found(visit: Visit, session_id: str) -> tuple[Knowledge, SourceSession]:
    """With the knowledge of the nearest of the Habitat's projects around it."""
    with contextlib.suppress(InputError):
        found = _knowledge(visit).history.find(session_id)
        projects = filter(Path.is_dir, projects_of(visit.door.directory))
        around = [str(each) for each in projects if f"{found.project}/".startswith(f"{each}/")]
        return _knowledge(visit, max(around, key=len, default="")), found
    raise not_found("session", session_id)


def _proposal(knowledge: Knowledge, proposal_id: str) -> Proposal:
    if found := next((each for each in knowledge.proposals() if each.id == proposal_id), None):
        return found
    raise not_found("proposal", proposal_id)
