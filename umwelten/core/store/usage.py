"""Spend, added up by day, model, session or user."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from sqlalchemy import ColumnElement, Connection, select

from umwelten.core.response import Cost, Spend
from umwelten.core.store import steps
from umwelten.core.store.rows import MODEL_CALLS, STEPS, TASKS

Heading = Literal["day", "model", "session", "user"]


@dataclass
class Total:
    requests: int = 0
    spend: Spend = field(default_factory=Spend)
    """Its cost is that of the priced requests alone."""
    unpriced_requests: int = 0

    def add(self, other: "Total") -> None:
        self.requests += other.requests
        self.spend += other.spend
        self.unpriced_requests += other.unpriced_requests


Entry = tuple[dict[Heading, str | None], Total]


def entries(tx: Connection, since: float, until: float, *conditions: ColumnElement[bool]) -> Iterator[Entry]:
    """Each step that paid a model and began in that time, under its headings. Days are this machine's."""
    query = select(STEPS.table, TASKS.c.session_id, TASKS.c.user_id).join(TASKS.table)
    query = query.where(STEPS.c.started_at >= since, STEPS.c.started_at < until, *conditions)
    has_failed = (STEPS.c.kind != "tool") & (STEPS.c.failures > 0)
    for row in tx.execute(query.where((STEPS.c.prompt_tokens + STEPS.c.completion_tokens > 0) | has_failed)):
        spend = steps.spend_of(row)  # type: ignore[arg-type]
        yield _entry(row.started_at, row.name, row.session_id, row.user_id, row.attempts, spend)


def entries_of_evaluations(tx: Connection, since: float, until: float) -> Iterator[Entry]:
    """A run stands in for the session."""
    query = select(*(MODEL_CALLS.c[name] for name in ("started_at", "model", "run_id", "spend")))
    for row in tx.execute(query.where(MODEL_CALLS.c.started_at >= since, MODEL_CALLS.c.started_at < until)):
        yield _entry(row.started_at, row.model, row.run_id, None, 1, row.spend)


def _entry(started_at: float, model: str, session: str, user: str | None, requests: int, spend: Spend) -> Entry:
    day = datetime.fromtimestamp(started_at).astimezone().date().isoformat()
    total = Total(requests, spend) if spend.cost else Total(requests, Spend(usage=spend.usage, cost=Cost()), requests)
    return {"day": day, "model": model, "session": session, "user": user}, total
