"""The Services through which Components give a Habitat its tools, skills and runtimes."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from umwelten.core.context import READ_MORE
from umwelten.core.skills.loading import SKILL_TOOL
from umwelten.core.skills.skill import Skill
from umwelten.core.tools import AnyTool, tool
from umwelten.habitat.runtimes.runtime import BASE, Runtime
from umwelten.infra.errors import InputError
from umwelten.substrate import Context, ServiceKey

T = TypeVar("T", AnyTool, Skill, Runtime)

RUNTIME_TOOL = "run_runtime"

# Of two with one name, the one with the higher rank is used.
BUILT_IN, PACKAGE, PROJECT, OWN = range(4)


class Registry(Generic[T]):
    def __init__(self, checked: Callable[[Any], T]) -> None:
        self._checked: Callable[[Any], T] = checked
        self._added: dict[object, tuple[int, list[T]]] = {}

    def add(self, context: Context, *items: T | Callable[..., Any], rank: int = PACKAGE) -> Callable[[], object]:
        """The Habitat has them until `context` is disposed, or the returned function is called."""
        token, checked = object(), list(map(self._checked, items))

        def register() -> Callable[[], object]:
            self._added[token] = rank, checked
            return lambda: self._added.pop(token)

        return context.effect(register)

    def by_name(self) -> dict[str, T]:
        """In an order that a reload does not change, since a provider's cache depends on it."""
        groups = sorted(self._added.values(), key=lambda group: (-group[0], [item.name for item in group[1]]))
        found: dict[str, T] = {}
        for item in (item for _, items in groups for item in items):
            found.setdefault(item.name, item)
        return found


def as_tool(function: Callable[..., Any]) -> AnyTool:
    if (made := tool(function)).name in (READ_MORE, SKILL_TOOL, RUNTIME_TOOL):
        raise InputError(f"the name {made.name} is taken")
    return made


def as_skill(skill: object) -> Skill:
    if not isinstance(skill, Skill):
        raise InputError(f"A skill is a Skill, not a {type(skill).__name__}")
    return skill


def as_runtime(runtime: object) -> Runtime:
    if not isinstance(runtime, Runtime) or runtime.name == BASE:
        raise InputError(f"A runtime is a Runtime, with a name other than {BASE}")
    return runtime


HABITAT_RUNTIMES = ServiceKey[Registry[Runtime]]("habitat:runtimes")
HABITAT_TOOLS = ServiceKey[Registry[AnyTool]]("habitat:tools")
HABITAT_SKILLS = ServiceKey[Registry[Skill]]("habitat:skills")
