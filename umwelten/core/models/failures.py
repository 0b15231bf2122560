"""A provider's failure, and the one function that decides between trying again and stopping."""

import email.utils
import json
import math
import random
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass

from umwelten.core.messages import well_formed
from umwelten.infra.errors import one_line

FIRST_DELAY_SECONDS = 0.5
MAX_DELAY_SECONDS = 30
MAX_RETRY_AFTER_SECONDS = 900
_PASSING_STATUSES = (408, 409, 425, 429)
# With another model to turn to, a long wait for this one is not worth it.
ATTEMPTS_BEFORE_FALLBACK = 2
PATIENCE_BEFORE_FALLBACK_SECONDS = 10

_OVERFLOW = re.compile(
    r"context[ _-]?(length|window|size|limit)|(prompt|input|string) (is )?too long|maximum (prompt|input|model) length"
    r"|exceeds the maximum number of tokens|too many (input )?tokens|tokens_limit_reached|reduce the length"
    r"|input tokens exceed|max_new_tokens. must be",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:context (?:length|window|size)(?: is| of)?(?: only)? \(?"
    r"|tokens > |tokens allowed \(?|limit (?:is|of) )(\d{3,})"
)
_SIGHT = re.compile(r"image|vision|multi-?modal", re.IGNORECASE)
_FILES = re.compile(r"pdf|document|media[ _]type|content[ _]?(part|type)|\bfile", re.IGNORECASE)
_SCHEMA = re.compile(r"response[ _]?(format|mime|schema)|json[ _]?schema|output_(format|config)|grammar", re.IGNORECASE)


class ProviderError(Exception):
    """A request failed. `status` is None if no answer came, or the stream broke off."""

    def __init__(self, message: str, status: int | None = None, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        named = {name.lower(): value for name, value in (headers or {}).items()}
        self.retry_after, self.is_final = _retry_after(named), named.get("x-should-retry") == "false"

    @property
    def is_overflow(self) -> bool:
        """The request did not fit in the window. Some servers say so with a 500, or inside the stream."""
        return self.status not in (401, 403, 429) and bool(_OVERFLOW.search(str(self))) and "tools[" not in str(self)

    @property
    def stated_window(self) -> int | None:
        stated = _WINDOW.search(str(self))
        return int(stated[1]) if stated else None

    @property
    def is_bad_request(self) -> bool:
        return self.status in (400, 413, 415, 422)

    @property
    def blames_files(self) -> bool:
        """Ollama answers 500, and OpenRouter 404, for a model that cannot see."""
        if self.is_bad_request:
            return self.status == 413 or bool(_SIGHT.search(str(self)) or _FILES.search(str(self)))
        return self.status in (404, 500) and bool(_SIGHT.search(str(self)))

    @property
    def blames_schema(self) -> bool:
        return self.is_bad_request and bool(_SCHEMA.search(str(self)))

    @property
    def category(self) -> str:
        """A name for the failure that is safe to show in Temporal, where no provider's words may go."""
        return f"HTTP {self.status}" if self.status else "no complete answer"


@dataclass(frozen=True)
class Retry:
    delay_seconds: float


def retry_or_stop(
    error: ProviderError, failures: int, attempts_allowed: int, has_fallback: bool = False
) -> Retry | None:
    """When to try again after the `failures`-th failure of a step, or None to stop."""
    patience = PATIENCE_BEFORE_FALLBACK_SECONDS if has_fallback else MAX_RETRY_AFTER_SECONDS
    attempts_allowed = min(attempts_allowed, ATTEMPTS_BEFORE_FALLBACK) if has_fallback else attempts_allowed
    passing = error.status is None or error.status in _PASSING_STATUSES or error.status >= 500
    out_of_credit = error.status == 429 and "insufficient_quota" in str(error)
    if not passing or error.is_final or out_of_credit or failures >= attempts_allowed:
        return None
    if error.retry_after is not None:
        return Retry(error.retry_after) if error.retry_after <= patience else None
    delay = min(FIRST_DELAY_SECONDS * 2 ** min(failures - 1, 10), MAX_DELAY_SECONDS)
    return Retry(delay * random.uniform(0.8, 1.2))


def provider_message(body: str) -> str:
    """The sentence for people inside an error body, whichever way the provider wrapped it."""
    try:
        found = json.JSONDecoder().raw_decode(body, body.index("{"))[0]
    except (ValueError, RecursionError):
        return one_line(body, 300)
    code = None
    while isinstance(found, dict) and (key := next((k for k in _WRAPPERS if found.get(k)), None)):
        code, found = found.get("code"), found[key]
    return well_formed(one_line(found, 300) + (f" ({one_line(code, 80)})" if isinstance(code, str) else ""))


_WRAPPERS = ("error", "message", "detail")


def _seconds_until(text: str) -> float:
    try:
        date = email.utils.parsedate_tz(text)
        return email.utils.mktime_tz(date) - time.time() if date else math.nan
    except (ValueError, OverflowError):
        return math.nan


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        try:
            seconds = float(headers[name]) * unit
        except KeyError:
            continue
        except ValueError:
            seconds = _seconds_until(headers[name])
        if math.isfinite(seconds):
            return max(seconds, 0.001)
    return None
