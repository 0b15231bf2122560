"""LangGraph with a SQLite checkpoint written before each step goes on. It has no server and no worker to replace."""

import contextlib
import uuid
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from benchmarks.turn_rules import MODEL, PROMPT, Prepare, Turn, add


@contextlib.asynccontextmanager
async def contestant() -> AsyncIterator[Prepare]:
    model = ChatOpenAI(model=MODEL, max_retries=0).bind_tools([add])

    async def call_model(state: MessagesState) -> dict[str, Any]:
        return {"messages": [await model.ainvoke(state["messages"])]}

    builder = StateGraph(MessagesState).add_node("model", call_model).add_node("tools", ToolNode([add]))
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    async with AsyncSqliteSaver.from_conn_string(str(Path.home() / "langgraph.db")) as saver:
        graph = builder.compile(checkpointer=saver)

        async def prepare(earlier: list[tuple[str, str]]) -> Turn:
            thread = {"configurable": {"thread_id": uuid.uuid4().hex}}
            if earlier:
                await graph.aupdate_state(thread, {"messages": earlier}, as_node="model")

            async def turn() -> str:
                state = await graph.ainvoke({"messages": [("user", PROMPT)]}, thread, durability="sync")
                return str(state["messages"][-1].content)

            return turn

        yield prepare
