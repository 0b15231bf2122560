"""Starting the next safe step while Temporal is still scheduling it.

Between one activity's end and the next one's start lie two trips to the server. The next step is already
in the store, so it can begin meanwhile, and its activity joins it. Only a workflow's start and an activity's
end give a head start, so a turn is never more than one step ahead of Temporal. Tools that change things wait.
"""

from umwelten.core.host import Host
from umwelten.core.plan import Plan
from umwelten.core.turn.model_step import model_step
from umwelten.core.turn.tool_step import tool_step


async def head_start(host: Host, task_id: str, plan: Plan) -> None:
    if plan.action != "run" or not host.runs_steps:
        return
    for tool in plan.tools:
        if tool.is_read:
            host.executions.begin_early(await tool_step(host, task_id, tool.step))
    if plan.model_step and not plan.tools:
        host.executions.begin_early(await model_step(host, task_id, plan.model_step))
