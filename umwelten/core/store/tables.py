"""The store's tables. A change here needs a migration; a test compares the two. Times are epoch seconds."""

import functools
from collections.abc import Callable
from typing import Any

from pydantic import JsonValue, TypeAdapter
from sqlalchemy import (
    BigInteger,
    Dialect,
    Double,
    Index,
    Integer,
    MetaData,
    Text,
    TypeDecorator,
    UniqueConstraint,
)
from sqlalchemy.orm import registry
from sqlmodel import Field, SQLModel

from umwelten.core.artifact import Artifact
from umwelten.core.dialogue.spec import DialogueSpec, Floor
from umwelten.core.events import Event
from umwelten.core.messages import Message, ToolCall
from umwelten.core.reply import ChatAddress, Told
from umwelten.core.response import Completion, Spend
from umwelten.core.spec import Course, TaskSpec, Webhook


class Json(TypeDecorator[Any]):
    """A value kept as JSON text. Users' text is kept so too, because PostgreSQL's text cannot hold NUL."""

    impl = Text
    cache_ok = True

    def __init__(self, kind: Any) -> None:
        super().__init__()
        self._adapter: TypeAdapter[Any] = TypeAdapter(kind)
        self._parse: Callable[[str], Any] = self._adapter.validator.validate_json
        if kind in (TaskSpec, Course):  # these are frozen, and each transaction of a turn reads them again
            self._parse = functools.lru_cache(64)(self._parse)

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else self._adapter.dump_json(value, exclude_none=True).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else self._parse(value)


def _json(kind: Any, **options: Any) -> Any:
    return Field(sa_type=Json(kind), **options)


_COUNTER: Any = BigInteger().with_variant(Integer, "sqlite")


class Row(SQLModel, registry=registry(metadata=MetaData())):
    """A registry of our own keeps these tables out of the user's `SQLModel.metadata.create_all`."""


class StoreRow(Row, table=True):
    """The only row says which store this is and where it was last opened."""

    __tablename__ = "store"
    id: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    identity: str
    path: str | None


class OwnerRow(Row, table=True):
    """A process that runs jobs and steps, and the lease by which others know that it lives."""

    __tablename__ = "owners"
    token: str = Field(primary_key=True)
    process: str
    expires_at: float = Field(sa_type=Double)


class JobRow(Row, table=True):
    """Durable work, open until it is delivered. A Task's job has the Task's id."""

    __tablename__ = "jobs"
    id: str = Field(primary_key=True)
    workflow: str
    workflow_id: str
    queue: str
    owner: str | None
    is_open: bool = Field(index=True)
    is_held: bool
    restarts: int
    """Restarts since `progress` last grew."""
    progress: int
    nudges: int
    """Counts the changes that its workflow has to be told of."""
    closed_at: float | None = Field(sa_type=Double)


class SessionRow(Row, table=True):
    __tablename__ = "sessions"
    id: str = Field(primary_key=True)
    channel: str
    forked_from: str | None
    notes: dict[str, JsonValue] | None = _json(dict[str, JsonValue])
    """What a Habitat keeps about it, such as the sessions that outside runtimes hold for it."""
    created_at: float = Field(sa_type=Double)


class TaskRow(Row, table=True):
    __tablename__ = "tasks"
    __table_args__ = (
        UniqueConstraint("session_id", "sequence", name="uq_tasks_order"),
        Index("ix_tasks_session_state", "session_id", "state"),
        Index("ix_tasks_user", "user_id", "changed_at"),
    )
    id: str = Field(primary_key=True)
    session_id: str = Field(foreign_key="sessions.id")
    sequence: int
    state: str
    context_id: str
    channel: str
    habitat: str | None
    user_id: str | None
    is_operator: bool
    run_id: str | None
    parent_task_id: str | None = Field(index=True)
    spec: TaskSpec = _json(TaskSpec)
    course: Course = _json(Course)
    cancel_requested: bool
    finish_reason: str | None
    error: str | None = _json(str)
    created_at: float = Field(sa_type=Double, index=True)
    changed_at: float = Field(sa_type=Double)
    ended_at: float | None = Field(sa_type=Double)


class InboxRow(Row, table=True):
    """A user's words from the moment they are accepted: a Task's prompt, then anything that steers it."""

    __tablename__ = "inbox"
    id: int = Field(primary_key=True, sa_type=_COUNTER)
    task_id: str = Field(foreign_key="tasks.id", index=True)
    message: Message = _json(Message)
    has_joined: bool
    is_for_later: bool
    """It was added to the session while this Task was last in line, and joins when the Task ends."""


class MessageRow(Row, table=True):
    """Append-only."""

    __tablename__ = "messages"
    session_id: str = Field(primary_key=True, foreign_key="sessions.id")
    position: int = Field(primary_key=True)
    id: str
    task_id: str | None = Field(index=True)
    message: Message = _json(Message)
    created_at: float = Field(sa_type=Double)


