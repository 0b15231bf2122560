"""Conversations from Python, on both stores."""

import asyncio
import threading
from unittest.mock import AsyncMock

import pytest

from tests.support.waiting import eventually
from umwelten import InputError, Interaction, Stimulus, TaskCanceled, TaskFailed, ToolContext, tool
from umwelten.core.response_stream import as_text
from umwelten.core.store import turns
from umwelten.testing import Call, Reply, ScriptedModel
from umwelten.workers.reconciler import Reconciler

pytestmark = pytest.mark.usefixtures("engine", "either_store")


@tool(effect="read")
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def roles_and_texts(request):
    return [(message["role"], message["content"]) for message in request.messages]


async def test_a_turn_calls_a_tool_and_answers_with_its_usage():
    first = Reply(calls=[Call("add", {"a": 2, "b": 3})], reasoning="Add them.", usage=(20, 7))
    model = ScriptedModel([first, lambda request: Reply(f"It is {request.results[0]}.", usage=(30, 4))])
    chat = Interaction(model, Stimulus(role="tutor", tools=[add], temperature=0.2))

    reply = await chat.chat("2 + 3?")

    usage = reply.metadata.token_usage
    assert (reply.content, reply.reasoning) == ("It is 5.", "Add them.")
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total, usage.estimated) == (50, 11, 61, False)
    assert reply.metadata.cost is None
    assert (reply.metadata.provider, reply.metadata.model, reply.metadata.session_id) == ("scripted", "model", chat.id)
    assert "tutor" in model.requests[0].system
    assert model.requests[0].body["temperature"] == 0.2
    assert [message.role for message in await chat.history()] == ["user", "assistant", "tool", "assistant"]


async def test_the_same_id_continues_a_conversation_and_each_request_extends_the_last(request):
    model = ScriptedModel([Call("add", {"a": 1, "b": 1}), "Two.", "Still two.", "Who?"])
    stimulus, name = Stimulus(tools=[add]), request.node.name

    await Interaction(model, stimulus, id=name).chat("1 + 1?")
    await Interaction(model, stimulus, id=name).chat("Again?")
    await Interaction(model, stimulus).chat("And me?")

    first, second, third, stranger = (each.messages for each in model.requests)
    assert (second[: len(first)], third[: len(second)]) == (first, second)
    assert [each["content"] for each in third[-2:]] == ["Two.", "Again?"]
    assert len(stranger) == 1


async def test_a_stream_gives_each_event_in_order_and_text_before_the_reply_is_whole():
    script = [
        Reply("Let me add.", [Call("add", {"a": 1, "b": 2})], "Hm."),
        Reply("It is three.", seconds_per_chunk=0.2),
    ]
    chat = Interaction(ScriptedModel(script), Stimulus(tools=[add]))
    events, stored_at_first_word = [], None

    async for event in chat.stream("1 + 2?"):
        events.append(event)
        if event.kind == "text" and event.step == 3 and stored_at_first_word is None:
            stored_at_first_word = len(await chat.history())

    kinds = [event.kind for index, event in enumerate(events) if not index or event.kind != events[index - 1].kind]
    assert kinds == ["status", "reasoning", "text", "tool_call", "tool_result", "text", "status", "answer"]
    assert "".join(event.text for event in events if event.kind == "text") == "Let me add.It is three."
    assert events[-1].response.content == "It is three."
    assert stored_at_first_word == 3


async def test_a_follower_that_comes_in_the_middle_keeps_up_with_the_text():
    words = [f"w{number}" for number in range(3000)]
    task = await Interaction(ScriptedModel([Reply(" ".join(words), seconds_per_chunk=0.005)])).send("Go.")

    async def hear(count):
        text = ""
        async for event in task.events():
            if len((text := text + getattr(event, "text", "")).split()) > count:
                break
        return text.split()[:-1]

    heard = []
    for _ in range(5):
        heard = await hear(len(heard) + 30)

    assert (heard, (await task.describe()).state) == (words[: len(heard)], "working")
    await task.cancel()


