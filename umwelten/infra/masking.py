"""The secrets that this process has read, and text with their values taken out."""

import functools
import json
import logging
import re
import threading
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast
from urllib.parse import quote

T = TypeVar("T")

# A shorter value, such as `true` or `8080`, would be found in all sorts of text.
SHORTEST_CHARS = 6
_SOUNDS_SECRET = re.compile(r"(^|_)(KEY|APIKEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS)$", re.IGNORECASE)
_MASK = re.compile(r"\[secret [^\]\n]+\]")


@dataclass(frozen=True)
class _Known:
    masks: Mapping[str, str] = field(default_factory=dict)
    pattern: re.Pattern[str] | None = None
    beginnings: frozenset[str] = frozenset()


_known = _Known()
_learning = threading.Lock()


def learn(secrets: Mapping[str, str]) -> None:
    """Mask these from now on. One that is replaced or removed may still be good somewhere, so none is forgotten."""
    global _known
    with _learning:
        masks = dict(_known.masks)
        for name, given in secrets.items():
            if len(value := given.strip()) >= SHORTEST_CHARS:
                forms = (value, json.dumps(value)[1:-1], quote(value, safe="", errors="replace"))
                masks |= dict.fromkeys(forms, f"[secret {name}]")
        if masks != _known.masks:
            _mask_log_records()
            longest_first = sorted(masks, key=len, reverse=True)
            beginnings = frozenset(form[:SHORTEST_CHARS][: end + 1] for form in masks for end in range(SHORTEST_CHARS))
            # A mask matches as itself, so that masking twice changes nothing.
            pattern = re.compile("|".join(map(re.escape, [*set(masks.values()), *longest_first])))
            _known = _Known(masks, pattern, beginnings)


def sounding_secret(variables: Mapping[str, str]) -> dict[str, str]:
    """Of an environment, where most variables are harmless. A local server's key is often a plain word."""
    return {name: value for name, value in variables.items() if _SOUNDS_SECRET.search(name) and len(value) >= 12}


def is_masking() -> bool:
    return _known.pattern is not None


def masked(value: T) -> T:
    """A text, or every text in a JSON value."""
    known = _known
    if known.pattern is None:
        return value
    found: object = value
    if isinstance(value, str):
        found = known.pattern.sub(lambda secret: known.masks.get(secret[0], secret[0]), value)
    elif isinstance(value, dict):
        found = {key: masked(each) for key, each in value.items()}
    elif isinstance(value, list):
        found = list(map(masked, value))
    return cast("T", found)


def mask_in(text: str) -> str | None:
    """The first of our masks that a text holds."""
    return next((mask for mask in _MASK.findall(text) if mask in _known.masks.values()), None)


def split_stream(text: str) -> tuple[str, str]:
    """What can be shown of a growing text, masked, and the end that may yet turn into a secret.

    That end is not masked, since one secret may be a part of another.
    """
    known = _known
    if known.pattern is None:
        return text, ""
    start = 0
    while start < len(text):
        if text[start : start + SHORTEST_CHARS] in known.beginnings:
            if any(len(form) > len(text) - start and form.startswith(text[start:]) for form in known.masks):
                break
            if whole := known.pattern.match(text, start):
                start = whole.end()
                continue
        start += 1
    return masked(text[:start]), text[start:]


@functools.cache
def _mask_log_records() -> None:
    """A logger's filter does not apply to the loggers below it, and the handlers are the program's."""
    make = logging.getLogRecordFactory()

    def make_masked(*arguments: Any, **options: Any) -> logging.LogRecord:
        record = make(*arguments, **options)
        if str(record.name).startswith("umwelten"):
            record.msg, record.args = masked(record.getMessage()), None
            if record.exc_info:
                record.exc_text = masked("".join(traceback.format_exception(*record.exc_info)).rstrip())
        return record

    logging.setLogRecordFactory(make_masked)
