"""Secrets that can be told by their form, in text from programs whose secrets this process has never read."""

import re
from typing import TypeVar, cast

from umwelten.infra.masking import masked

T = TypeVar("T")
MASK = "[secret]"

# By a piece that each has. Looking for that first is many times quicker than trying the pattern everywhere.
_TOKENS = {
    r"sk-": r"sk-(?:ant-|proj-|or-|svcacct-)?(?=[\w-]*[\dA-Z])[\w-]{20,}",
    r"k_(?:live|test)_": r"[sr]k_(?:live|test)_\w{16,}",
    r"gh[pousr]_|g(?:ithub_pat_|lpat-)": r"gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}",
    r"A(?:[KS]IA|Iza|GE-S)": r"A[KS]IA[A-Z\d]{16}\b|AIza[\w-]{30,}|AGE-SECRET-KEY-1[A-Z\d]{50,}",
    r"_[A-Za-z\d]{20}": r"(?:hf|gsk|npm|r8|dop_v1|shpat|lin_api)_[A-Za-z\d]{30,}|whsec_\w{20,}",
    r"-[\w-]{10}": r"xox[abeprs]-[\w-]{10,}|(?:xapp-\d|GOCSPX)-[\w-]{20,}|(?:pypi|xai|tvly|pplx)-[\w-]{30,}",
    r"\.[\w-]{27}": r"ya29\.[\w.-]{30,}|SG\.[\w-]{16,}\.[\w-]{30,}|[MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27,}",
    r"eyJ": r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*",
    r":AA": r"\d{8,10}:AA[\w-]{30,}",
}
_NAME = (
    r"(?:(?:api|private|access|secret|master|signing|encryption)[_-]?key|secret|token|passw(?:or)?d|passphrase|_pass)"
)
# In JSON inside JSON, a token may follow the two signs `\n`, and a quote has a backslash before it.
_BY_PIECE = [
    (re.compile(piece), re.compile(rf"(?:(?<![A-Za-z\d_-])|(?<=\\[nrt])|(?<=/bot))(?:{token})"))
    for piece, token in _TOKENS.items()
]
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
    (("cookie",), re.compile(r"(?i)cookie: *([\w.-]+=[^\n\"'\\]{8,4000})")),
    (("curl",), re.compile(r"curl\b[^\n|;]{0,500}? (?:-u|--user) ?\\?[\"']?[^\s:]{1,100}:((?!\$)[^\s\"'\\]+)")),
    (("mysql",), re.compile(r"mysql\w{0,40}\b[^\n|;]{0,200}? -p\\?[\"']?((?!\$)[^\s\"'\\]{3,})")),
)
# After the name: the sign, and a value in quotes or without.
_ASSIGNED = re.compile(
    rf"""(?i)(?P<flag>--[a-z-]{{0,30}}?)?(?P<name>{_NAME})
    (?P<sign>\\?["']?[ \t]*(?:=>|:=|[:=](?!=))[ \t]*|(?(flag)[ ]|(?!)))
    (?:\\?(?P<quote>["'])(?P<quoted>(?:(?!\\?(?P=quote))[^\n]){{4,500}})(?=\\?(?P=quote))
    |(?P<bare>[^\s"'`\\]{{4,500}})(?=(?P<last>[ \t]*(?:$|\\n|[ ]\#))?))""",
    re.VERBOSE | re.MULTILINE,
)
_PLACEHOLDER = re.compile(r"[$<{\[(*]|%[(s]|--|\W+$")
# A call, an index, an attribute, a type, or a variable that is named after what it holds.
_CODE = re.compile(
    rf"(?i)[a-z_][\w.]*[(\[<].*|[a-z_]+(\.[a-z_]+)+\W*|(none|null|nil|true|false|undefined|string|bytes|bool(ean)?)\W*"
    rf"|([a-z]+_)*{_NAME}(_[a-z]+)*\W*"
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
    if _names_one(lowered):
        lines = text.split("\n")
        text = "\n".join(_ASSIGNED.sub(_mask_value, line) if _names_one(line.lower()) else line for line in lines)
    for piece, token in _BY_PIECE:
        text = token.sub(MASK, text) if piece.search(text) else text
    return text


def _names_one(lowered: str) -> bool:
    return "key" in lowered or "secret" in lowered or "token" in lowered or "pass" in lowered


def _mask_value(found: re.Match[str]) -> str:
    """Unless it reads as code or as prose. A lone word is a secret in a setting, and a variable after ` = `."""
    part = "quoted" if found["quoted"] else "bare"
    value, sign = found[part], found["sign"]
    is_word = value.rstrip(",;.)").replace("_", "").isalpha()
    # Programs call many things a token.
    if _PLACEHOLDER.match(value) or (found["name"] == "token" and (len(value) < 8 or (is_word and len(value) < 16))):
        return found[0]
    is_setting = sign in ("=", " ") or (":" in sign and found["last"] is not None) or found["name"].isupper()
    if part == "bare" and (_CODE.fullmatch(value) or (is_word and not is_setting)):
        return found[0]
    return found.string[found.start() : found.start(part)] + MASK


def _mask_group(found: re.Match[str]) -> str:
    return found.string[found.start() : found.start(1)] + MASK + found.string[found.end(1) : found.end()]
