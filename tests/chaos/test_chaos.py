"""Tasks through every door while the processes under them are killed and paused. `--seed N` picks another run."""

import contextlib
import json
import random
import statistics
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.bots.telegram_service import Telegram
from tests.chaos.callers import A2A, MCP, Chat, OnTelegram
from tests.chaos.cluster import Cluster, faults_for
from tests.chaos.counting import NONE, Books
from tests.chaos.work import Model, furnish, jobs_for
from tests.support.postgresql import running_postgresql
from tests.support.waiting import until
from umwelten.infra.json_files import editing_json

CALLERS_A_DOOR = 3
JOBS_A_CONVERSATION = 5
# How long a caller waits for one answer, and the run for the last jobs to close.
PATIENCE_SECONDS = 600
UNAPPROVED = "SELECT count(*) FROM steps WHERE name = 'refund' AND calls > 0 AND approved IS NOT TRUE"


def chaos(machine, seed, count, rounds, *, is_small=False, with_records=True):
    """Gives a function that counts the damage, figures of what was done, and what each caller was told."""
    jobs, model, books, told = jobs_for(seed, count), Model(seed), Books(machine), {}
    waiting, waits, began = deque(jobs), [], time.monotonic()
    postgresql, telegram = machine.enter_context(running_postgresql()), machine.enter_context(Telegram())
    machine.model(model)
    machine.env |= {"UMWELTEN_DATABASE_URL": postgresql(), **telegram.environment}
    furnish(machine, with_schedule=not is_small)
    cluster = Cluster(machine, postgresql, each=1 if is_small else 2, bot=not is_small, with_records=with_records)

    def call(number, caller):
        with contextlib.suppress(IndexError):
            for asked in range(count):
                job, context = waiting.popleft(), f"c{number}-{asked // JOBS_A_CONVERSATION}"
                told[job] = caller.ask(job, context, (sent := time.monotonic()) + PATIENCE_SECONDS)
                waits.append(time.monotonic() - sent)

    with cluster, ThreadPoolExecutor(4 * CALLERS_A_DOOR) as pool:
        callers = [door(machine, cluster.urls) for door in (A2A, MCP, Chat) for _ in range(CALLERS_A_DOOR)]
        callers += [OnTelegram(machine, telegram) for _ in range(0 if is_small else CALLERS_A_DOOR)]
        cluster.wait_until_ready()
        calling = [pool.submit(call, number, caller) for number, caller in enumerate(callers)]
        # Faults keep pace with the work, not with the clock, so a faster machine gets no fewer.
        faults, dice = faults_for(seed, rounds), random.Random(seed)
        for number, fault in enumerate(faults, 1):
            left = count - number * count // (len(faults) + 1)
            until(lambda left=left: len(waiting) <= left, "the callers", seconds=2 * PATIENCE_SECONDS)
            cluster.suffer(*fault, dice)
        for each in calling:
            each.result()
        ticks = "SELECT count(*) FROM tasks WHERE channel = 'schedule' AND state = 'completed'"
        so_far = books.rows(ticks)
        until(lambda: is_small or books.rows(ticks) > so_far, "the schedule to fire after the faults", PATIENCE_SECONDS)
        with editing_json(machine.work / "config.json") as config:
            config["schedules"] = []
        quiet = deque(maxlen=1 if is_small else 12)  # for longer than the schedule's period
        with contextlib.suppress(AssertionError):
            until(lambda: _stays_quiet(books, quiet), seconds=PATIENCE_SECONDS)
    figures = {
        "seconds": round(time.monotonic() - began),
        "median and longest wait": [round(statistics.median(waits), 1), round(max(waits))],
        "tasks": dict(books.rows("SELECT split_part(channel, ':', 1), count(*) FROM tasks GROUP BY 1")),
        "of sub-agents": books.rows("SELECT count(*) FROM tasks WHERE parent_task_id IS NOT NULL")[0][0],
        "approvals": books.rows("SELECT count(*) FROM steps WHERE approved")[0][0],
        "run without one": books.rows(UNAPPROVED)[0][0],
        "charges": len(books.charges()),
        "unknown outcomes": books.rows("SELECT count(*) FROM messages WHERE message LIKE '%is unknown%'")[0][0],
        "steps tried again": books.rows("SELECT count(*) FROM steps WHERE attempts > 1")[0][0],
        "dropped streams": model.drops,
        "faults": dict(cluster.faults),
        "processes started": len(cluster.started),
        "tracebacks": sum(process.err.count("Traceback") for process in cluster.started),
    }
    print(json.dumps(figures, indent=1))
    return (lambda: books.damage(jobs, told, telegram)), figures, told


def _stays_quiet(books, quiet):
    time.sleep(0.5)
    quiet.append(not books.open_jobs())
    return len(quiet) == quiet.maxlen and all(quiet)


@pytest.mark.timeout(3600)
@pytest.mark.parametrize(("count", "rounds"), [(60, 1), pytest.param(1000, 5, marks=pytest.mark.full)])
def test_nothing_is_lost_repeated_undelivered_or_broken(machine, pytestconfig, count, rounds):
    damage, figures, _ = chaos(machine, pytestconfig.getoption("--seed"), count, rounds)

    assert damage() == NONE
    assert not figures["run without one"]
    assert figures["tasks"].keys() >= {"a2a", "mcp", "web", "telegram", "schedule"}
    assert all(figures[name] for name in ("of sub-agents", "approvals", "unknown outcomes", "dropped streams"))


@pytest.mark.timeout(900)
def test_without_step_records_a_once_tool_is_repeated_and_each_other_count_can_rise_too(machine):
    damage, _, told = chaos(machine, seed=1, count=3, rounds=0, is_small=True, with_records=False)

    assert "j2" in (before := damage()).repeated_once_tools

    job = next(job for job in told if job.name == "j2")
    told[job] = f"Let me think about{job.answer}"
    Books(machine).rows(f"DELETE FROM messages WHERE message LIKE '%{job.answer}%' RETURNING id")
    after = damage()

    assert (job in before.lost_tasks, job in after.lost_tasks) == (False, True)
    assert (job, told[job]) in after.undelivered_answers
    assert after.broken_sessions
