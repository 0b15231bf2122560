"""STIMULUS.md: the header and the text from which a Habitat's Stimulus is made."""

import logging
from collections.abc import Sequence
from pathlib import Path

from umwelten.core.skills.skill import Skill
from umwelten.core.stimulus import Stimulus
from umwelten.core.tools import AnyTool
from umwelten.infra.errors import one_line
from umwelten.infra.front_matter import Document, read_document

log = logging.getLogger(__name__)

MAX_TOOL_STEPS = 50
INSTRUCTIONS = (
    "Use your tools to find things out or get things done, rather than guessing.",
    "File paths are relative to your work directory.",
    "If a tool fails, say so plainly.",
)

# On two cores, every hundred characters of prompt cost the embedded model about a second.
SMALL_CONTEXT_CHARS = 1500
SMALL_TOOL_COUNT = 6


def load_stimulus(
    path: Path | None, tools: Sequence[AnyTool], skills: Sequence[Skill] = (), *, small: bool = False
) -> Stimulus:
    """With `small`, the prompt is cut and the tools are few, for the embedded model."""
    document = read_document(path) if path else Document(Path(), "", {})
    steps = document.number("maxToolSteps")
    if steps is not None and not steps.is_integer():
        raise document.problem("maxToolSteps", f"must be a whole number, not {steps:g}")
    runner_type = (document.text("runnerType") or "base").lower()
    if runner_type not in ("base", "memory"):
        raise document.problem("runnerType", f'must be base or memory, not "{one_line(runner_type, 40)}"')
    instructions = document.lines("instructions")
    context = document.body
    if small and len(context) > SMALL_CONTEXT_CHARS:
        log.warning("The embedded model gets only the first %d characters of %s.", SMALL_CONTEXT_CHARS, path)
        context = context[:SMALL_CONTEXT_CHARS]
    if small and len(tools) > SMALL_TOOL_COUNT:
        left_out = ", ".join(tool.name for tool in tools[SMALL_TOOL_COUNT:])
        log.warning("The embedded model gets only %d tools, and goes without %s.", SMALL_TOOL_COUNT, left_out)
        tools = tools[:SMALL_TOOL_COUNT]
    return Stimulus(
        role=document.text("role") or "assistant",
        objective=document.text("objective"),
        instructions=instructions if instructions is not None else () if small else INSTRUCTIONS,
        system_context=context or None,
        max_tool_steps=MAX_TOOL_STEPS if steps is None else int(steps),
        tools=tools,
        skills=skills,
        runner_type="memory" if runner_type == "memory" else "base",
    )
