"""Expected failures. Each message is one line that gives the culprit, the cause and a remedy."""

import difflib
from collections.abc import Collection, Iterable

from pydantic import ValidationError


class UmweltenError(Exception):
    """The base of every failure that Umwelten expects and explains."""


class ConfigError(UmweltenError):
    """A file, flag or variable is missing or wrong."""


class InputError(UmweltenError, ValueError):
    """An argument was refused before anything was done with it."""


class ServiceError(UmweltenError):
    """Temporal, the database or another program could not be fetched, started or reached."""


def one_line(text: object, limit: int = 400) -> str:
    """Fold text onto a single line of at most `limit` characters."""
    line = " ".join(str(text)[: limit * 8].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def list_problems(error: ValidationError) -> str:
    """Pydantic's findings on one line: `temperature: Input should be a valid number; …`."""
    found = (
        (".".join(map(str, item["loc"])), item["msg"].removeprefix("Value error, "))
        for item in error.errors(include_url=False)
    )
    return "; ".join(f"{where}: {what}" if where else what for where, what in found)


def refuse_unknown(owner: str, unknown: Iterable[str], known: Collection[str]) -> None:
    """For `**unknown`, where Python's own TypeError would not say what was meant."""
    for name in unknown:
        close = difflib.get_close_matches(name, list(known), n=1, cutoff=0.7)
        raise InputError(
            f"{owner} has no option {name}"
            + (f"; did you mean {close[0]}?" if close else f"; it has {', '.join(known)}")
        )
