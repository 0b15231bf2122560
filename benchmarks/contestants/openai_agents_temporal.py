"""OpenAI Agents on Temporal. The conversation is the workflow's input, and the tool is an activity."""

from contextlib import AbstractAsyncContextManager
from datetime import timedelta
from typing import Any

from agents import Agent, OpenAIProvider, RunConfig, Runner
from openai import AsyncOpenAI
from temporalio import activity, workflow
from temporalio.openai_agents import ModelActivityParameters, OpenAIAgentsPlugin
from temporalio.openai_agents.workflow import activity_as_tool

from benchmarks.contestants.on_temporal import running
from benchmarks.turn_rules import MODEL, PROMPT, Prepare, add

TIMEOUT = timedelta(seconds=60)
add_activity = activity.defn(add)
agent = Agent(name="standard", model=MODEL, tools=[activity_as_tool(add_activity, start_to_close_timeout=TIMEOUT)])


@workflow.defn
class AgentsTurn:
    @workflow.run
    async def run(self, earlier: list[Any]) -> str:
        messages = [*earlier, *as_messages([("user", PROMPT)])]
        return str((await Runner.run(agent, messages, run_config=RunConfig(tracing_disabled=True))).final_output)


def as_messages(earlier: list[tuple[str, str]]) -> list[dict[str, Any]]:
    # The plugin's converter fails on a user message whose content is a bare string.
    return [
        {"role": role, "content": [{"type": "input_text", "text": text}] if role == "user" else text}
        for role, text in earlier
    ]


def contestant() -> AbstractAsyncContextManager[Prepare]:
    plugin = OpenAIAgentsPlugin(
        model_params=ModelActivityParameters(start_to_close_timeout=TIMEOUT),
        model_provider=OpenAIProvider(openai_client=AsyncOpenAI(max_retries=0), use_responses=False),
        add_temporal_spans=False,
    )
    return running(plugin, AgentsTurn, [add_activity], as_messages)
