"""Spend, added up by day, model, session or user."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from sqlalchemy import ColumnElement, Connection, select

from umwelten.core.response import Spend
from umwelten.core.store import steps
from umwelten.core.store.rows import STEPS, TASKS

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


def entries(
    tx: Connection, since: float, until: float, *conditions: ColumnElement[bool]
) -> Iterator[tuple[dict[Heading, str | None], Total]]:
    """Each step that paid a model and began in that time, under its headings. Days are this machine's."""
    query = select(STEPS.table, TASKS.c.session_id, TASKS.c.user_id).join(TASKS.table)
    query = query.where(STEPS.c.started_at >= since, STEPS.c.started_at < until, *conditions)
    for row in tx.execute(query.where(STEPS.c.prompt_tokens + STEPS.c.completion_tokens + STEPS.c.failures > 0)):
        day = datetime.fromtimestamp(row.started_at).astimezone().date().isoformat()
        headings: dict[Heading, str | None] = {
            "day": day,
            "model": row.name,
            "session": row.session_id,
            "user": row.user_id,
        }
        spend = steps.spend_of(row)  # type: ignore[arg-type]
        total = (
            Total(row.attempts, spend) if spend.cost else Total(row.attempts, Spend(usage=spend.usage), row.attempts)
        )
        yield headings, total
