"""Options that several commands take together, written once as a dataclass."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Typer sees the fields of each dataclass among the parameters, after the others. The command gets the whole."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: it.annotation for name, it in parameters.items() if dataclasses.is_dataclass(it.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [it for name, it in parameters.items() if name not in groups]
    flat += [it for each in fields.values() for it in each.values()]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        made = {name: group(**{field: given.pop(field) for field in fields[name]}) for name, group in groups.items()}
        command(**given, **made)

    run.__signature__ = inspect.Signature([it.replace(kind=it.KEYWORD_ONLY) for it in flat])  # type: ignore[attr-defined]
    run.__annotations__ = {it.name: it.annotation for it in flat}
    return run
