"""Probes: a model has a Capability only if it is seen to work."""

import asyncio
import contextlib
import json
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any

from umwelten.infra.errors import one_line
from umwelten.infra.json_types import Json
from umwelten.supplier.runtimes import CHAT, EMBEDDINGS, Backend, RuntimeFailure, Served

PROBE_SECONDS = 180
# Enough for a model that thinks first.
PROBE_TOKENS = 1024
WORD = "lantern"
_EASY_QUESTIONS = {f"Repeat this word, and say nothing else: {WORD}": WORD, "What is the capital of Italy?": "rome"}
_TOOL = {
    "name": "get_tide",
    "description": "Get the height of the tide at a harbour.",
    "parameters": {"type": "object", "properties": {"harbour": {"type": "string"}}, "required": ["harbour"]},
}
_SCHEMA = {
    "type": "object",
    "properties": {"zq_colour": {"enum": ["red", "green"], "type": "string"}, "zq_ripe": {"type": "boolean"}},
    "required": ["zq_colour", "zq_ripe"],
    "additionalProperties": False,
}


class Lacks(Exception):
    """The model was asked, and did not do it."""


def question(served: Served, text: str, **more: Any) -> Json:
    asked = {"model": served.model, "messages": [{"role": "user", "content": text}]}
    return asked | {"temperature": 0, "max_tokens": PROBE_TOKENS} | more


async def chunks_of(backend: Backend, served: Served, body: Json) -> AsyncGenerator[Json, None]:
    rest = b""
    async with contextlib.aclosing(backend.forward(served, CHAT, body | {"stream": True})) as reply:
        if (status := await anext(reply)) != 200:
            raise Lacks(f"HTTP {status!r}")
        async for data in reply:
            *lines, rest = (rest + bytes(data)).replace(b"\r", b"\n").split(b"\n")
            for line in (line for line in lines if line.startswith(b"data:") and b"{" in line):
                yield json.loads(line[5:])


def text_of(chunk: Json) -> str:
    delta = (chunk.get("choices") or [{}])[0].get("delta") or {}
    return str(delta.get("content") or delta.get("reasoning_content") or delta.get("reasoning") or "")


async def probe(backend: Backend, served: Served) -> tuple[list[str], dict[str, str]]:
    """Its Capabilities, and why it lacks the others. One that cannot chat is asked only for embeddings."""
    found, failures = [], dict[str, str]()
    for name, attempt in _PROBES.items():
        # Asking a chat model for embeddings makes some runtimes load it a second time.
        if name == "chat" or ("chat" in found) != (name == "embeddings"):
            try:
                async with asyncio.timeout(PROBE_SECONDS):
                    await attempt(backend, served)
                found.append(name)
            except (Lacks, RuntimeFailure, TimeoutError) as error:
                failures[name] = one_line(error, 200) or f"no answer within {PROBE_SECONDS} s"
            except (ValueError, LookupError, TypeError, AttributeError):
                failures[name] = "its answer is not in the OpenAI format"
    return found, failures


async def _whole(backend: Backend, served: Served, path: str, body: Json) -> Any:
    status, *parts = [each async for each in backend.forward(served, path, body)]
    text = b"".join(map(bytes, parts)).decode(errors="replace")
    if status != 200:
        raise Lacks(f"HTTP {status!r}: {text}")
    return json.loads(text)


async def _reply(backend: Backend, served: Served, text: str, **more: Any) -> Any:
    return (await _whole(backend, served, CHAT, question(served, text, **more)))["choices"][0]["message"]


async def _chat(backend: Backend, served: Served) -> None:
    """One right answer is enough: the smallest models chat, but do not follow every instruction."""
    for text, expected in _EASY_QUESTIONS.items():
        said = (await _reply(backend, served, text))["content"] or ""
        if expected in said.lower():
            return
    raise Lacks(f'to "{text}" it said "{one_line(said, 60)}"')


async def _streaming(backend: Backend, served: Served) -> None:
    pieces = 0
    async with contextlib.aclosing(
        chunks_of(backend, served, question(served, "Name the days of the week."))
    ) as chunks:
        async for chunk in chunks:
            if (pieces := pieces + bool(text_of(chunk))) > 1:
                return
    raise Lacks("its answer came in one piece")


async def _tool_calling(backend: Backend, served: Served) -> None:
    tools = [{"type": "function", "function": _TOOL}]
    calls = (await _reply(backend, served, "How high is the tide at Bergen? Use your tool.", tools=tools)).get(
        "tool_calls"
    )
    called = calls[0]["function"] if calls else {}
    if called.get("name") != _TOOL["name"] or "bergen" not in str(json.loads(called["arguments"])["harbour"]).lower():
        raise Lacks("it did not call the tool")


async def _structured_output(backend: Backend, served: Served) -> None:
    """The prompt does not name the fields, so only a runtime that applies the schema can pass."""
    shape = {"type": "json_schema", "json_schema": {"name": "apple", "schema": _SCHEMA, "strict": True}}
    said = (await _reply(backend, served, "Describe an apple in JSON.", response_format=shape))["content"]
    with contextlib.suppress(ValueError, LookupError, TypeError):
        if (
            len(found := json.loads(said)) == 2
            and found["zq_colour"] in ("red", "green")
            and type(found["zq_ripe"]) is bool
        ):
            return
    raise Lacks("its JSON did not fit the schema")


async def _reasoning(backend: Backend, served: Served) -> None:
    said = await _reply(backend, served, "Is 91 a prime number? Answer in one word.", reasoning_effort="low")
    if not (said.get("reasoning_content") or said.get("reasoning")):
        raise Lacks("it showed no reasoning")


async def _embeddings(backend: Backend, served: Served) -> None:
    found = await _whole(backend, served, EMBEDDINGS, {"model": served.model, "input": [WORD, "harbour"]})
    first, second = (each["embedding"] for each in found["data"])
    if not (first and len(first) == len(second) and first != second):
        raise Lacks("two words did not get two vectors")


_PROBES: dict[str, Callable[[Backend, Served], Awaitable[None]]] = {
    "chat": _chat,
    "streaming": _streaming,
    "tool-calling": _tool_calling,
    "structured-output": _structured_output,
    "reasoning": _reasoning,
    "embeddings": _embeddings,
}
