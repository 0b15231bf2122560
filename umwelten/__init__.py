"""Umwelten: a home for AI agents in which nothing is lost and nothing is done twice.

`__all__` here and in `umwelten.testing` is the public surface. Names load on first use, which keeps
the command line quick to start.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from umwelten.core.errors import TaskCanceled, TaskError, TaskFailed, ToolError
    from umwelten.core.events import (
        AnswerEvent,
        Event,
        ReasoningEvent,
        RetryEvent,
        StatusEvent,
        TextEvent,
        ToolCallEvent,
        ToolResultEvent,
    )
    from umwelten.core.handle import TaskHandle
    from umwelten.core.interaction import Interaction
    from umwelten.core.messages import Message, ToolCall
    from umwelten.core.response import Cost, ModelResponse, ResponseMetadata, TokenUsage
    from umwelten.core.stimulus import Stimulus
    from umwelten.core.task import Task
    from umwelten.core.tool_context import ToolContext
    from umwelten.core.tools import Tool, tool
    from umwelten.habitat.habitat import Habitat
    from umwelten.infra.errors import ConfigError, InputError, ServiceError, UmweltenError

__all__ = [
    "AnswerEvent",
    "ConfigError",
    "Cost",
    "Event",
    "Habitat",
    "InputError",
    "Interaction",
    "Message",
    "ModelResponse",
    "ReasoningEvent",
    "ResponseMetadata",
    "RetryEvent",
    "ServiceError",
    "StatusEvent",
    "Stimulus",
    "Task",
    "TaskCanceled",
    "TaskError",
    "TaskFailed",
    "TaskHandle",
    "TextEvent",
    "TokenUsage",
    "Tool",
    "ToolCall",
    "ToolCallEvent",
    "ToolContext",
    "ToolError",
    "ToolResultEvent",
    "UmweltenError",
    "tool",
]

# Lightest first: a name comes from the first of these that has it.
_MODULES = (
    "infra.errors",
    "core.errors",
    "core.messages",
    "core.response",
    "core.task",
    "core.events",
    "core.tools",
    "core.stimulus",
    "core.interaction",
    "habitat.habitat",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in __all__:
            for module in _MODULES:
                if found := getattr(importlib.import_module(f"{__name__}.{module}"), name, None):
                    globals()[name] = found
                    return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
