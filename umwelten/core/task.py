"""A Task: one message to a session, and everything that is done to answer it."""

import hashlib
import json
import uuid
from datetime import datetime
from typing import Literal

from pydantic import JsonValue

from umwelten.core.artifact import Artifact
from umwelten.core.messages import Frozen
from umwelten.core.response import Cost, TokenUsage
from umwelten.infra.errors import InputError, one_line

TaskState = Literal["submitted", "working", "input-required", "completed", "failed", "canceled"]
OPEN_STATES = ("submitted", "working", "input-required")
MAX_ID_CHARS = 200
READING = "reading"
"""The channel of the Tasks that read history, for a digest, a Reflection or a Probe. They are no history themselves."""


def checked_id(what: str, value: object) -> str:
    """An id that is fit for a database key, a search attribute and a terminal."""
    if not isinstance(value, str) or not value.strip() or len(value) > MAX_ID_CHARS or not value.isprintable():
        raise InputError(f"{what} is 1 to {MAX_ID_CHARS} printable characters, not {one_line(repr(value), 60)}")
    return value


def task_id_for(habitat: str, user_id: str | None, message_id: str) -> str:
    """Whoever knows these three can name the Task before it exists."""
    digest = hashlib.sha256(json.dumps([habitat, user_id, checked_id("A message id", message_id)]).encode()).digest()
    return str(uuid.UUID(bytes=digest[:16], version=5))


class Envelope(Frozen):
    """Who and what a Task belongs to. The store, Temporal's search attributes and spans all carry it."""

    task_id: str
    session_id: str
    context_id: str
    channel: str
    habitat: str | None = None
    user_id: str | None = None
    run_id: str | None = None
    parent_task_id: str | None = None

    def span_attributes(self) -> dict[str, str]:
        own = {f"umwelten.{name}": value for name, value in self if value is not None}
        return own | {"gen_ai.conversation.id": self.session_id}


class Approval(Frozen):
    """One tool call that waits for a person's yes. A decision on it covers this call and no other."""

    task_id: str
    step: int
    tool: str
    arguments: dict[str, JsonValue]
    """All of them, as the tool will get them."""
    reason: str | None = None
    agent: str | None = None
    """The sub-agent that wants to make the call. `task_id` is then its Task."""
    connect: str | None = None
    """The provider at which the user has to connect an account. The call waits for that rather than for a yes."""

    @property
    def id(self) -> str:
        """Names this very question, so that a late yes cannot be taken for the answer to another."""
        question = json.dumps([self.task_id, self.step, self.reason, self.connect])
        return hashlib.sha256(question.encode()).hexdigest()[:24]


class StepReport(Frozen):
    number: int
    kind: str
    name: str
    state: str
    attempts: int
    seconds: float | None
    approved: bool | None = None
    decided_by: str | None = None
    child_task_id: str | None = None
    """The sub-agent's Task that this call waits for, or has its answer from."""


class Task(Frozen):
    """A Task as it stands now."""

    id: str
    state: TaskState
    session_id: str
    prompt: str
    answer: str | None
    error: str | None
    finish_reason: str | None
    waiting_for: str | None
    approvals: tuple[Approval, ...]
    model: str
    habitat: str | None
    user_id: str | None
    channel: str
    context_id: str
    run_id: str | None
    parent_task_id: str | None
    created_at: datetime
    changed_at: datetime
    """When its state last changed."""
    ended_at: datetime | None
    token_usage: TokenUsage
    cost: Cost | None
    steps: tuple[StepReport, ...]
    artifacts: tuple[Artifact, ...]
