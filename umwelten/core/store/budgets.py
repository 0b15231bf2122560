"""What is left of the budgets that a Task is under. It is added up from the steps, so it cannot drift from them."""

import math
from dataclasses import dataclass, replace

from sqlalchemy import Connection, func, select

from umwelten.core.models.prices import Price
from umwelten.core.response import MICRO_DOLLARS
from umwelten.core.spec import Limit
from umwelten.core.store import owners
from umwelten.core.store.rows import BUDGET_MEMBERS, MESSAGES, STEPS, TASKS
from umwelten.core.store.tables import TaskRow
from umwelten.infra.database import is_postgresql

_MEMBERS_STEPS = STEPS.table.join(BUDGET_MEMBERS.table, BUDGET_MEMBERS.c.task_id == STEPS.c.task_id)
_USED = select(
    func.sum(STEPS.c.prompt_micros + STEPS.c.completion_micros),
    func.sum(STEPS.c.prompt_tokens + STEPS.c.completion_tokens),
    func.sum(STEPS.c.calls),
).select_from(_MEMBERS_STEPS)
_HELD = select(STEPS.c.owner, STEPS.c.held_micros, STEPS.c.held_tokens).select_from(_MEMBERS_STEPS)


@dataclass(frozen=True)
class Need:
    """A request that is about to be made."""

    model: str
    prompt_tokens: int
    price: Price | None
    most_output_tokens: float


@dataclass(frozen=True)
class Room:
    """How many tokens a reply may have: by what is spent, and by that together with what others hold."""

    tokens: float = math.inf
    unheld_tokens: float = math.inf
    limit: str = ""
    """The one that is nearest."""
    detail: str = ""
    is_about_size: bool = True

    @property
    def reason(self) -> str:
        return f"{self.limit} {self.detail}"


def room_for(tx: Connection, task: TaskRow, need: Need) -> Room:
    """Less than one token of room is a refusal."""
    if is_postgresql(tx):
        for budget_id in sorted(limit.id for limit in task.spec.limits):
            tx.execute(select(func.pg_advisory_xact_lock(func.hashtext(budget_id))))
    rooms = [room for limit in task.spec.limits for room in _rooms(tx, limit, need)] or [Room()]
    nearest = min(rooms, key=lambda room: room.tokens)
    return replace(nearest, unheld_tokens=min(room.unheld_tokens for room in rooms))


def refusal_of_tool(tx: Connection, task: TaskRow) -> str | None:
    """A tool is not run once there is nothing left with which to read its result."""
    room = room_for(tx, task, Need("", 0, Price(0, 1e-9), 1))
    return f"This call was not run. {room.reason}." if room.tokens < 1 else None


def refused_prompts(tx: Connection, session_id: str) -> list[int]:
    """The positions of the session's messages whose Tasks a budget ended before they had used anything."""
    used = select(STEPS.c.task_id).where(STEPS.c.task_id == TASKS.c.id, STEPS.c.prompt_tokens > 0).exists()
    refused = select(TASKS.c.id).where(TASKS.c.session_id == session_id, TASKS.c.finish_reason == "budget", ~used)
    return list(tx.execute(select(MESSAGES.c.position).where(MESSAGES.c.task_id.in_(refused))).scalars())


def _rooms(tx: Connection, limit: Limit, need: Need) -> list[Room]:
    budget, of_budget = limit.budget, BUDGET_MEMBERS.c.budget_id == limit.id
    # In this order, a request that ends meanwhile is counted twice rather than not at all.
    running = tx.execute(_HELD.where(of_budget, STEPS.c.state == "running", STEPS.c.held_tokens > 0))
    held = [row for row in running.all() if owners.is_alive(tx, row.owner)]
    micros, tokens, calls = (int(total or 0) for total in tx.execute(_USED.where(of_budget)).one())
    rooms = []
    if budget.steps is not None and calls >= budget.steps:
        rooms.append(Room(0, 0, f"The budget of {budget.steps:,} steps", "is used up", False))
    if budget.tokens is not None:
        left = budget.tokens - tokens - need.prompt_tokens
        reason = f"is reached: {tokens:,} were used"
        reason += f", and the request takes about {need.prompt_tokens:,} more" if need.prompt_tokens else ""
        rooms.append(
            Room(left, left - sum(row.held_tokens for row in held), f"The budget of {budget.tokens:,} tokens", reason)
        )
    if budget.dollars is not None and need.price is None:
        rooms.append(
            Room(0, 0, f"The price of {need.model}", "is unknown, so it cannot be used under a dollar budget", False)
        )
    elif budget.dollars is not None and need.price is not None:
        prompt, rate = need.prompt_tokens * need.price.dearest_prompt, need.price.dearest_completion
        spare = budget.dollars * MICRO_DOLLARS - micros - prompt
        reason = f"is reached: {_dollars(micros)} was spent"
        reason += f", and the request costs about {_dollars(prompt)} more" if prompt else ""
        unheld = spare - sum(row.held_micros for row in held)
        rooms.append(
            Room(
                tokens_for(spare, rate),
                tokens_for(unheld, rate),
                f"The budget of {_dollars(budget.dollars * MICRO_DOLLARS)}",
                reason,
            )
        )
    return rooms


def tokens_for(micros: float, rate: float) -> float:
    return micros / rate if rate else math.inf if micros >= 0 else 0


def _dollars(micros: float) -> str:
    whole, fraction = f"{micros / MICRO_DOLLARS:.6f}".split(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"
