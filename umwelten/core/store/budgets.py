"""What is left of the budgets that a Task is under. It is added up from the steps, so it cannot drift from them."""

import math
from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from umwelten.core.models.prices import Price
from umwelten.core.response import MICRO_DOLLARS
from umwelten.core.spec import Limit
from umwelten.core.store import owners, tasks
from umwelten.core.store.rows import BUDGET_MEMBERS, STEPS
from umwelten.core.store.tables import TaskRow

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
    most_output_tokens: int


@dataclass(frozen=True)
class Room:
    """How many tokens a reply may have: by what is spent, and by that together with what others hold."""

    tokens: float = math.inf
    unheld_tokens: float = math.inf
    reason: str = ""
    """Which limit is the nearest."""


def room_for(tx: Connection, task: TaskRow, need: Need) -> Room:
    """Less than one token of room is a refusal."""
    tasks.lock_family_ties(tx)
    rooms = [room for limit in task.spec.limits for room in _rooms(tx, limit, need)] or [Room()]
    nearest = min(rooms, key=lambda room: room.tokens)
    return Room(nearest.tokens, min(room.unheld_tokens for room in rooms), nearest.reason)


def refusal_of_tool(tx: Connection, task: TaskRow) -> str | None:
    """A tool is not run once there is nothing left with which to read its result."""
    room = room_for(tx, task, Need("", 0, Price(0, 1e-9), 1))
    return room.reason if room.tokens < 1 else None


def _rooms(tx: Connection, limit: Limit, need: Need) -> list[Room]:
    budget, of_budget = limit.budget, BUDGET_MEMBERS.c.budget_id == limit.id
    # In this order, a request that ends meanwhile is counted twice rather than not at all.
    running = tx.execute(_HELD.where(of_budget, STEPS.c.state == "running", STEPS.c.held_tokens > 0))
    held = [row for row in running.all() if owners.is_alive(tx, row.owner)]
    micros, tokens, calls = (int(total or 0) for total in tx.execute(_USED.where(of_budget)).one())
    rooms = []
    if budget.steps is not None and calls >= budget.steps:
        rooms.append(Room(0, 0, f"The budget of {budget.steps:,} steps is used up"))
    if budget.tokens is not None:
        left = budget.tokens - tokens - need.prompt_tokens
        reason = f"The budget of {budget.tokens:,} tokens is reached: {tokens:,} were used"
        reason += f", and the request takes about {need.prompt_tokens:,} more" if need.prompt_tokens else ""
        rooms.append(Room(left, left - sum(row.held_tokens for row in held), reason))
    if budget.dollars is not None and need.price is None:
        rooms.append(Room(0, 0, f"The price of {need.model} is unknown, so it cannot be used under a dollar budget"))
    elif budget.dollars is not None and need.price is not None:
        prompt, rate = need.prompt_tokens * need.price.dearest_prompt, need.price.dearest_completion
        spare = budget.dollars * MICRO_DOLLARS - micros - prompt
        reason = f"The budget of {_dollars(budget.dollars * MICRO_DOLLARS)} is reached: {_dollars(micros)} was spent"
        reason += f", and the request costs about {_dollars(prompt)} more" if prompt else ""
        unheld = spare - sum(row.held_micros for row in held)
        rooms.append(Room(_tokens_for(spare, rate), _tokens_for(unheld, rate), reason))
    return rooms


def _tokens_for(micros: float, rate: float) -> float:
    return micros / rate if rate else math.inf if micros >= 0 else 0


def _dollars(micros: float) -> str:
    whole, fraction = f"{micros / MICRO_DOLLARS:.6f}".split(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"
