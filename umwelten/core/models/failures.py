"""A provider's failure, and the one function that decides between trying again and stopping."""

import email.utils
import json
import math
import random
import time
from collections.abc import Mapping
from dataclasses import dataclass

from umwelten.infra.errors import one_line

FIRST_DELAY_SECONDS = 0.5
MAX_DELAY_SECONDS = 30
MAX_RETRY_AFTER_SECONDS = 900
_PASSING_STATUSES = (408, 409, 425, 429)


class ProviderError(Exception):
    """A request failed. `status` is None if no answer came, or the stream broke off."""

    def __init__(self, message: str, status: int | None = None, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = _retry_after({name.lower(): value for name, value in (headers or {}).items()})

    @property
    def category(self) -> str:
        """A name for the failure that is safe to show in Temporal, where no provider's words may go."""
        return f"HTTP {self.status}" if self.status else "no complete answer"


@dataclass(frozen=True)
class Retry:
    delay_seconds: float


def retry_or_stop(error: ProviderError, failures: int, attempts_allowed: int) -> Retry | None:
    """When to try again after the `failures`-th failure of a step, or None to stop."""
    passing = error.status is None or error.status in _PASSING_STATUSES or error.status >= 500
    out_of_credit = error.status == 429 and "insufficient_quota" in str(error)
    if not passing or out_of_credit or failures >= attempts_allowed:
        return None
    if error.retry_after is not None:
        return Retry(error.retry_after) if error.retry_after <= MAX_RETRY_AFTER_SECONDS else None
    delay = min(FIRST_DELAY_SECONDS * 2 ** min(failures - 1, 10), MAX_DELAY_SECONDS)
    return Retry(delay * random.uniform(0.8, 1.2))


def provider_message(body: str) -> str:
    """The sentence for people inside an error body, whichever way the provider wrapped it."""
    try:
        found = json.JSONDecoder().raw_decode(body, body.index("{"))[0]
    except ValueError:
        return one_line(body, 300)
    code = None
    while isinstance(found, dict) and (key := next((k for k in _WRAPPERS if found.get(k)), None)):
        code, found = found.get("code"), found[key]
    return one_line(found, 300) + (f" ({code})" if isinstance(code, str) else "")


_WRAPPERS = ("error", "message", "detail")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        try:
            seconds = float(headers[name]) * unit
        except KeyError:
            continue
        except ValueError:
            date = email.utils.parsedate_tz(headers[name])
            seconds = email.utils.mktime_tz(date) - time.time() if date else math.nan
        if math.isfinite(seconds):
            return max(seconds, 0.001)
    return None