class StepRow(Row, table=True):
    """One model call or tool call: `pending`, then `running` under an owner, then `done`.

    A tool call is `parked` while it waits for approval, and `delegated` while it waits for a sub-agent.
    """

    __tablename__ = "steps"
    task_id: str = Field(primary_key=True, foreign_key="tasks.id")
    number: int = Field(primary_key=True)
    round: int
    """How many replies of the Task called tools before this step."""
    kind: str
    name: str
    effect: str
    call: ToolCall | None = _json(ToolCall)
    state: str
    owner: str | None
    attempts: int
    failures: int
    """Attempts that the provider failed. The other unfinished ones were cut short by a crash."""
    processes: list[str] | None = _json(list[str])
    reason: str | None = _json(str)
    """Why the tool asked for approval."""
    connect: str | None
    """The provider that it waits for a sign-in at, instead."""
    approved: bool | None
    decided_by: str | None
    child_task_id: str | None
    calls: int
    """What it counts for in a budget of steps."""
    held_tokens: int = Field(sa_type=BigInteger)
    held_micros: int = Field(sa_type=BigInteger)
    """What a request in flight may come to, which other Tasks under the same budget cannot spend."""
    prompt_tokens: int = Field(sa_type=BigInteger)
    completion_tokens: int = Field(sa_type=BigInteger)
    cached_tokens: int = Field(sa_type=BigInteger)
    cache_write_tokens: int = Field(sa_type=BigInteger)
    reasoning_tokens: int = Field(sa_type=BigInteger)
    estimated: bool
    prompt_micros: int | None = Field(sa_type=BigInteger)
    completion_micros: int | None = Field(sa_type=BigInteger)
    started_at: float | None = Field(sa_type=Double)
    ended_at: float | None = Field(sa_type=Double)


class BudgetMemberRow(Row, table=True):
    """A Task whose spend counts toward a budget."""

    __tablename__ = "budget_members"
    budget_id: str = Field(primary_key=True)
    task_id: str = Field(primary_key=True, foreign_key="tasks.id")


class DialogueRow(Row, table=True):
    """Its log is its session's messages, and its job has its id."""

    __tablename__ = "dialogues"
    id: str = Field(primary_key=True)
    session_id: str = Field(foreign_key="sessions.id", unique=True)
    spec: DialogueSpec = _json(DialogueSpec)
    floor: Floor = _json(Floor)
    cancel_requested: bool
    stop_reason: str | None
    error: str | None = _json(str)
    created_at: float = Field(sa_type=Double)
    ended_at: float | None = Field(sa_type=Double)


class EventRow(Row, table=True):
    """Written under the session's lock, so a Task's events commit in the order of their ids."""

    __tablename__ = "events"
    __table_args__ = (Index("ix_events_task", "task_id", "id"),)
    id: int = Field(primary_key=True, sa_type=_COUNTER)
    task_id: str = Field(foreign_key="tasks.id")
    event: Event = _json(Event)


class ArtifactRow(Row, table=True):
    __tablename__ = "artifacts"
    id: str = Field(primary_key=True)
    task_id: str = Field(foreign_key="tasks.id", index=True)
    address: str = Field(index=True)
    """Its file's name, or its URI."""
    artifact: Artifact = _json(Artifact)
    created_at: float = Field(sa_type=Double)


class WebhookRow(Row, table=True):
    """Its job has its id. Its Task may be one that exists only as a file."""

    __tablename__ = "webhooks"
    id: str = Field(primary_key=True)
    task_id: str = Field(index=True)
    hook: Webhook = _json(Webhook)
    told: str | None
    """The status that it was last told of."""
    failures: int
    is_removed: bool


class ReplyRow(Row, table=True):
    """Its job has its id."""

    __tablename__ = "replies"
    id: str = Field(primary_key=True)
    task_id: str = Field(foreign_key="tasks.id")
    channel: str
    address: ChatAddress = _json(ChatAddress)
    told: Told = _json(Told)
    failures: int


class MemberRow(Row, table=True):
    """A habitat of a Gaia's fleet."""

    __tablename__ = "members"
    id: str = Field(primary_key=True)
    member: dict[str, JsonValue] = _json(dict[str, JsonValue])


class AskRow(Row, table=True):
    """A Task of such a habitat, for which Gaia answers while the habitat is not awake."""

    __tablename__ = "asks"
    habitat_id: str = Field(primary_key=True)
    task_id: str = Field(primary_key=True)
    user_id: str | None
    is_operator: bool
    letter: dict[str, JsonValue] | None = _json(dict[str, JsonValue])
    """The request, until the habitat has it."""
    task: dict[str, JsonValue] = _json(dict[str, JsonValue])
    """As it was last known, in A2A 1.0 JSON."""
    is_final: bool
    """It has ended without the habitat ever having had such a Task."""
    created_at: float = Field(sa_type=Double)


class BatchRow(Row, table=True):
    """Many items that one workflow works through, such as the sessions of a digest. Its job has its id."""

    __tablename__ = "batches"
    id: str = Field(primary_key=True)
    spec: dict[str, JsonValue] = _json(dict[str, JsonValue])
    stop_reason: str | None = _json(str)
    """Why it takes no further item, although some are left."""
    created_at: float = Field(sa_type=Double)


class BatchItemRow(Row, table=True):
    __tablename__ = "batch_items"
    batch_id: str = Field(primary_key=True, foreign_key="batches.id")
    position: int = Field(primary_key=True)
    item: dict[str, JsonValue] = _json(dict[str, JsonValue])
    state: str
    """`pending`, then `done` or `failed`."""
    error: str | None = _json(str)


class ModelCallRow(Row, table=True):
    """A call that an evaluation has made."""

    __tablename__ = "model_calls"
    id: int = Field(primary_key=True, sa_type=_COUNTER)
    key: str | None = Field(index=True)
    """A hash of all that shaped the reply, if that is whole and can be used again."""
    run_id: str = Field(index=True)
    model: str
    spend: Spend = _json(Spend)
    reply: Completion | None = _json(Completion)
    started_at: float = Field(sa_type=Double)


class RecordRow(Row, table=True):
    __tablename__ = "records"
    __table_args__ = (Index("ix_records_expiry", "kind", "expires_at"),)
    kind: str = Field(primary_key=True)
    key: str = Field(primary_key=True)
    value: list[JsonValue] = _json(list[JsonValue])
    """A list of one, so that null is a value too."""
    expires_at: float = Field(sa_type=Double)
