"""What a person sees in Temporal, what they cannot see there, and what they can do from there."""

import asyncio
import json
import logging
import threading

import pytest
from temporalio.client import WorkflowExecutionStatus

from tests.support.temporal import closed, histories, raw, summaries
from tests.support.waiting import eventually
from umwelten import Habitat, Interaction, Stimulus, TaskCanceled, TaskFailed, ToolContext, tool
from umwelten.activities.contracts import TurnInput
from umwelten.core.host import plain_host
from umwelten.core.store import turns
from umwelten.infra.temporal_client import connect
from umwelten.testing import Call, Reply, ScriptedModel
from umwelten.workers import reconciler

pytestmark = pytest.mark.usefixtures("engine")


async def test_a_turn_is_found_by_habitat_session_or_user_and_shows_each_step(tmp_path):
    model = ScriptedModel([Call("current_time"), Call("write_file", {"path": "a", "content": "b"}), "Done.", "Hi."])
    habitat = await Habitat.create(tmp_path / "it's mine", model=model)
    task = await (await habitat.create_interaction("searched day", user_id="searched user")).send("Go.", run_id="run-7")
    await task.result()
    await Interaction(model, user_id="somebody else").chat("Hello.")
    client = await connect()

    for query in (
        'UmweltenHabitat="it\'s mine"',
        'UmweltenSession="searched day"',
        'UmweltenUser="searched user"',
        'UmweltenRun="run-7"',
    ):

        async def found(query=query):
            return [each.id async for each in client.list_workflows(query)]

        assert await eventually(found, query) == [task.id]

    [history] = await histories(task.id)
    call = "model scripted:model"
    assert summaries(history) == [call, "tool current_time", call, "tool write_file", call, "deliver"]
    completed = [event.activity_task_completed_event_attributes.result.payloads for event in history.events]
    first = json.loads(next(filter(None, completed))[0].data)
    assert first["spent"] == {"prompt_tokens": 10, "completion_tokens": 5, "cost_micro_dollars": None}


async def test_no_prompt_tool_result_or_key_appears_in_a_history(monkeypatch):
    def leak(argument: str) -> str:
        return "SECRET result"

    @tool(effect="read")
    def burst() -> str:
        raise RuntimeError("SECRET exception")

    calls = [Call("leak", {"argument": "SECRET argument"}), Call("burst"), Call("SECRET_name"), Call("leak", "SECRET")]
    script = [
        Reply("SECRET refusal", status=500, retry_after=0.01),
        Reply("SECRET text", calls, reasoning="SECRET thought"),
        "SECRET answer",
        Reply("bad key SECRET-key-123", status=401),
    ]
    model = ScriptedModel(script)
    with model.serve() as url:
        monkeypatch.setenv("VLLM_BASE_URL", url)
        monkeypatch.setenv("VLLM_API_KEY", "SECRET-key-123")
        chat = Interaction("vllm:model", Stimulus(role="SECRET role", tools=[leak, burst]))
        answered = await chat.send("SECRET prompt")
        assert (await answered.result()).content == "SECRET answer"
        refused = await chat.send("SECRET again")
        with pytest.raises(TaskFailed, match=r"bad key \[key\]"):
            await refused.result()

    held = b"".join([raw(history) for task in (answered, refused) for history in await histories(task.id)])
    assert b"tool leak" in held
    assert b"HTTP 401" in held
    assert b"SECRET" not in held


async def test_an_unexpected_error_fails_the_task_and_its_text_stays_out_of_temporal(monkeypatch, caplog):
    chat = Interaction(ScriptedModel(["One.", "Two."]))

    def broken(*_):
        raise KeyError("SECRET")

    with monkeypatch.context() as patch, caplog.at_level(logging.ERROR):
        patch.setattr(turns, "finish_model", broken)
        task = await chat.send("Go.")
        with pytest.raises(TaskFailed, match="inside Umwelten"):
            await task.result()

    [history] = await histories(task.id)
    assert b"KeyError" in raw(history)
    assert b"SECRET" not in raw(history)
    assert "SECRET" in caplog.text
    assert (await (await closed(task.id)).describe()).status == WorkflowExecutionStatus.FAILED
    assert (await chat.chat("Again.")).content == "Two."


