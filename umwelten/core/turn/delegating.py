"""Turning a tool's Delegate into a sub-agent's Task."""

from dataclasses import replace

from umwelten.core import submission
from umwelten.core.delegate import MAX_DEPTH, Delegate
from umwelten.core.errors import ToolError
from umwelten.core.host import Equipment, Host
from umwelten.core.interaction import Interaction
from umwelten.core.messages import Message, checked_text
from umwelten.core.output import Output
from umwelten.core.plan import Plan
from umwelten.core.spec import Origin, TaskSpec
from umwelten.core.store import delegation, tasks, turns
from umwelten.core.store.steps import Claim
from umwelten.core.turn.running_call import RunningCall
from umwelten.infra import telemetry
from umwelten.infra.threads import in_thread


async def delegate(host: Host, equipment: Equipment, claim: Claim, wanted: Delegate) -> Plan:
    task, number = claim.task, claim.step.number
    if claim.step.child_task_id:
        raise ToolError(f"{claim.step.name} delegated again, after it had been given the answer.")
    child_id = delegation.child_id(task.id, number)
    session_id = wanted.session_id or f"sub-agent-{child_id}"
    sessions = (*(task.spec.origin.sessions if task.spec.origin else ()), task.session_id)
    if session_id in sessions:
        raise ToolError(f"That would be a cycle: {' → '.join([*sessions, session_id])}. Answer from what you have.")
    if len(sessions) > MAX_DEPTH:
        raise ToolError(f"Sub-agents go at most {MAX_DEPTH} deep, and you are the last. Answer from what you have.")
    spec, equipped = await _prepare(host, equipment, claim, wanted, session_id)
    changes = {
        "origin": Origin(
            step=number, calls_back=wanted.calls_back, root_task_id=tasks.root_of(task), sessions=sessions
        ),
        "limits": await submission.limits_of(child_id, wanted.budget, list(equipped.runners.values())),
        "is_attended": task.spec.is_attended,
        "is_operator": task.spec.is_operator,
        "chain": task.spec.chain,
        "traceparent": telemetry.JobSpan(task.id, task.spec.traceparent).parenthood(),
    }
    ids = {"task_id": child_id, "session_id": session_id, "parent_task_id": task.id}
    envelope, spec = tasks.envelope_of(task).model_copy(update=ids), spec.model_copy(update=changes)
    prompt = Message(role="user", content=checked_text(wanted.message))
    host.equipped[child_id] = equipped
    try:
        return await host.executions.commit(turns.delegate_tool, claim, envelope, spec, prompt, host.lease.token)
    except Exception:
        del host.equipped[child_id]
        raise


async def _prepare(
    host: Host, equipment: Equipment, claim: Claim, wanted: Delegate, session_id: str
) -> tuple[TaskSpec, Equipment]:
    task = claim.task
    models = [wanted.model] if wanted.model else await in_thread(RunningCall(host, equipment, claim).models)
    chat = Interaction(models[0], wanted.stimulus, id=session_id, user_id=task.user_id, fallbacks=models[1:])
    chat.context_window = None if wanted.model or task.course.model else task.spec.context_window
    offer, skills = await chat._gather(None if wanted.schema is None else Output(wanted.schema))
    # An async tool belongs on the loop of the program that the delegating tool belongs to.
    loop = equipment.loops.get(claim.step.name)
    loops = dict.fromkeys(offer.tools, loop) if loop else {}
    return chat._with_runners(host, replace(offer, loops=loops, loop=equipment.loop, decider=equipment.decider), skills)
