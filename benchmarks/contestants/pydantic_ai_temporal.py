"""Pydantic AI on Temporal. The conversation is the workflow's input."""

from contextlib import AbstractAsyncContextManager

from pydantic_ai import Agent
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, PydanticAIWorkflow, TemporalDurability
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, TextPart, UserPromptPart
from pydantic_ai.models.openai import OpenAIChatModel
from temporalio import workflow

from benchmarks.contestants.on_temporal import running
from benchmarks.turn_rules import MODEL, PROMPT, Prepare, add

agent = Agent(OpenAIChatModel(MODEL), name="standard", tools=[add], capabilities=[TemporalDurability()])


@workflow.defn
class PydanticTurn(PydanticAIWorkflow):
    __pydantic_ai_agents__ = (agent,)

    @workflow.run
    async def run(self, earlier: list[ModelMessage]) -> str:
        return (await agent.run(PROMPT, message_history=earlier)).output


def as_messages(earlier: list[tuple[str, str]]) -> list[ModelMessage]:
    return [
        ModelRequest([UserPromptPart(text)]) if role == "user" else ModelResponse([TextPart(text)])
        for role, text in earlier
    ]


def contestant() -> AbstractAsyncContextManager[Prepare]:
    return running(PydanticAIPlugin(), PydanticTurn, [], as_messages)
