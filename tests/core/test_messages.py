"""Adding messages, answering without one, streaming text, forking, and the blocking form."""

import asyncio
import json
import signal

import pytest
from jupyter_client.manager import start_new_kernel

from tests.support.waiting import until
from umwelten import Habitat, InputError, Interaction, Message, Stimulus, run_sync
from umwelten.testing import Call, Reply, ScriptedModel

pytestmark = pytest.mark.usefixtures("engine")


def said(messages):
    return [message.content for message in messages]


async def test_added_messages_are_answered_and_system_ones_merge_into_one(either_store):
    model = ScriptedModel(["Oui.", "Encore."])
    chat = Interaction(model, Stimulus(role="guide"))
    chat.add_message({"role": "user", "content": "Hello"})
    chat.add_message(Message(role="assistant", content="Hi"))
    chat.add_message(role="system", content="Speak French.")
    chat.add_message(role="user", content="Ready?")

    assert (await chat.generate_text()).content == "Oui."
    await chat.generate_text()

    assert [each["role"] for each in model.requests[0].messages] == ["system", "user", "assistant", "user"]
    assert model.requests[0].system.endswith("guide.\n\nSpeak French.")
    assert model.requests[1].prompt == "Continue."
    assert said(Interaction(model, id=chat.id).get_messages()) == [
        "Hello",
        "Hi",
        "Speak French.",
        "Ready?",
        "Oui.",
        "Encore.",
    ]


async def test_a_history_in_the_openai_format_can_be_added():
    model = ScriptedModel(lambda request: request.results[0])
    chat = Interaction(model)
    chat.add_message(role="user", content=[{"type": "text", "text": "Time?"}])
    call = {"id": "c1", "type": "function", "function": {"name": "clock", "arguments": "{}"}}
    chat.add_message({"role": "assistant", "content": None, "tool_calls": [call]})
    chat.add_message({"role": "tool", "tool_call_id": "c1", "content": "Noon"})

    assert (await chat.generate_text()).content == "Noon"


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"role": "robot", "content": "a"}, "role"),
        ({"role": "user", "text": "a"}, "no option text"),
        ({"role": "user", "content": " "}, "empty"),
        ({"role": "user", "content": [1]}, "must be a str"),
        ({"role": "tool", "content": "a"}, "needs the tool_call_id"),
        ("Hello", "a dict with a role"),
    ],
)
async def test_a_wrong_message_is_refused_and_nothing_is_stored(message, cause):
    chat = Interaction(ScriptedModel([]))

    with pytest.raises(InputError, match=cause):
        chat.add_message(message)

    with pytest.raises(InputError, match="no message to answer"):
        await chat.generate_text()


async def test_a_message_added_during_turns_joins_after_them_even_if_the_last_is_canceled(either_store):
    release = asyncio.Event()

    async def wait() -> str:
        await release.wait()
        return "ok"

    chat = Interaction(ScriptedModel([Call("wait"), "Done."]), Stimulus(tools=[wait]))
    first, second = await chat.send("One."), await chat.send("Two.")
    chat.add_message(role="user", content="Later.")
    await second.cancel()
    await second.wait()
    release.set()

    assert (await first.result()).content == "Done."
    assert said(chat.get_messages()) == ["One.", "", "ok", "Done.", "Later."]


@pytest.mark.parametrize(
    ("script", "printed"),
    [
        (["Hello there you"], "Hello there you"),
        ([Reply("Hello there", drop=True), "Hello there you"], "Hello there you"),
        ([Reply("Hello there", drop=True), "Good day"], "Hello there\nGood day"),
        ([Reply("Looking.", [Call("absent")]), "Found it."], "Looking.\n\nFound it."),
    ],
)
async def test_streamed_text_reads_well_through_retries_and_tools(script, printed):
    slowly = [
        Reply(each, seconds_per_chunk=0.02)
        if isinstance(each, str)
        else Reply(**vars(each) | {"seconds_per_chunk": 0.06})
        for each in script
    ]
    stream = Interaction(ScriptedModel(slowly)).stream_text("Go.")

    pieces = [piece async for piece in stream]

    assert ("".join(pieces), (await stream).content) == (printed, script[-1])
    assert len(pieces) > 1


