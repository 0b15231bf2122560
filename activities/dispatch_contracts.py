"""All that a Dispatch passes through Temporal, and how long that waits. Add fields only with defaults."""

from dataclasses import dataclass
from datetime import timedelta
from typing import TypedDict

from temporalio.common import RetryPolicy

LONGEST = timedelta(hours=2)


@dataclass(frozen=True)
class Attempt:
    request_id: str
    place: int
    """Among the Suppliers that were chosen."""


@dataclass(frozen=True)
class Receipt:
    outcome: str
    prompt_tokens: int = 0
    completion_tokens: int = 0
    charge: int = 0
    cost: int = 0


class _Policy(TypedDict):
    schedule_to_close_timeout: timedelta
    retry_policy: RetryPolicy


BOOKKEEPING = _Policy(
    schedule_to_close_timeout=timedelta(seconds=30), retry_policy=RetryPolicy(timedelta(milliseconds=100))
)
# A reply cannot be sent twice. It has no heartbeat, since no other process could take it over.
RELAY = _Policy(schedule_to_close_timeout=LONGEST, retry_policy=RetryPolicy(maximum_attempts=1))
