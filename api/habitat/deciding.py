"""A person's answer to what a Task has asked."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection

from umwelten.api.common.identity import User
from umwelten.core.handle import TaskHandle
from umwelten.core.messages import checked_text
from umwelten.core.store import approvals, tasks
from umwelten.core.task import Approval

_WORDS = dict.fromkeys(("y", "yes", "approve", "approved"), True) | dict.fromkeys(("n", "no", "deny", "denied"), False)


@dataclass(frozen=True)
class Verdict:
    is_yes: bool
    ids: Collection[str] | None = None
    """The approvals that it is for. None means all that wait now."""
    reason: str | None = None


def verdict_in(text: str) -> bool | None:
    """None for anything but a plain yes or no."""
    return _WORDS.get(text.strip().rstrip(".!").lower())


def apply(tx: Connection, task_id: str, verdict: Verdict, by: str) -> tuple[Approval, ...]:
    reason = checked_text(verdict.reason) if verdict.reason and verdict.reason.strip() else None
    waiting = approvals.pending(tx, tasks.lock(tx, task_id))
    meant = (each for each in waiting if verdict.ids is None or each.id in verdict.ids)
    return tuple(
        decided
        for each in meant
        for decided in approvals.decide(tx, each.task_id, [each.step], verdict.is_yes, by, reason)
    )


async def decide(handle: TaskHandle, user: User, verdict: Verdict) -> tuple[Approval, ...]:
    """Gives those that were still undecided."""
    return await handle._change(apply, handle.id, verdict, user.id)