async def test_a_follower_that_comes_late_or_resumes_from_a_cursor_misses_nothing():
    words = " ".join(map(str, range(40)))
    task = await Interaction(ScriptedModel([Reply(words, seconds_per_chunk=0.01)])).send("Count.")
    text = ""
    async for event in task.events():
        if event.kind == "text":
            text += event.text
            if len(text) > 40:
                break

    async for later in task.events(after=event.cursor):
        if later.kind == "text":
            text = text[: later.offset] + later.text

    assert text == words
    assert "".join([event.text async for event in task.events() if event.kind == "text"]) == words


async def test_the_calls_of_one_reply_run_at_the_same_time_and_come_back_in_order():
    everybody = threading.Barrier(5, timeout=30)

    def meet(name: str) -> str:
        everybody.wait()
        return name

    model = ScriptedModel([[Call("meet", {"name": name}) for name in "abcde"], lambda r: "".join(r.results)])

    assert (await Interaction(model, Stimulus(tools=[meet])).chat("Go.")).content == "abcde"


async def test_any_text_is_stored_as_it_is(request):
    odd = "nul \0 quote ' \" percent %s emoji 🦊 separator \u2028 end"
    chat = Interaction(ScriptedModel(lambda request: request.prompt), id=f"'; -- ü/{request.node.name}")

    assert (await chat.chat(odd)).content == odd
    assert (await chat.chat("half \ud83e pair")).content == "half \ufffd pair"


async def test_a_failed_turn_keeps_its_message_and_the_next_one_works():
    model = ScriptedModel([Reply("no such model", status=404), "Fine."])
    chat = Interaction(model)

    with pytest.raises(TaskFailed, match="scripted:model answered HTTP 404: no such model"):
        await chat.chat("First.")

    assert (await chat.chat("Second.")).content == "Fine."
    assert roles_and_texts(model.requests[1]) == [("user", "First."), ("user", "Second.")]


async def test_canceling_the_call_cancels_the_turn_and_keeps_what_was_said_so_far():
    model = ScriptedModel([Reply("word " * 1000, seconds_per_chunk=0.05), "Next."])
    chat, heard = Interaction(model), asyncio.Event()

    async def listen():
        async for event in chat.stream("Talk."):
            if event.kind == "text":
                heard.set()

    listening = asyncio.create_task(listen())
    await heard.wait()
    listening.cancel()

    assert (await chat.chat("Stop.")).content == "Next."
    assert listening.cancelled()
    _, (role, said), _ = roles_and_texts(model.requests[1])
    assert role == "assistant"
    assert 1 <= said.count("word") < 1000


async def test_a_canceled_turn_leaves_a_result_for_every_call():
    started, release = [], threading.Event()

    async def polite() -> str:
        started.append("polite")
        await asyncio.sleep(60)

    def deaf() -> str:
        started.append("deaf")
        release.wait(60)

    def finishes(context: ToolContext) -> str:
        started.append("finishes")
        context.canceled.wait(60)
        return "done anyway"

    def program(context: ToolContext) -> int:
        process = context.popen(["sleep", "60"])
        started.append("program")
        return process.wait()

    tools = [polite, deaf, finishes, program]
    model = ScriptedModel([[Call(each.__name__) for each in tools], "Next."])
    chat = Interaction(model, Stimulus(tools=tools))
    task = await chat.send("Go.")
    await eventually(lambda: len(started) == 4)

    await task.cancel()
    with pytest.raises(TaskCanceled):
        await task.result()
    await chat.chat("Again.")
    release.set()

    results = [text for role, text in roles_and_texts(model.requests[1]) if role == "tool"]
    assert "was stopped because its turn was canceled" in results[0]
    assert "its outcome is unknown" in results[1]
    assert results[2] == "done anyway"
    assert "It returned: -9" in results[3]


