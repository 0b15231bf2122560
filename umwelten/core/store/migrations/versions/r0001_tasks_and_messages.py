"""Sessions, Tasks, their steps, messages and events, Dialogues, and the jobs and owners that keep them going."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

COUNTER = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "store",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("identity", sa.String, nullable=False),
        sa.Column("path", sa.String),
    )
    op.create_table(
        "owners",
        sa.Column("token", sa.String, primary_key=True),
        sa.Column("process", sa.String, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("workflow", sa.String, nullable=False),
        sa.Column("workflow_id", sa.String, nullable=False),
        sa.Column("queue", sa.String, nullable=False),
        sa.Column("owner", sa.String),
        sa.Column("is_open", sa.Boolean, nullable=False, index=True),
        sa.Column("is_held", sa.Boolean, nullable=False),
        sa.Column("restarts", sa.Integer, nullable=False),
        sa.Column("progress", sa.Integer, nullable=False),
        sa.Column("nudges", sa.Integer, nullable=False),
        sa.Column("closed_at", sa.Double),
    )
    op.create_table(
        "sessions",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("channel", sa.String, nullable=False),
        sa.Column("forked_from", sa.String),
        sa.Column("notes", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
    )
    op.create_table(
        "tasks",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("session_id", sa.String, sa.ForeignKey("sessions.id"), nullable=False),
        sa.Column("sequence", sa.Integer, nullable=False),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("context_id", sa.String, nullable=False),
        sa.Column("channel", sa.String, nullable=False),
        sa.Column("habitat", sa.String),
        sa.Column("user_id", sa.String),
        sa.Column("is_operator", sa.Boolean, nullable=False),
        sa.Column("run_id", sa.String),
        sa.Column("parent_task_id", sa.String, index=True),
        sa.Column("spec", sa.Text, nullable=False),
        sa.Column("course", sa.Text, nullable=False),
        sa.Column("cancel_requested", sa.Boolean, nullable=False),
        sa.Column("finish_reason", sa.String),
        sa.Column("error", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False, index=True),
        sa.Column("changed_at", sa.Double, nullable=False),
        sa.Column("ended_at", sa.Double),
        sa.UniqueConstraint("session_id", "sequence", name="uq_tasks_order"),
        sa.Index("ix_tasks_session_state", "session_id", "state"),
        sa.Index("ix_tasks_user", "user_id", "changed_at"),
    )
    op.create_table(
        "inbox",
        sa.Column("id", COUNTER, primary_key=True),
        sa.Column("task_id", sa.String, sa.ForeignKey("tasks.id"), nullable=False, index=True),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("has_joined", sa.Boolean, nullable=False),
        sa.Column("is_for_later", sa.Boolean, nullable=False),
    )
    op.create_table(
        "messages",
        sa.Column("session_id", sa.String, sa.ForeignKey("sessions.id"), primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("id", sa.String, nullable=False),
        sa.Column("task_id", sa.String, index=True),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
    )
    op.create_table(
        "steps",
        sa.Column("task_id", sa.String, sa.ForeignKey("tasks.id"), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("round", sa.Integer, nullable=False),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("effect", sa.String, nullable=False),
        sa.Column("call", sa.Text),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("owner", sa.String),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("processes", sa.Text),
        sa.Column("reason", sa.Text),
        sa.Column("connect", sa.String),
        sa.Column("approved", sa.Boolean),
        sa.Column("decided_by", sa.String),
        sa.Column("child_task_id", sa.String),
        sa.Column("calls", sa.Integer, nullable=False),
        sa.Column("held_tokens", sa.BigInteger, nullable=False),
        sa.Column("held_micros", sa.BigInteger, nullable=False),
        sa.Column("prompt_tokens", sa.BigInteger, nullable=False),
        sa.Column("completion_tokens", sa.BigInteger, nullable=False),
        sa.Column("cached_tokens", sa.BigInteger, nullable=False),
        sa.Column("cache_write_tokens", sa.BigInteger, nullable=False),
        sa.Column("reasoning_tokens", sa.BigInteger, nullable=False),
        sa.Column("estimated", sa.Boolean, nullable=False),
        sa.Column("prompt_micros", sa.BigInteger),
        sa.Column("completion_micros", sa.BigInteger),
        sa.Column("started_at", sa.Double),
        sa.Column("ended_at", sa.Double),
    )
    op.create_table(
        "budget_members",
        sa.Column("budget_id", sa.String, primary_key=True),
        sa.Column("task_id", sa.String, sa.ForeignKey("tasks.id"), primary_key=True),
    )
    op.create_table(
        "dialogues",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("session_id", sa.String, sa.ForeignKey("sessions.id"), nullable=False, unique=True),
        sa.Column("spec", sa.Text, nullable=False),
        sa.Column("floor", sa.Text, nullable=False),
        sa.Column("cancel_requested", sa.Boolean, nullable=False),
        sa.Column("stop_reason", sa.String),
        sa.Column("error", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("ended_at", sa.Double),
    )
    op.create_table(
        "events",
        sa.Column("id", COUNTER, primary_key=True),
        sa.Column("task_id", sa.String, sa.ForeignKey("tasks.id"), nullable=False),
        sa.Column("event", sa.Text, nullable=False),
        sa.Index("ix_events_task", "task_id", "id"),
    )
    op.create_table(
        "artifacts",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("task_id", sa.String, sa.ForeignKey("tasks.id"), nullable=False, index=True),
        sa.Column("address", sa.String, nullable=False, index=True),
        sa.Column("artifact", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
    )
    op.create_table(
        "webhooks",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("task_id", sa.String, nullable=False, index=True),
        sa.Column("hook", sa.Text, nullable=False),
        sa.Column("told", sa.String),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("is_removed", sa.Boolean, nullable=False),
    )
    op.create_table(
        "records",
        sa.Column("kind", sa.String, primary_key=True),
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.Index("ix_records_expiry", "kind", "expires_at"),
    )
