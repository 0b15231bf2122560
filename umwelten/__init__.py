"""Umwelten: a home for AI agents in which nothing is lost and nothing is done twice.

`__all__` here and in `evaluation`, `habitat`, `substrate` and `testing` is the public surface. Names load
on first use, which keeps the command line quick to start.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from umwelten.api.gaia.gaia import Gaia
    from umwelten.core.attachments import attachment
    from umwelten.core.blocking import run_sync
    from umwelten.core.budget import Budget
    from umwelten.core.compaction import Segment, Summarise, compaction_strategy
    from umwelten.core.delegate import Delegate
    from umwelten.core.dialogue.dialogue import Dialogue, Moderator, Participant
    from umwelten.core.dialogue.spec import DialogueEntry, DialogueResult
    from umwelten.core.errors import (
        ApprovalRequired,
        AttachmentError,
        AttachmentRefused,
        BudgetExceeded,
        ContextOverflow,
        InvalidObject,
        TaskCanceled,
        TaskError,
        TaskFailed,
        ToolError,
    )
    from umwelten.core.events import (
        AnswerEvent,
        ApprovalEvent,
        ArtifactEvent,
        CompactionEvent,
        Event,
        ProgressEvent,
        ReasoningEvent,
        RetryEvent,
        StatusEvent,
        TextEvent,
        ToolCallEvent,
        ToolResultEvent,
    )
    from umwelten.core.handle import TaskHandle
    from umwelten.core.interaction import Interaction
    from umwelten.core.messages import Attachment, Message, ToolCall
    from umwelten.core.models.failures import ProviderError
    from umwelten.core.models.prices import Price
    from umwelten.core.models.resolve import model_runner
    from umwelten.core.models.runner import ModelDetails, ModelRequest, ModelRunner
    from umwelten.core.response import (
        Cost,
        ModelResponse,
        ObjectResponse,
        ReasoningDetail,
        ResponseMetadata,
        TokenUsage,
    )
    from umwelten.core.response_stream import ResponseStream
    from umwelten.core.skills.skill import Skill
    from umwelten.core.stimulus import Stimulus
    from umwelten.core.task import Approval, Task
    from umwelten.core.tool_context import ToolContext
    from umwelten.core.tools import Park, Tool, tool
    from umwelten.evaluation import Case, EvalSuite
    from umwelten.habitat.agents.habitat_agent import HabitatAgent, build_agent_stimulus
    from umwelten.habitat.bridge import Caller, ChannelBridge
    from umwelten.habitat.config import AgentEntry
    from umwelten.habitat.habitat import Habitat
    from umwelten.habitat.registry import HABITAT_RUNTIMES, HABITAT_SKILLS, HABITAT_TOOLS
    from umwelten.habitat.runtimes.runtime import Runtime, RuntimeRequest
    from umwelten.habitat.tools.web import web_tools
    from umwelten.infra.errors import ConfigError, InputError, ServiceError, UmweltenError
    from umwelten.knowledge.digest import Digest
    from umwelten.knowledge.digest_runs import DigestProgress, DigestRun
    from umwelten.knowledge.explorations import Exploration
    from umwelten.knowledge.gates import GateVerdict, PromotionRefused
    from umwelten.knowledge.knowledge import DigestPlan, Knowledge
    from umwelten.knowledge.probes import Annotation, Baseline, ProbeResult, fan_out
    from umwelten.knowledge.promotion import Promotion
    from umwelten.knowledge.proposals import Proposal
    from umwelten.knowledge.reflection import Citation, Reflection
    from umwelten.knowledge.undoing import Promoted
    from umwelten.sessions.export import export_session
    from umwelten.sessions.history import History, Hit
    from umwelten.sessions.reading import Transcript
    from umwelten.sessions.records import SourceCall, SourceMessage, SourceSession
    from umwelten.sessions.source import SessionFile, SessionSource

__all__ = [
    "HABITAT_RUNTIMES",
    "HABITAT_SKILLS",
    "HABITAT_TOOLS",
    "AgentEntry",
    "Annotation",
    "AnswerEvent",
    "Approval",
    "ApprovalEvent",
    "ApprovalRequired",
    "ArtifactEvent",
    "Attachment",
    "AttachmentError",
    "AttachmentRefused",
    "Baseline",
    "Budget",
    "BudgetExceeded",
    "Caller",
    "Case",
    "ChannelBridge",
    "Citation",
    "CompactionEvent",
    "ConfigError",
    "ContextOverflow",
    "Cost",
    "Delegate",
    "Dialogue",
    "DialogueEntry",
    "DialogueResult",
    "Digest",
    "DigestPlan",
    "DigestProgress",
    "DigestRun",
    "EvalSuite",
    "Event",
    "Exploration",
    "Gaia",
    "GateVerdict",
    "Habitat",
    "HabitatAgent",
    "History",
    "Hit",
    "InputError",
    "Interaction",
    "InvalidObject",
    "Knowledge",
    "Message",
    "ModelDetails",
    "ModelRequest",
    "ModelResponse",
    "ModelRunner",
    "Moderator",
    "ObjectResponse",
    "Park",
    "Participant",
    "Price",
    "ProbeResult",
    "ProgressEvent",
    "Promoted",
    "Promotion",
    "PromotionRefused",
    "Proposal",
    "ProviderError",
    "ReasoningDetail",
    "ReasoningEvent",
    "Reflection",
    "ResponseMetadata",
    "ResponseStream",
    "RetryEvent",
    "Runtime",
    "RuntimeRequest",
    "Segment",
    "ServiceError",
    "SessionFile",
    "SessionSource",
    "Skill",
    "SourceCall",
    "SourceMessage",
    "SourceSession",
    "StatusEvent",
    "Stimulus",
    "Summarise",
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
    "Transcript",
    "UmweltenError",
    "attachment",
    "build_agent_stimulus",
    "compaction_strategy",
    "export_session",
    "fan_out",
    "model_runner",
    "run_sync",
    "tool",
    "web_tools",
]

# Lightest first: a name comes from the first of these that has it.
_MODULES = (
    "infra.errors",
    "core.errors",
    "core.budget",
    "core.blocking",
    "core.messages",
    "core.response",
    "core.task",
    "core.events",
    "core.attachments",
    "core.compaction",
    "core.tools",
    "core.stimulus",
    "core.models.failures",
    "core.models.prices",
    "core.models.runner",
    "core.models.resolve",
    "core.delegate",
    "core.dialogue.spec",
    "core.interaction",
    "core.dialogue.dialogue",
    "sessions.records",
    "sessions.source",
    "sessions.reading",
    "sessions.history",
    "sessions.export",
    "knowledge.explorations",
    "knowledge.digest",
    "knowledge.reflection",
    "knowledge.promotion",
    "knowledge.proposals",
    "knowledge.probes",
    "knowledge.knowledge",
    "habitat.runtimes.runtime",
    "habitat.registry",
    "habitat.tools.web",
    "habitat.agents.habitat_agent",
    "habitat.bridge",
    "evaluation",
    "api.gaia.gaia",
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