async def test_a_task_that_is_canceled_while_it_waits_never_joins_the_history():
    release = threading.Event()
    chat = Interaction(ScriptedModel(lambda request: release.wait(60) and f"re {request.prompt}"))
    tasks = [await chat.send(message) for message in ("one", "two", "three")]

    await tasks[1].cancel()
    await tasks[1].wait()
    release.set()
    await tasks[2].result()

    assert [message.content for message in await chat.history()] == ["one", "re one", "three", "re three"]
    described = await tasks[1].describe()
    assert (described.state, described.prompt) == ("canceled", "two")


async def test_steering_joins_the_running_turn_before_its_next_model_call():
    release = threading.Event()
    model = ScriptedModel([lambda _: release.wait(60) and "In English.", lambda request: f"re {request.prompt}"])
    task = await Interaction(model).send("Greet me.")
    await eventually(lambda: model.requests)

    assert await task.steer("In French!")
    release.set()

    assert (await task.result()).content == "re In French!"
    assert not await task.steer("Too late.")


async def test_the_text_of_a_steered_turn_goes_on_in_a_new_paragraph():
    release = threading.Event()
    model = ScriptedModel([lambda _: release.wait(60) and "Hello.", "Salut."])
    task = await Interaction(model).send("Greet me.")
    await eventually(lambda: model.requests)

    await task.steer("In French!")
    release.set()

    assert "".join([text async for text in as_text(task.events())]) == "Hello.\n\nSalut."


async def test_a_message_whose_sender_is_canceled_as_it_is_stored_is_still_answered(monkeypatch):
    model, loop, store = ScriptedModel(["Hello."]), asyncio.get_running_loop(), turns.submit
    monkeypatch.setattr(turns, "submit", lambda *given: loop.call_soon_threadsafe(sending.cancel) and store(*given))
    monkeypatch.setattr(Reconciler, "due", AsyncMock(return_value=[]))  # as before a store's first turn

    sending = asyncio.ensure_future(Interaction(model).send("Greet me."))

    await eventually(lambda: model.requests)
    assert sending.cancelled()


async def test_a_turn_that_has_used_its_tool_steps_ends_with_that_reason():
    model = ScriptedModel(lambda request: Reply("So far so good.", [Call("add", {"a": 1, "b": 1})]))
    chat = Interaction(model, Stimulus(tools=[add], max_tool_steps=2))

    reply = await chat.chat("Go.")

    assert (reply.content, reply.metadata.finish_reason) == ("So far so good.", "max_tool_steps")
    assert [request.body.get("tool_choice") for request in model.requests] == [None, None, "none"]
    assert (await chat.history())[-1].tool_calls == ()


async def test_a_tool_that_would_wait_for_its_own_session_gets_an_error_instead():
    async def ask_inner() -> str:
        return (await inner.chat("Ask the outer one.")).content

    async def ask_outer() -> str:
        return (await outer.chat("This could never be answered.")).content

    outer = Interaction(ScriptedModel([Call("ask_inner"), lambda r: r.results[0]]), Stimulus(tools=[ask_inner]))
    inner = Interaction(ScriptedModel([Call("ask_outer"), lambda r: r.results[0]]), Stimulus(tools=[ask_outer]))

    assert "is waiting for this very call" in (await outer.chat("Go.")).content


async def test_canceling_a_task_cancels_the_tasks_that_its_tools_started():
    children = []

    async def delegate() -> str:
        child = Interaction(ScriptedModel([Reply("word " * 1000, seconds_per_chunk=0.05)]))
        children.append(await child.send("Talk."))
        await asyncio.sleep(60)

    parent = await Interaction(ScriptedModel([Call("delegate")]), Stimulus(tools=[delegate])).send("Go.")
    await eventually(lambda: children)

    await parent.cancel()

    with pytest.raises(TaskCanceled):
        await children[0].result()
    assert (await children[0].describe()).parent_task_id == parent.id


@pytest.mark.parametrize(
    ("message", "cause"), [("  ", "empty"), (None, "must be a str"), ("x" * 32_000_001, "limit")], ids=range(3)
)
async def test_a_message_that_cannot_be_sent_is_refused_with_the_cause(message, cause):
    with pytest.raises(InputError, match=cause):
        await Interaction(ScriptedModel([])).chat(message)
