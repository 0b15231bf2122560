"""Typed functions as tools, and what a model is told when one goes wrong."""

import asyncio
import datetime
import functools
import socket
import sys
import threading
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from umwelten import InputError, Interaction, Stimulus, ToolContext, ToolError, tool
from umwelten.testing import Call, ScriptedModel


class Address(BaseModel):
    city: str


async def result_of(function, arguments=None, name=None):
    stimulus = Stimulus(tools=[function])
    model = ScriptedModel([Call(name or next(iter(stimulus.tools)), arguments or {}), lambda r: r.results[0]])
    return (await Interaction(model, stimulus).chat("Go.")).content


def test_the_schema_comes_from_the_signature_and_the_docstring():
    @tool
    def book(city: str, context: ToolContext, nights: Annotated[int, Field(ge=1)] = 1, room: Literal["a", "b"] = "a"):
        """Book a room.

        Args:
            city: Where to stay.
        """

    assert (book.name, book.description, book.effect) == ("book", "Book a room.", "once")
    assert book.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["city"],
        "properties": {
            "city": {"type": "string", "description": "Where to stay."},
            "nights": {"type": "integer", "minimum": 1, "default": 1},
            "room": {"type": "string", "enum": ["a", "b"], "default": "a"},
        },
    }


def test_a_tool_can_still_be_called_as_a_function():
    assert tool(effect="read", name="double")(lambda number: number * 2)(4) == 8


def test_options_take_the_same_forms_when_they_are_assigned():
    stimulus = Stimulus()

    stimulus.tools, stimulus.instructions = [plain], "Be brief."

    assert (list(stimulus.tools), stimulus.instructions) == (["plain"], ["Be brief."])


def takes_a_socket(connection: socket.socket): ...
def takes_anything(*values: int): ...
def plain(): ...


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: tool(takes_a_socket), "takes_a_socket: its parameter types cannot be described as JSON"),
        (lambda: tool(takes_anything), "name each parameter"),
        (lambda: tool(plain, effect="safe"), "effect must be read, idempotent or once"),
        (lambda: tool(lambda: 1), "A tool name is"),
        (lambda: tool(plain, timeout="5"), "timeout must be a number"),
        (lambda: Stimulus(tools=plain), "tools must be a list"),
        (lambda: tool("read"), "must be a function"),
        (lambda: Stimulus(tools=[plain, plain]), "already a tool named plain"),
        (lambda: Stimulus(temprature=1), "did you mean temperature"),
        (lambda: Stimulus(temperature="warm"), "temperature: Input should be a valid number"),
    ],
)
def test_a_bad_definition_is_refused_with_the_cause(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


async def test_arguments_arrive_as_their_declared_types_whatever_their_names(engine):
    def describe(first: int, /, day: datetime.date, json: Address, model_config: int = Field(3, gt=0)) -> dict:
        return {"first": first, "next": day + datetime.timedelta(days=1), "city": json.city, "n": model_config}

    result = await result_of(describe, {"first": "1", "day": "2030-01-31", "json": {"city": "Köln"}})

    assert result == '{"first":1,"next":"2030-02-01","city":"Köln","n":3}'


async def test_methods_partials_and_renamed_functions_are_tools(engine):
    class Account:
        balance = 7

        @tool(effect="read")
        def show(self, unit: str) -> str:
            return f"{self.balance} {unit}"

    def send(token: str, to: str) -> str:
        return f"{token} to {to}"

    with_token = functools.partial(send, token="secret")
    assert await result_of(Account().show, {"unit": "euros"}) == "7 euros"
    assert await result_of(with_token, {"to": "Ada"}) == "secret to Ada"
    assert list(tool(with_token).parameters["properties"]) == ["to"]
    assert list(Stimulus(tools={"post": send}).tools) == ["post"]


@pytest.mark.parametrize(
    ("error", "told"),
    [(ValueError("bad"), "ValueError: bad"), (ToolError("Try Paris."), "Try Paris."), (SystemExit(2), "SystemExit: 2")],
)
@pytest.mark.parametrize("is_async", [False, True])
async def test_an_exception_goes_back_to_the_model(engine, error, told, is_async):
    def fail():
        raise error

    async def fail_later():
        raise error

    assert await result_of(fail_later if is_async else fail) == f"Error: {told}"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"a": "x"}, "a: Input should be a valid integer"), ({"a": 1, "b": 2}, "b: Extra inputs"), ("[1]", "an object")],
)
async def test_bad_arguments_go_back_to_the_model_and_the_tool_does_not_run(engine, arguments, cause):
    ran = []

    def count(a: int):
        ran.append(a)

    assert cause in await result_of(count, arguments)
    assert ran == []


async def test_a_call_to_a_tool_that_does_not_exist_lists_those_that_do(engine):
    assert await result_of(plain, name="fancy") == 'Error: There is no tool named "fancy". The tools are: plain.'


async def test_an_async_tool_runs_on_the_callers_loop_and_a_sync_one_off_it(engine):
    loop = asyncio.get_running_loop()

    async def where() -> bool:
        return asyncio.get_running_loop() is loop

    def which() -> bool:
        return threading.current_thread() is threading.main_thread()

    assert (await result_of(where), await result_of(which)) == ("true", "false")


async def test_a_tool_that_takes_too_long_is_stopped(engine):
    @tool(timeout=0.1)
    async def hang():
        await asyncio.sleep(60)

    assert "took more than 0.1 s" in await result_of(hang)


async def test_a_program_that_a_tool_runs_gets_no_secrets(engine, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")

    def environment(context: ToolContext) -> str:
        return context.run([sys.executable, "-c", "import os, sys; print(sys.argv[1], *os.environ)", "a; $b"]).stdout

    printed = await result_of(environment)

    assert printed.startswith("a; $b")
    assert "PATH" in printed
    assert "OPENAI_API_KEY" not in printed


def test_separate_event_loops_share_one_conversation(engine):
    chat = Interaction(ScriptedModel(lambda request: str(len(request.messages))))

    assert [asyncio.run(chat.chat("Hi.")).content for _ in range(3)] == ["1", "3", "5"]
