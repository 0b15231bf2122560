"""A Habitat's Stimulus, from STIMULUS.md, AGENT.md and its memory files."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from umwelten.core.skills.skill import Skill
from umwelten.core.stimulus import Stimulus
from umwelten.core.tools import AnyTool
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import one_line
from umwelten.infra.files import read_config_text
from umwelten.infra.front_matter import Document, read_document

log = logging.getLogger(__name__)

MAX_TOOL_STEPS = 50
JOURNAL_LINES = 20
INSTRUCTIONS = (
    "Use your tools to find things out or get things done, rather than guessing.",
    "File paths are relative to your work directory or, with an agentId, to that sub-agent's project.",
    "If a tool fails, say so plainly.",
)

# On two cores, every hundred characters of prompt cost the embedded model about a second.
SMALL_CONTEXT_CHARS = 1500
SMALL_TOOL_COUNT = 6
BUILT_IN_FOR_SMALL = ("current_time", "read_file", "write_file", "list_directory")


def load_stimulus(
    directory: WorkDirectory, tools: Sequence[AnyTool], skills: Sequence[Skill] = (), *, small: bool = False
) -> Stimulus:
    """With `small`, for the embedded model, it goes without the built-in instructions."""
    config = directory.config()
    documents = [read_document(path) for path in directory.persona_files(config)]
    document = documents[0] if documents else Document(Path(), "", {})
    steps = document.number("maxToolSteps")
    if steps is not None and not steps.is_integer():
        raise document.problem("maxToolSteps", f"must be a whole number, not {steps:g}")
    runner_type = (document.text("runnerType") or "base").lower()
    if runner_type not in ("base", "memory"):
        raise document.problem("runnerType", f'must be base or memory, not "{one_line(runner_type, 40)}"')
    instructions = document.lines("instructions")
    notes = read_config_text(path).strip() if (path := directory.root / "AGENT.md").is_file() else ""
    parts = [*(each.body for each in documents), notes, *_memories(directory.memory_files(config))]
    context = "\n\n---\n\n".join(part for part in parts if part)
    if config.agents and not small and any(each.name == "agent_ask" for each in tools):
        listed = [f"- {each.id}" + (f": {each.name}" if each.name else "") for each in config.agents]
        context += "\n\n---\n\n" * bool(context) + "\n".join(["## Sub-agents, by agentId", *listed])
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


def cut_down(stimulus: Stimulus) -> Stimulus:
    """For the embedded model: a short prompt, and few tools with few parameters."""
    if len(stimulus.system_context or "") > SMALL_CONTEXT_CHARS:
        log.warning("The embedded model gets only the first %d characters of the persona.", SMALL_CONTEXT_CHARS)
        stimulus.system_context = str(stimulus.system_context)[:SMALL_CONTEXT_CHARS]
    tools = [
        _without_agent_id(each) if each.name in BUILT_IN_FOR_SMALL else each
        for each in stimulus.tools.values()
        if each.name in BUILT_IN_FOR_SMALL or not each._is_built_in
    ]
    if left_out := ", ".join(tool.name for tool in tools[SMALL_TOOL_COUNT:]):
        log.warning("The embedded model gets only %d tools, and goes without %s.", SMALL_TOOL_COUNT, left_out)
    stimulus.tools = {each.name: each for each in tools[:SMALL_TOOL_COUNT]}
    return stimulus


def _without_agent_id(tool: AnyTool) -> AnyTool:
    properties = tool.parameters["properties"]
    assert isinstance(properties, dict)
    kept = {name: schema for name, schema in properties.items() if name != "agentId"}
    return replace(tool, parameters=tool.parameters | {"properties": kept})


def _memories(files: Sequence[Path]) -> Iterator[str]:
    """Of several, the last is a journal, which only grows."""
    for path in files:
        is_journal = len(files) > 1 and path == files[-1]
        if path.is_file() and (text := read_config_text(path, tail=is_journal).strip()):
            yield "\n".join([f"## {path.name}", *(text.split("\n")[-JOURNAL_LINES:] if is_journal else [text])])
