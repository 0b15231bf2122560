"""What the store keeps of how a Task is to be run. Stored as JSON: add fields only with defaults."""

from typing import Literal

from pydantic import Field, JsonValue, PositiveInt

from umwelten.core.budget import Budget
from umwelten.core.messages import Frozen, ToolCall

StepKind = Literal["model", "compact", "remember"]
"""The steps that are not tool calls: a reply, a piece of compaction, and the extraction of facts."""

ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class ModelOptions(Frozen):
    temperature: float | None = None
    max_tokens: PositiveInt | None = None
    top_p: float | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    seed: int | None = None
    stop: list[str] | None = None
    reasoning_effort: ReasoningEffort | None = None


class ModelSpec(Frozen):
    name: str
    """`provider:name`."""
    base_url: str | None = None


class OutputSpec(Frozen):
    name: str
    json_schema: dict[str, JsonValue]
    repairs: int


class Limit(Frozen):
    """A budget, named after the Task or Dialogue that it was given to."""

    id: str
    budget: Budget


class Origin(Frozen):
    """The tool call that delegated to a Task, and waits for its answer."""

    step: int
    calls_back: bool
    root_task_id: str
    sessions: tuple[str, ...]
    """Of the Tasks that wait, the outermost first."""


class TaskSpec(Frozen):
    """All that another process needs in order to go on with a Task, except keys and code."""

    purpose: Literal["reply", "compact", "call"] = "reply"
    call: ToolCall | None = None
    """With the purpose `call` no model is asked: the Task makes this one call, whose result is its answer."""
    origin: Origin | None = None
    is_operator: bool = True
    chain: tuple[str, ...] = ()
    """The remote agents through which the request has come, this one last."""
    message_id: str | None = None
    models: tuple[ModelSpec, ...]
    """The model, then its fallbacks. A `call` has only a label here."""
    system: str
    tools: tuple[str, ...]
    asking: tuple[str, ...] = ()
    """The tools that need approval."""
    is_attended: bool = False
    """Its caller has a function that decides approvals."""
    skill_tools: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """The `allowed-tools` of the skills that have them."""
    skill: str | None = None
    """The skill that the user began the Task with."""
    options: ModelOptions
    max_tool_steps: int
    model_attempts: int
    output: OutputSpec | None = None
    compaction: str | None = None
    context_window: int | None = None
    first_message: int = 0
    """Earlier messages of the session are not sent."""
    keeps_whole: bool = False
    """A request that the model finds too long fails, and no message is shortened for it."""
    refuses_calls: bool = False
    """The model is shown the tools, so that its request begins as an earlier one did, and none is ever run."""
    memory_file: str | None = None
    limits: tuple[Limit, ...] = ()
    """Its own budget and those of all that it descends from."""
    agent_name: str | None = None
    agent_id: str | None = None
    agent_description: str | None = None
    traceparent: str | None = None


class Course(Frozen):
    """What a Task has found out or settled on so far."""

    model: int = 0
    """Which of its models is in use."""
    window: int | None = None
    """That model's window, as far as its refusals have shown it."""
    overflows: int = 0
    dropped: tuple[str, ...] = ()
    """Fields of the request that it refused."""
    left_out: tuple[int, ...] = ()
    """The positions of messages that were too large for an earlier budget, and are for this one."""
    compact_until: int = 0
    repairs: int = 0
    skills: tuple[str, ...] = ()
    """The loaded skills whose `allowed-tools` apply."""
    superseded: bool = False
    """The user went on to another message instead of approving, so no more tools are called."""
    answered: str | None = None
    """The finish reason of an answer that stands, whatever becomes of the steps after it."""
    learned: tuple[str, ...] = ()
    """Facts that came from messages which the model is still sent, and so need not be recalled."""


class Webhook(Frozen):
    """Where a Task's changes of state are posted."""

    name: str
    url: str
    token: str = Field("", repr=False)
    scheme: str = ""
    credentials: str = Field("", repr=False)
    version: Literal["0.3", "1.0"] = "1.0"
    origin: str = ""
    """How its receiver reaches the server, for the links in a Task."""
