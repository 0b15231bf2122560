"""Secrets that can be told by their form, in text from programs whose secrets this process has never read."""

import re
from typing import TypeVar, cast

from umwelten.infra.masking import masked

T = TypeVar("T")
MASK = "[secret]"

# Each begins with fixed signs, which lets the search skip ahead. What is masked is the group, or else the whole match.
_TOKENS = (
    r"sk-(?:ant-|proj-|or-|svcacct-)?(?=[\w-]*[\dA-Z])[\w-]{20,}",
    r"[sr]k_(?:live|test)_\w{16,}|whsec_\w{20,}",
    r"gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}",
    r"(?:AKIA|ASIA)[A-Z\d]{16}\b",
    r"AIza[\w-]{30,}|ya29\.[\w.-]{30,}|GOCSPX-[\w-]{20,}",
    r"xox[abeprs]-[\w-]{10,}|xapp-\d-[\w-]{20,}",
    r"(?:hf|gsk|npm|r8|dop_v1|shpat|lin_api)_[A-Za-z\d]{30,}|(?:pypi|xai|tvly|pplx)-[\w-]{30,}",
    r"SG\.[\w-]{16,}\.[\w-]{30,}|AGE-SECRET-KEY-1[A-Z\d]{50,}",
    r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*",
    r"\d{8,10}:AA[\w-]{30,}",  # a Telegram bot's
    r"[MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27,}",  # a Discord bot's
)
_NAME = r"(?:api[_-]?key|secret(?:[_-]?(?:access[_-]?)?key)?|private[_-]?key|access[_-]?key|token|passw(?:or)?d|_pass)"
# In JSON inside JSON, a token may follow the two signs `\n`, and a quote has a backslash before it.
_TOKEN = re.compile(rf"(?:(?<![A-Za-z\d_-])|(?<=\\[nrt])|(?<=/bot))(?:{'|'.join(_TOKENS)})")
_IN_CONTEXT: tuple[tuple[tuple[str, ...], re.Pattern[str]], ...] = (
    (
        ("private key",),
        re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----((?:(?!-----)[\w\s+/=\\:,|→-]){20,})"),
    ),
    (("://",), re.compile(r"://[^\s/:@\"']{0,100}:([^\s/\"']{3,200})@")),
    (("hooks.",), re.compile(r"hooks\.slack\.com/services/([\w/]{20,})")),
    (("webhooks",), re.compile(r"discord(?:app)?\.com/api/webhooks/\d+/([\w-]{30,})")),
    (("bearer",), re.compile(r"(?i)bearer +((?=[\w.~+/=-]*\d)[\w.~+/=-]{16,})")),
    (("basic",), re.compile(r"(?i)authorization\\?[\"']?: *\\?[\"']?basic +([\w+/=]{8,})")),
    (
        ("key", "secret", "token", "pass"),
        re.compile(rf"(?i){_NAME}\\?[\"']? *[:=] *\\?[\"']((?![$<{{\[])[^\s\"'\\]{{8,500}})"),
    ),
    (  # Without quotes it may be code, so the value needs a digit.
        ("key", "secret", "token", "pass"),
        re.compile(rf"(?i){_NAME} *[:=] *((?=[\w+/.!@#%^*~-]*\d)[\w+/.!@#%^*~-]{{8,500}}+=*)(?![(\[])"),
    ),
    (
        ("key=", "secret=", "token=", "password="),
        re.compile(r"[A-Z](?:_KEY|SECRET|TOKEN|ASSWORD)=(\w[^\s\"'\\(]{7,500})"),
    ),
)


def scrubbed(value: T) -> T:
    """A text, or every text in a JSON value, without secrets of a known form or of a known value."""
    found: object = value
    if isinstance(value, str):
        found = _scrub(masked(value))
    elif isinstance(value, dict):
        found = {key: scrubbed(each) for key, each in value.items()}
    elif isinstance(value, list | tuple):
        found = [scrubbed(each) for each in value]
    return cast("T", found)


def _scrub(text: str) -> str:
    lowered = text.lower()
    for hints, pattern in _IN_CONTEXT:
        if any(hint in lowered for hint in hints):
            text = pattern.sub(_mask_group, text)
    return _TOKEN.sub(MASK, text)


def _mask_group(found: re.Match[str]) -> str:
    return found.string[found.start() : found.start(1)] + MASK + found.string[found.end(1) : found.end()]
