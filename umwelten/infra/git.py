"""What git is run with: the user's own credentials for it, no other secret, and never a prompt."""

import os
import re

_KEPT = re.compile(r"PATH|HOME|USER|TMPDIR|LANG|XDG_\w+|SSH_\w+|GIT_(SSH|SSL|CONFIG|ASKPASS)\w*|SSL_\w+|(?i:\w+_proxy)")
_CREDENTIALS = re.compile(r"(?<=://)(?:[^/@\s]+@)+")  # people leave an @ in a name or password unescaped
_SHORTHAND = re.compile(r"\w[\w-]*/[\w.-]+")


def git_environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if _KEPT.fullmatch(name)}
    return kept | {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}


def without_credentials(text: str) -> str:
    """An ssh URL's user name is part of the address."""
    return text if text.startswith("ssh://") else _CREDENTIALS.sub("", text)


def plain_url(url: str) -> str:
    """Without the parts that make no difference to which repository it names."""
    return without_credentials(url.strip().rstrip("/").removesuffix(".git").rstrip("/"))


def is_same_repository(one: str, other: str) -> bool:
    return plain_url(one) == plain_url(other)


def url_of(place: str) -> str:
    """GitHub's `owner/repo` in full. Anything else is a URL or a path."""
    return f"https://github.com/{place}" if _SHORTHAND.fullmatch(place) else place
