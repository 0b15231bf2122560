"""A Task as A2A shows it, in 1.0 JSON. The SDK turns that into 0.3."""

import json
import time
from typing import Any

from sqlalchemy import Connection

from umwelten.core.artifact import Artifact
from umwelten.core.store import records, reports
from umwelten.core.store.rows import TASKS
from umwelten.core.task import Approval, Task
from umwelten.habitat.artifacts import url_of
from umwelten.infra.json_types import Json
from umwelten.infra.times import timestamp
from umwelten.protocols.a2a_names import long_state

ANSWER = "answer"
UI_MODE = "text/html+mcp"
_PROVENANCE, _KEPT_PROVENANCES = "provenance", 50


def a2a_task(tx: Connection, task_id: str, origin: str) -> Json:
    task = reports.describe(tx, task_id)
    ids = {"taskId": task.id, "contextId": task.context_id}
    status: Json = {"state": long_state(state_of(task)), "timestamp": timestamp(task.changed_at.timestamp())}
    message_id = TASKS.get(tx, task_id).spec.message_id or f"{task.id}-request"
    history = [{"messageId": message_id, "role": "ROLE_USER", "parts": [{"text": task.prompt}], **ids}]
    if said := _status_message(task, origin):
        suffix = task.approvals[0].id if task.approvals else task.state
        status["message"] = {"messageId": f"{task.id}-{suffix}", "role": "ROLE_AGENT", **ids, **said}
        history.append(status["message"])
        if task.answer is not None and (provenance := _provenance_at(tx, task.changed_at.timestamp())):
            said["metadata"]["provenance"] = provenance
    made = [] if task.answer is None else [text_artifact(task.answer)]
    made += [a2a_artifact(each, origin) for each in task.artifacts]
    links = {"runId": task.run_id, "umwelten.sessionId": task.session_id, "umwelten.waitingFor": task.waiting_for}
    metadata = {name: value for name, value in links.items() if value}
    found = {"id": task.id, "contextId": task.context_id, "status": status, "artifacts": made, "history": history}
    return found | {"metadata": metadata}


def state_of(task: Task) -> str:
    if task.state != "input-required":
        return task.state
    if not task.approvals:  # it is being canceled
        return "working"
    return "auth-required" if all(each.connect for each in task.approvals) else "input-required"


def with_whole_numbers(text: str | bytes) -> Any:
    """Parse JSON that has been through protobuf, which writes every number in metadata like 15.0."""
    return json.loads(text, parse_float=lambda number: int(number[:-2]) if number.endswith(".0") else float(number))


def text_artifact(text: str) -> Json:
    return {"artifactId": ANSWER, "name": ANSWER, "parts": [{"text": text}]}


def a2a_artifact(artifact: Artifact, origin: str) -> Json:
    part = _ui_part(artifact)
    if artifact.file:
        part = {"url": url_of(artifact.file, origin), "filename": artifact.name, "mediaType": artifact.media_type}
    return {"artifactId": artifact.id, "name": artifact.name, "description": artifact.description, "parts": [part]}


def approval_entry(approval: Approval, origin: str) -> Json:
    link = {"connectUrl": f"{origin}/connect/{approval.connect}"} if approval.connect else {}
    return {"id": approval.id, **approval.model_dump(exclude={"task_id", "step"}, exclude_none=True), **link}


def question(approval: Approval, origin: str) -> str:
    if approval.connect:
        return (
            f"{approval.tool} needs your {approval.connect} account. Connect it at {origin}/connect/{approval.connect}"
        )
    whose, why = f"{approval.agent}'s " if approval.agent else "", f" ({approval.reason})" if approval.reason else ""
    text = f"May {whose}{approval.tool} run{why}? {json.dumps(approval.arguments, ensure_ascii=False)}"
    return "".join(sign if sign.isprintable() else json.dumps(sign)[1:-1] for sign in text)


def usage_of(task: Task) -> Json:
    usage, (provider, _, model) = task.token_usage, task.model.partition(":")
    counts = {"promptTokens": usage.prompt_tokens, "completionTokens": usage.completion_tokens}
    found = {"usage": counts | {"totalTokens": usage.total}, "provider": provider, "model": model}
    return found | ({"costMicros": task.cost.total_micros} if task.cost else {})


def note_provenance(tx: Connection, provenance: Json) -> None:
    """The commits of the Habitat's repositories, from now on."""
    known = records.get(tx, _PROVENANCE, "") or []
    if not known or known[-1][1] != provenance:
        records.put(tx, _PROVENANCE, "", [*known, [time.time(), provenance]][-_KEPT_PROVENANCES:])


def _provenance_at(tx: Connection, moment: float) -> Json | None:
    return next((each for since, each in reversed(records.get(tx, _PROVENANCE, "") or []) if since <= moment), None)


def _status_message(task: Task, origin: str) -> Json | None:
    if task.answer is not None:
        resources = [_ui_part(each) for each in task.artifacts if each.uri]
        return {"parts": [{"text": task.answer}, *resources], "metadata": usage_of(task)}
    if task.approvals:
        asked = {"data": {"approvals": [approval_entry(each, origin) for each in task.approvals]}}
        return {"parts": [{"text": "\n".join(question(each, origin) for each in task.approvals)}, asked]}
    return {"parts": [{"text": task.error}], "metadata": usage_of(task)} if task.error else None


def _ui_part(artifact: Artifact) -> Json:
    resource = {"uri": artifact.uri, "mimeType": artifact.media_type, "text": artifact.text}
    return {"data": resource, "metadata": {"mcpUi": True, "outputMode": UI_MODE, "mimeType": artifact.media_type}}
