"""Programs that exit, fork or close a Habitat while Tasks are about."""

import asyncio
import gc
import threading
import weakref

from tests.support.waiting import eventually, until
from umwelten import Habitat, Interaction, Stimulus, tool
from umwelten.core.host import plain_host
from umwelten.core.store import steps
from umwelten.core.turn import replying
from umwelten.core.turn.invocation import call_back
from umwelten.infra.database import DatabaseError
from umwelten.testing import Call, Reply, ScriptedModel


def write_then_answer(request):
    return "Done." if request.results else Call("write_file", {"path": "a", "content": "b"})


def test_a_tool_can_fork_and_a_script_leaves_no_workflow_or_job_behind(machine):
    script = """
        import asyncio, multiprocessing
        from umwelten import Interaction, Stimulus
        from umwelten.testing import Call, ScriptedModel

        def fork() -> int:
            child = multiprocessing.get_context("fork").Process(target=int)
            child.start()
            child.join()
            return child.exitcode

        model = ScriptedModel([Call("fork"), lambda request: request.results[0]])
        print(asyncio.run(Interaction(model, Stimulus(tools=[fork])).chat("Go.")).content)
    """

    assert machine.python(script).finish().out == "0\n"
    count = "import sqlite3; print(*sqlite3.connect('.umwelten/store/store.db').execute('SELECT is_open FROM jobs'))"
    assert machine.python(count).finish().out == "(0,)\n"


def test_an_async_tool_whose_loop_ends_is_run_again_if_it_is_safe_and_unknown_if_not(engine):
    runs = []

    async def work(name: str) -> str:
        runs.append(name)
        if runs.count(name) == 1:
            await asyncio.sleep(60)
        return "ok"

    tools = [tool(work, name="safe", effect="idempotent"), tool(work, name="unsafe")]
    model = ScriptedModel([[Call(each.name, {"name": each.name}) for each in tools], lambda r: " | ".join(r.results)])

    async def start():
        task = await Interaction(model, Stimulus(tools=tools)).send("Go.")
        await eventually(lambda: len(runs) == 2)
        return task

    answer = asyncio.run(asyncio.run(start()).result()).content

    assert answer == f"ok | Error: {steps.OUTCOME_UNKNOWN}"
    assert sorted(runs) == ["safe", "safe", "unsafe"]


async def test_a_step_that_breaks_after_its_claim_is_not_left_claimed(engine, either_store, monkeypatch):
    real, owners_left = replying._request, []

    async def fail_once(*_):
        monkeypatch.setattr(replying, "_request", note_the_claim)
        raise DatabaseError("the connection was lost")

    async def note_the_claim(call, history):
        owners_left.append(call.claim.step.owner)
        return await real(call, history)

    monkeypatch.setattr(replying, "_request", fail_once)

    assert (await Interaction(ScriptedModel(["Hi."])).chat("Go.")).content == "Hi."
    assert owners_left == [None], "another worker would have waited for this one for ever"


async def test_closing_one_habitat_object_leaves_another_on_the_same_folder_working(engine, tmp_path):
    release = threading.Event()
    model = ScriptedModel(lambda request: release.wait(60) and write_then_answer(request))
    first, second = [await Habitat.create(tmp_path, model=model) for _ in range(2)]
    task = await (await second.create_interaction()).send("Go.")

    await first.close()
    release.set()

    assert (await task.result()).content == "Done."


async def test_a_turn_that_starts_while_its_store_is_being_closed_is_finished(engine):
    release = threading.Event()

    def pay() -> str:
        return "paid"

    slow = ScriptedModel(lambda _: release.wait(60) and "Late.")
    await Interaction(slow).send("Go.")
    await eventually(lambda: slow.requests)
    host = await plain_host()
    closing = asyncio.create_task(host.close())
    await eventually(lambda: not host.executions.accepting)
    chat = Interaction(ScriptedModel(lambda r: "Done." if r.results else Call("pay")), Stimulus(tools=[pay]))

    await chat.chat("During.")
    release.set()
    await closing

    assert (await chat.chat("After.")).content == "Done."


async def test_a_closed_habitat_is_freed(engine, tmp_path):
    habitat = await Habitat.create(tmp_path, model=ScriptedModel(write_then_answer))
    await (await habitat.create_interaction()).chat("Go.")
    host = weakref.ref(habitat._host)

    await habitat.close()
    del habitat

    assert await eventually(lambda: gc.collect() is None or host() is None)


def test_leaving_a_stream_early_and_then_the_loop_does_not_cancel_the_turn(engine):
    chat = Interaction(ScriptedModel([Reply("one two three four", seconds_per_chunk=0.1)]))

    async def glance():
        async for event in chat.stream("Count."):
            if event.kind == "text":
                break

    asyncio.run(glance())

    assert until(lambda: asyncio.run(chat.history())[1:])[0].content == "one two three four"


async def test_a_callback_whose_loop_closes_under_it_is_run_on_another():
    theirs, loops = asyncio.new_event_loop(), []
    theirs.set_exception_handler(lambda *_: None)  # it is closed with a task pending
    thread = threading.Thread(target=theirs.run_forever)

    async def callback(argument):
        loops.append(asyncio.get_running_loop())
        if loops[-1] is theirs:
            theirs.stop()
            await asyncio.Event().wait()
        return argument

    thread.start()
    await eventually(theirs.is_running)
    called = asyncio.create_task(call_back(callback, "given", theirs))
    await asyncio.to_thread(thread.join)
    theirs.close()

    assert (await asyncio.wait_for(called, 60), len(set(loops))) == ("given", 2)