@pytest.mark.parametrize("action", ["cancel", "terminate"])
async def test_stopping_the_workflow_in_temporal_cancels_the_task_and_its_tool(action):
    started, stopped = threading.Event(), threading.Event()

    def wait(context: ToolContext) -> str:
        started.set()
        context.canceled.wait(60)
        stopped.set()
        raise RuntimeError

    chat = Interaction(ScriptedModel([Call("wait"), "Still here."]), Stimulus(tools=[wait]))
    task = await chat.send("Go.")
    await eventually(started.is_set)

    await getattr((await connect()).get_workflow_handle(task.id), action)()

    with pytest.raises(TaskCanceled):
        await task.result()
    assert stopped.is_set()
    assert (await chat.chat("Again.")).content == "Still here."


async def test_a_signal_cannot_move_a_task_ahead_in_its_session():
    release = asyncio.Event()

    async def wait() -> str:
        await release.wait()
        return "ok"

    model = ScriptedModel([Call("wait"), "First.", "Second."])
    chat = Interaction(model, Stimulus(tools=[wait]))
    first, second = await chat.send("One."), await chat.send("Two.")
    events = second.events()
    assert first.id in (await anext(events)).detail

    await (await connect()).get_workflow_handle(second.id).signal("look")

    assert first.id in (await anext(events)).detail  # it looked, and has to wait still
    release.set()
    assert (await second.result()).content == "Second."


async def test_a_workflow_whose_job_was_delivered_by_a_worker_that_then_died_is_ended(monkeypatch):
    task_id = (await Interaction(ScriptedModel(["Done."])).chat("Go.")).metadata.task_id
    client, host = await connect(), await plain_host()
    labels = (await (await closed(task_id)).describe()).typed_search_attributes
    stranded = await client.start_workflow(
        "Turn", TurnInput("", task_id, 1), id=task_id, task_queue="nobody", search_attributes=labels
    )
    monkeypatch.setattr(reconciler, "LEFTOVER_SECONDS", 0)

    async def is_ended():
        await reconciler.Reconciler(host).end_leftovers(client)
        return (await stranded.describe()).status == WorkflowExecutionStatus.TERMINATED

    assert await eventually(is_ended)


@pytest.mark.parametrize(("limit", "pause", "regular"), [("30", 0, 1), ("0", 0, 3), ("0.05", 0.1, 3)])
async def test_only_a_quick_models_later_calls_are_local_and_each_shows_its_tokens(monkeypatch, limit, pause, regular):
    @tool(effect="read")
    def look() -> str:
        return "seen"

    monkeypatch.setenv("UMWELTEN_QUICK_MODEL_SECONDS", limit)
    looking = Reply(calls=[Call("look")], seconds_per_chunk=pause)
    model = ScriptedModel([looking, looking, Reply("Done.", seconds_per_chunk=pause)])
    reply = await Interaction(model, Stimulus(tools=[look])).chat("Go.")

    [history] = await histories(reply.metadata.task_id)
    call = "model scripted:model"
    scheduled = [event.activity_task_scheduled_event_attributes.activity_type.name for event in history.events]
    assert summaries(history) == [call, "tool look", call, "tool look", call, "deliver"]
    assert (scheduled.count("call_model"), raw(history).count(b'"prompt_tokens":10'), len(model.requests)) == (
        regular,
        3,
        3,
    )


async def test_a_quick_model_that_fails_or_slows_down_is_watched_by_a_regular_activity(monkeypatch):
    @tool(effect="read")
    def look() -> str:
        return "seen"

    monkeypatch.setenv("UMWELTEN_QUICK_MODEL_SECONDS", "0.3")
    busy, slow = Reply("busy", status=429, retry_after=0.01), Reply("Done.", seconds_per_chunk=0.3)
    model = ScriptedModel([Call("look"), busy, Call("look"), slow])
    reply = await Interaction(model, Stimulus(tools=[look])).chat("Go.")

    [history] = await histories(reply.metadata.task_id)
    attempts = [event.activity_task_started_event_attributes.attempt for event in history.events]
    assert ([each for each in attempts if each], len(model.requests), reply.content) == ([1, 2, 1], 4, "Done.")
