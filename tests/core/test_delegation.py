"""Delegate: a tool hands its work to a sub-agent's Task."""

import asyncio
import threading

import pytest
from pydantic import BaseModel

from tests.support.temporal import closed, histories, raw
from tests.support.waiting import eventually
from umwelten import (
    ApprovalRequired,
    Budget,
    BudgetExceeded,
    Delegate,
    Interaction,
    Price,
    ProgressEvent,
    Stimulus,
    TaskCanceled,
    TaskHandle,
    ToolContext,
    tool,
)
from umwelten.testing import Call, Reply, ScriptedModel

pytestmark = pytest.mark.usefixtures("engine")


def family(child_script, *child_tools, questions=("secret question",), session=None, **options):
    def ask(question: str) -> Delegate:
        return Delegate(Stimulus(id="helper", role="helper", tools=child_tools), question, session_id=session)

    def script(request):
        if "helper" in request.system:
            return child_script(request)
        if request.results or request.prompt == "Never mind.":
            return " | ".join(request.results) or "Fine."
        return [Call("ask", {"question": each}) for each in questions]

    model = ScriptedModel(script, price=Price(1, 1))
    return Interaction(model, Stimulus(tools=[ask]), user_id="ada", **options), model


def paying(request):
    return request.results[0] if request.results else Call("pay", {"dollars": 3})


def payer():
    paid = []

    @tool(needs_approval=True)
    def pay(dollars: int) -> str:
        paid.append(dollars)
        return "paid"

    return pay, paid


async def test_the_answer_is_the_result_and_temporal_shows_a_child_workflow_without_its_words(either_store):
    chat, _ = family(lambda request: f"heard {request.prompt}")

    response = await chat.chat("Go.")

    assert response.content == "heard secret question"
    assert response.metadata.token_usage.total == 3 * 15
    [task] = await chat.tasks()
    child_id = task.steps[1].child_task_id
    child = await (await closed(child_id)).describe()
    assert (child.parent_id, child.search_attributes["UmweltenParent"]) == (task.id, [task.id])
    assert not any(b"secret" in raw(run) for run in [*await histories(task.id), *await histories(child_id)])


async def test_the_sub_agents_of_one_step_work_at_once(either_store):
    everybody = threading.Barrier(12, timeout=60)
    chat, _ = family(lambda request: (everybody.wait(), request.prompt)[1], questions=[*map(str, range(12))])

    assert (await chat.chat("Go.")).content == " | ".join(map(str, range(12)))


async def test_a_sub_agent_that_fails_is_a_tool_error_and_the_turn_goes_on():
    chat, _ = family(lambda _: Reply("no such key", status=401))

    assert "There is no answer from helper" in (answer := (await chat.chat("Go.")).content)
    assert "no such key" in answer


async def test_a_sub_agent_spends_from_its_parents_budget():
    chat, model = family(lambda _: Call("none"), budget=Budget(steps=6))

    with pytest.raises(BudgetExceeded):
        await chat.chat("Go.")

    assert len(model.requests) == 3


async def test_an_approval_is_passed_up_and_decided_at_the_top(either_store):
    pay, paid = payer()
    chat, _ = family(paying, pay)

    with pytest.raises(ApprovalRequired) as parked:
        await chat.chat("Go.")

    task, [approval] = parked.value.task, parked.value.approvals
    assert (approval.agent, approval.tool, paid) == ("helper", "pay", [])
    assert (await task.describe()).state == "input-required"
    assert await task.approve(approval) == (approval,)
    assert ((await task.result()).content, paid) == ("paid", [3])
    progress = [event.text async for event in task.events() if isinstance(event, ProgressEvent)]
    assert progress == ['helper: pay {"dollars": 3}']


async def test_two_questions_to_one_sub_agent_take_turns_and_neither_denies_the_other():
    pay, paid = payer()
    chat, _ = family(paying, pay, questions=["a", "b"], session="helper-of-two")
    task = await chat.send("Go.")

    while await task.wait_for_approvals():
        await task.approve()

    assert ((await task.result()).content, paid) == ("paid | paid", [3, 3])


async def test_the_next_message_denies_what_a_sub_agent_has_parked(either_store):
    pay, paid = payer()
    chat, _ = family(paying, pay)
    first = await chat.send("Go.")
    await first.wait_for_approvals()

    assert (await chat.chat("Never mind.")).content == "Fine."
    assert "did not approve" in (await first.result()).content
    assert paid == []


@pytest.mark.parametrize("doing", ["running", "parked"])
async def test_a_sub_agent_has_stopped_when_its_canceled_parent_has(either_store, doing):
    began = threading.Event()

    @tool(needs_approval=doing == "parked")
    async def pay(dollars: int) -> str:
        began.set()
        await asyncio.sleep(600)

    chat, _ = family(paying, pay)
    task = await chat.send("Go.")
    await (task.wait_for_approvals() if doing == "parked" else eventually(began.is_set))

    await task.cancel()

    with pytest.raises(TaskCanceled):
        await task.result()
    child = TaskHandle(task._host, (await task.describe()).steps[1].child_task_id)
    assert (await child.describe()).state == "canceled"
    await closed(child.id)
    assert (await chat.chat("Never mind.")).content == "Fine."


@pytest.mark.parametrize(
    ("session", "told", "requests"), [("top", "a cycle: top → top", 2), (None, "at most 3 deep", 8)]
)
async def test_a_cycle_and_a_fourth_level_are_refused(session, told, requests):
    def ask() -> Delegate:
        return Delegate(stimulus, "Go on.", session_id=session)

    stimulus = Stimulus(tools=[ask])
    model = ScriptedModel(lambda request: request.results[0] if request.results else Call("ask"))

    assert told in (await Interaction(model, stimulus, id=session).chat("Go.")).content
    assert len(model.requests) == requests


async def test_a_tool_can_be_called_back_with_an_answer_that_fits_a_schema():
    class Count(BaseModel):
        n: int

    def double(context: ToolContext) -> int | Delegate:
        if context.answer is None:
            return Delegate(
                Stimulus(), "Count.", model=ScriptedModel(["many", '{"n": 21}']), schema=Count, calls_back=True
            )
        return Count.model_validate_json(context.answer).n * 2

    chat = Interaction(ScriptedModel([Call("double"), lambda request: request.results[0]]), Stimulus(tools=[double]))

    assert (await chat.chat("Go.")).content == "42"


async def test_a_message_that_is_sent_twice_is_one_task(either_store):
    model = ScriptedModel(lambda _: "Once.")
    ada, bob = (Interaction(model, user_id=name) for name in ("ada", "bob"))

    sent = await asyncio.gather(*(chat.send("Go.", message_id="m1") for chat in (ada, ada, ada, bob)))

    assert [(await task.result()).content for task in sent] == ["Once."] * 4
    assert (len({task.id for task in sent}), len(model.requests)) == (2, 2)
