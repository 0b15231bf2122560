"""Turns that between them take every path through the workflows.

`scripts/test -k new_history --record RELEASE` writes their histories to tests/histories/RELEASE.
"""

import asyncio
import contextlib
import tempfile
from pathlib import Path

from tests.bots.discord_service import Discord
from tests.bots.running import Bot, furnish
from tests.evaluation.models import model
from tests.exchange.running import Mycel
from tests.exchange.upstream import Upstream
from tests.support.habitats import calls, configure
from tests.support.machine import Machine
from tests.support.served import talkative
from tests.support.stand_in import Response, stand_in
from tests.support.temporal import closed, is_idle, raw
from tests.support.waiting import eventually
from umwelten import (
    Delegate,
    Dialogue,
    EvalSuite,
    Habitat,
    Interaction,
    Participant,
    Stimulus,
    TaskError,
    TaskHandle,
    tool,
)
from umwelten.core.spec import Webhook
from umwelten.core.store import replies
from umwelten.exchange.prices import Prices
from umwelten.habitat.webhooks import register_webhook
from umwelten.infra.temporal_client import connect
from umwelten.testing import Call, Reply, ScriptedModel


@tool(effect="read")
def quick() -> str:
    return "ok"


@tool(effect="read")
async def slow(seconds: float) -> str:
    await asyncio.sleep(seconds)
    return "ok"


def unsafe() -> str:
    return "ok"


def chat(*script):
    return Interaction(ScriptedModel(script), Stimulus(tools=[quick, slow, unsafe]))


async def tools():
    calls = [Call("quick"), Call("slow", {"seconds": 1.5}), Call("unsafe"), Call("absent")]
    return await chat(calls, Call("quick"), "Done.").send("Go.")


async def retried():
    return await chat(Reply(status=503, retry_after=0.01), "Done.").send("Go.")


async def failed():
    return await chat(Reply(status=401)).send("Go.")


async def queued():
    both = chat(Call("slow", {"seconds": 0.5}), "First.", "Second.")
    await both.send("One.")
    return await both.send("Two.")


async def canceled():
    task = await chat(Call("slow", {"seconds": 60})).send("Go.")

    async def is_in_the_tool():
        return any(step.kind == "tool" and step.state == "running" for step in (await task.describe()).steps)

    await eventually(is_in_the_tool)
    await task.cancel()
    return task


async def continued():
    return await chat(*[Call("quick")] * 4, "Done.").send("Go.")


async def parked():
    asking = chat([Call("unsafe"), Call("quick")], Call("unsafe"), "Done.")
    asking.stimulus.tools = [quick, tool(unsafe, needs_approval=True)]
    task = await asking.send("Go.")
    for decide in (task.approve, task.deny):
        await task.wait_for_approvals()
        await eventually(lambda: is_idle(task.id))
        await decide()
    return task


async def compacted():
    first = ScriptedModel([Reply("prompt is too long", status=400), Reply(status=401)], name="first")
    long = Interaction(
        first, Stimulus(runner_type="memory"), fallbacks=[ScriptedModel(["Summary.", "Done.", '{"changes": []}'])]
    )
    long.add_message(role="user", content="long " * 1000)
    long.add_message(role="assistant", content="Noted.")
    return await long.send("Go.")


async def dialogue():
    both = [Participant(name, ScriptedModel(lambda _: "Hi.")) for name in "AB"]
    held = Dialogue("Go.", [*both, Participant("C")], max_duration=4)
    await held.run()
    return held._started[1]


async def delegated():
    def ask() -> Delegate:
        return Delegate(Stimulus(), "Help.", model=ScriptedModel(["Helped."]))

    asking = chat([Call("ask"), Call("ask"), Call("quick")], "Done.")
    asking.stimulus.add_tool(ask)
    return await asking.send("Go.")


async def fired():
    folder = Path(tempfile.mkdtemp(dir=Path.home()))
    configure(folder, schedules=[{"name": "tick", "cron": "* * * * * *", "tool": "current_time"}])
    habitat = await Habitat.create(folder, model=ScriptedModel([]))
    await habitat.serve()
    schedule = (await connect()).get_schedule_handle(f"umwelten-{habitat._host.store.identity}-tick")
    await eventually(habitat.tasks)

    async def actions():
        return (await schedule.describe()).info.recent_actions

    return (await eventually(actions))[0].action.workflow_id


async def pushed():
    folder = Path(tempfile.mkdtemp(dir=Path.home()))
    configure(folder, allowedHosts=["127.0.0.1"])
    habitat = await Habitat.create(folder, model=ScriptedModel([Call("slow", {"seconds": 2}), "Done."]))
    talk = await habitat.create_interaction()
    talk.stimulus.add_tool(slow)
    statuses = iter([503])
    with stand_in(lambda request: Response({}, next(statuses, 200))) as (url, _):
        job_id = await register_webhook(habitat._host, (await talk.send("Go.")).id, Webhook(name="hook", url=url))
        await (await connect()).get_workflow_handle(job_id).result()
    return job_id


async def replied():
    folder = Path(tempfile.mkdtemp(dir=Path.home()))
    with Discord() as service, Bot(service, furnish(folder, service)) as bot:
        (person, chat), outages = bot.person(), [service.outage()]
        service.interfere = lambda *_: outages.pop() if outages else None
        service.say(person, calls(["note", {"file": str(folder / "notes"), "line": "tea"}]))
        card = service.wait_for(chat, "Approval needed")
        job_id = replies.id_for(bot.tasks_in(chat)[0].id)
        await eventually(lambda: is_idle(job_id))
        service.press(person, card, card.buttons["Approve"])
        await (await connect()).get_workflow_handle(job_id).result()
    return job_id


async def digested():
    habitat = await Habitat.create(tempfile.mkdtemp(dir=Path.home()), model=ScriptedModel(talkative))
    for prompt in ("One.", "Two.", "UNREADABLE"):
        await (await habitat.create_interaction()).chat(prompt)
    knowledge = habitat.knowledge()
    await (run := await knowledge.start_digests(await knowledge.plan_digests(), at_once=2)).wait()
    return run.id


async def evaluated():
    lines = [Reply(status=503, retry_after=0.01), *["Yes."] * 31]
    suite = EvalSuite("recorded", [f"Is it {n}?" for n in range(31)], models=[model(lines)], concurrency=2)
    return (await suite.run(output=tempfile.mkdtemp(dir=Path.home())))._info.batch_id


async def dispatched():
    with Machine(Path(tempfile.mkdtemp(dir=Path.home()))) as machine, Upstream() as upstream:
        machine.env["TEMPORAL_ADDRESS"] = (await connect()).service_client.config.target_host
        mycel = Mycel(machine).serve()
        mycel.supplier("model", upstream.url("500"), Prices(), prefix="failing")
        mycel.supplier("model", upstream.url())
        response = mycel.buyer().ask("model", "Quokka", stream=True)
        handle = await closed(f"dispatch-{response.headers['x-request-id']}")
    history = raw(await handle.fetch_history())
    assert not any(word in history for word in (b"Quokka", b" word", b'ada"'))
    return handle.id


SCENARIOS = [tools, retried, failed, queued, canceled, continued, parked, compacted, dialogue, delegated]
SCENARIOS += [fired, pushed, replied, digested, evaluated, dispatched]


async def play(scenario):
    task = await scenario()
    if not isinstance(task, TaskHandle):
        return task
    with contextlib.suppress(TaskError):
        await task.result()
    return task.id