@pytest.mark.parametrize("at", [None, 0, 1, 2, 3, 4, -2])
async def test_a_fork_at_any_message_goes_its_own_way(either_store, at):
    model = ScriptedModel([Call("absent"), "First.", "Forked.", "Second."])
    chat = Interaction(model, Stimulus(role="a"))
    await chat.chat("One.")
    before = chat.get_messages()

    fork = await chat.fork(at)
    fork.stimulus.role = "b"
    await fork.chat("Other.")
    await chat.chat("Two.")

    assert fork.get_messages()[:-2] == before[:at]
    assert chat.get_messages()[:-2] == before
    assert (model.requests[2].system, model.requests[3].system) == ("Your role: b.", "Your role: a.")


async def test_a_fork_needs_a_real_place_and_a_new_id_and_gets_a_transcript(tmp_path):
    chat = await (await Habitat.create(tmp_path, model=ScriptedModel(["Hi."]))).create_interaction("a")
    await chat.chat("Hello.")

    with pytest.raises(InputError, match="has 2 messages"):
        await chat.fork(3)
    with pytest.raises(InputError, match="already a session a"):
        await chat.fork(id="a")
    (await chat.fork(1, id="b")).add_message(role="assistant", content="Hey.")

    lines = (tmp_path / "sessions/b/transcript.jsonl").read_text().split("\n")
    assert [json.loads(line)["message"]["content"] for line in lines] == ["Hello.", "Hey."]


def test_the_blocking_form_chats_streams_and_runs_async_tools():
    async def double(number: int) -> int:
        with pytest.raises(InputError, match="await"):
            chat.chat_sync("Not from here.")
        return number * 2

    chat = Interaction(
        ScriptedModel([Call("double", {"number": 4}), lambda r: r.results[0], "a b c"]), Stimulus(tools=[double])
    )

    assert chat.chat_sync("Go.").content == "8"
    stream = chat.stream_text("More.")
    assert "".join(stream) == run_sync(stream).content == "a b c"


def test_the_blocking_form_and_await_both_work_in_a_real_notebook_kernel(machine):
    machine.model(lambda request: f"re {request.prompt}")
    manager, kernel = start_new_kernel(env=machine.env, cwd=str(machine.home))
    printed = []
    cells = [
        "from umwelten import Interaction; chat = Interaction('vllm:model')",
        "print(chat.chat_sync('one').content)",
        "print((await chat.chat('two')).content, ''.join(chat.stream_text('three')))",
    ]
    try:
        for cell in cells:
            done = kernel.execute_interactive(
                cell, output_hook=lambda m: printed.append(m["content"].get("text", "")), timeout=90
            )
            assert done["content"]["status"] == "ok", done["content"]
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)

    assert "".join(printed) == "re one\nre two re three\n"


def test_ctrl_c_ends_a_blocking_wait_even_if_another_thread_takes_the_signal(machine):
    script = machine.python("""
        import asyncio, signal
        from umwelten import run_sync

        async def work():
            await asyncio.sleep(0.5)
            signal.raise_signal(signal.SIGINT)
            await asyncio.sleep(20)
            print("went on")

        signal.signal(signal.SIGINT, signal.default_int_handler)
        run_sync(work())
    """).finish(None)

    assert "KeyboardInterrupt" in script.err and script.out == ""


def test_ctrl_c_in_the_blocking_form_cancels_the_turn(machine):
    model = machine.model([Reply("word " * 1000, seconds_per_chunk=0.1)])
    script = machine.python("""
        import signal
        from umwelten import Interaction

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a run in the background starts with it ignored
        Interaction("vllm:model").chat_sync("Go.")
    """)
    until(lambda: model.requests)

    script.send_signal(signal.SIGINT)

    assert "KeyboardInterrupt" in script.finish(None).err
    assert machine.tasks()[0]["state"] == "canceled"
