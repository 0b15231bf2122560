"""What the Habitat is asked to do, its tools, and the model that plays along and drops streams."""

import random
import re
import threading
from dataclasses import dataclass

from tests.support.habitats import configure
from umwelten.testing import Call, Reply

KINDS = ("talk", "charge", "both", "approval", "agent")
DROPPED = 0.1
SCHEDULE_CHAT = 77

CHARGE = """
    import os
    import signal
    import time
    from pathlib import Path

    from umwelten import ToolContext

    def handler(context: ToolContext, job: str, crash: bool = False) -> str:
        with (Path.home() / "charges").open("a") as charges:
            print(job or context.task_id, file=charges)
        if crash and not (marker := Path.home() / f"crashed-{job}").exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.3)
        return "charged"
"""
LOOK = "def handler() -> str:\n    return 'seen'\n"


@dataclass(frozen=True)
class Job:
    name: str
    kind: str
    """One of KINDS, or `crash`: its tool kills the worker just after it has taken effect."""

    @property
    def prompt(self):
        return f"JOB {self.name} {self.kind}"

    @property
    def answer(self):
        return f"The job {self.name} is done."


def jobs_for(seed, count):
    dice = random.Random(seed)
    return [Job(f"j{number}", "crash" if number % 100 == 2 else dice.choice(KINDS)) for number in range(count)]


def furnish(machine, *, with_schedule):
    machine.tool("charge", CHARGE)
    machine.tool("refund", CHARGE)
    machine.tool("look", LOOK, "read")
    machine.write("shop/README.md", "A shop that sells teapots.")
    tick = {"name": "tick", "cron": "*/5 * * * * *", "prompt": "TICK", "deliverTo": f"telegram:{SCHEDULE_CHAT}"}
    configure(
        machine.work,
        approvals={"refund": "ask"},
        agents=[{"id": "shop", "name": "Shop", "projectPath": str(machine.work / "shop")}],
        schedules=[tick] if with_schedule else [],
    )


class Model:
    """It never repeats a call, whatever it is told of the outcome. So a repeat is Umwelten's doing."""

    def __init__(self, seed):
        self.drops = 0
        self._seed, self._asked, self._lock = seed, set(), threading.Lock()

    def __call__(self, request):
        if request.prompt == "TICK":
            job = Job(f"tick{sum(each['role'] == 'user' for each in request.messages)}", "tick")
        else:
            job = Job(*re.search(r"JOB (\S+) (\w+)", request.prompt).groups())
        with self._lock:
            key = f"{self._seed} {job} {len(request.results)}"
            is_dropped = key not in self._asked and random.Random(key).random() < DROPPED
            self._asked.add(key)
            self.drops += is_dropped
        if is_dropped:
            return Reply("Let me think about", drop=True, seconds_per_chunk=0.02)
        calls = _next_calls(job, len(request.results))
        return Reply(calls=calls) if calls else Reply(job.answer, seconds_per_chunk=0.03)


def _next_calls(job, results):
    charge = Call("charge", {"job": job.name})
    match job.kind, results:
        case ("charge", 0):
            return [Call("look")]
        case ("charge", 1) | ("helper", 0):
            return [charge]
        case ("both", 0):
            return [Call("look"), charge]
        case ("approval", 0):
            return [Call("refund", {"job": job.name})]
        case ("agent", 0):
            return [Call("agent_ask", {"agentId": "shop", "message": Job(job.name, "helper").prompt})]
        case ("crash", 0):
            return [Call("charge", {"job": job.name, "crash": True})]
        case ("tick", 0):
            return [Call("charge", {"job": ""})]
    return []
