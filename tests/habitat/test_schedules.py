"""Schedules from config.json, as Temporal Schedules."""

import contextlib
from datetime import datetime

import pytest
from temporalio.service import RPCError

from tests.support.habitats import Driver, configure, put
from tests.support.waiting import eventually
from umwelten import InputError
from umwelten.core.timetable import Timetable
from umwelten.infra.temporal_client import connect

at = datetime.fromisoformat


async def described(habitat, name):
    with contextlib.suppress(RPCError):
        return await (await connect()).get_schedule_handle(f"umwelten-{habitat._host.store.identity}-{name}").describe()
    return None


async def test_prompts_and_tools_fire_and_a_broken_entry_is_reported_by_line(engine, work, caplog):
    every_second = [
        {"name": "ask", "cron": "* * * * * *", "prompt": "Report."},
        {"name": "call", "cron": "* * * * * *", "tool": "read_file", "args": {"path": "a.txt"}},
        {"name": "agent", "cron": "* * * * * *", "tool": "agent_ask", "args": {"agentId": "a", "message": "Report."}},
        {"name": "off", "cron": "* * * * * *", "prompt": "No.", "disabled": True},
    ]
    configure(
        work, schedules=[{"name": "bad", "cron": "61 * * * *", "prompt": "No."}, *every_second], agents=[{"id": "a"}]
    )
    habitat = (await Driver.open(put(work, {"a.txt": "Read."}))).habitat

    await habitat.serve()

    async def answers():
        found = {task.session_id: task.answer for task in await habitat.tasks() if task.answer}
        return len(found) > 3 and found

    assert await eventually(answers) == {
        "ask": "Hello.",
        "call": "Read.",
        "agent": "Hello.",
        "habitat-agent-a": "Hello.",
    }
    assert caplog.text.count("config.json line 3: schedules.0: the cron") == 1


async def test_temporal_is_kept_in_step_with_the_file_and_agrees_on_the_times(engine, work):
    habitat = (await Driver.open(work)).habitat
    await habitat.serve()

    for cron, zone in (("30 7 * * mon-fri", "Asia/Kolkata"), ("0 9 13 * 5", "America/New_York")):
        configure(work, schedules=[{"name": "morning", "cron": cron, "timezone": zone, "prompt": "Report."}])

        async def in_step(zone=zone):
            found = await described(habitat, "morning")
            return found and found.schedule.spec.time_zone_name == zone and found.info.next_action_times

        first, second, *_ = await eventually(in_step)
        assert Timetable("morning", cron, zone).next_after(first) == second

    put(work, {"config.json": "{"})
    assert await described(habitat, "morning")
    configure(work)

    async def is_gone():
        return await described(habitat, "morning") is None

    await eventually(is_gone)


async def test_firings_that_were_missed_all_stand_for_the_latest_slot(drive, work):
    configure(work, schedules=[{"name": "yearly", "cron": "@yearly", "prompt": "Report."}])
    await drive.habitat.serve()

    fired = [await drive.habitat._host.fire("yearly", at(f"{year}-01-01T00:00Z")) for year in (2020, 2021, 2022)]

    assert [task.id for task in await drive.habitat.tasks()] == fired[:1] == list(set(fired))


def test_an_hour_that_comes_twice_has_its_slot_once():
    nightly, hourly = Timetable("a", "30 1 * * *", "America/New_York"), Timetable("a", "30 * * * *", "America/New_York")
    both = [at("2026-11-01T05:30Z"), at("2026-11-01T06:30Z")]

    assert [len({each.slot(due, due) for due in both}) for each in (nightly, hourly)] == [1, 2]


@pytest.mark.parametrize(
    ("cron", "zone", "told"),
    [
        ("* * *", "UTC", "number of fields"),
        ("0 0 30 2 *", "UTC", "day"),
        ("0 0 L * *", "UTC", "not supported"),
        ("@daily", "Mars", "time zone"),
    ],
)
def test_a_timetable_that_cannot_fire_is_refused(cron, zone, told):
    with pytest.raises(InputError, match=told):
        Timetable("a", cron, zone)
