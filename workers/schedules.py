"""Keeping Temporal's Schedules in step with a host's."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Sequence

from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleCalendarSpec,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleRange,
    ScheduleSpec,
    ScheduleUpdate,
    ScheduleUpdateInput,
)
from temporalio.service import RPCError, RPCStatusCode

from umwelten.activities.contracts import FiringInput
from umwelten.activities.policies import WORKFLOW_TASK_TIMEOUT
from umwelten.core.host import Host
from umwelten.core.timetable import Timetable
from umwelten.infra.errors import UmweltenError, one_line
from umwelten.infra.settings import settings
from umwelten.infra.temporal_client import RPC_TIMEOUT
from umwelten.infra.threads import in_thread

log = logging.getLogger(__name__)

# Temporal is asked again after this long, in case it has lost its database.
VERIFY_SECONDS = 10


async def keep_schedules(host: Host, queue: str, client_now: Callable[[], Client | None]) -> None:
    """Until canceled. While the configuration cannot be read, the Schedules stay as they are."""
    applied: Sequence[Timetable] = ()
    verified, told = -float("inf"), ""
    while True:
        await host.store.until_there(settings().reconcile_seconds)
        try:
            wanted, client = await in_thread(host.schedules), client_now()
            if client and (wanted != applied or time.monotonic() - verified > VERIFY_SECONDS):
                await _apply(client, host.store.identity, queue, wanted, applied)
                applied, verified, told = wanted, time.monotonic(), ""
        except (RPCError, UmweltenError) as error:
            is_outage = isinstance(error, RPCError) and error.status != RPCStatusCode.PERMISSION_DENIED
            if not is_outage and told != (told := one_line(error)):
                log.warning("The schedules stay as they were: %s", told)
        except Exception:
            log.exception("The schedules could not be brought up to date, and will be tried again")
        await asyncio.sleep(settings().reconcile_seconds)


async def _apply(
    client: Client, store: str, queue: str, wanted: Sequence[Timetable], before: Sequence[Timetable]
) -> None:
    prefix = f"umwelten-{store}-"
    for timetable in wanted:
        await _put(client, prefix + timetable.name, store, queue, timetable)
    # The listing lags, so it may lack one that was made a moment ago.
    listed = {each.id async for each in await client.list_schedules(rpc_timeout=RPC_TIMEOUT)}
    known = {each for each in listed if each.startswith(prefix)} | {prefix + each.name for each in before}
    for schedule_id in known - {prefix + each.name for each in wanted}:
        with contextlib.suppress(RPCError):
            await client.get_schedule_handle(schedule_id).delete(rpc_timeout=RPC_TIMEOUT)


async def _put(client: Client, schedule_id: str, store: str, queue: str, timetable: Timetable) -> None:
    label = f"{timetable.cron} {timetable.timezone}"
    fields = {name: [ScheduleRange(each) for each in values] for name, values in timetable.fields().items()}
    spec = ScheduleSpec(calendars=[ScheduleCalendarSpec(**fields, comment=label)], time_zone_name=timetable.timezone)
    action = ScheduleActionStartWorkflow(
        "Firing",
        FiringInput(store, timetable.name),
        id=schedule_id,
        task_queue=queue,
        task_timeout=WORKFLOW_TASK_TIMEOUT,
    )

    def changed(found: ScheduleUpdateInput) -> ScheduleUpdate | None:
        """A pause that somebody made in the Temporal UI stays."""
        schedule = found.description.schedule
        if [each.comment for each in schedule.spec.calendars] == [label]:
            return None
        return ScheduleUpdate(Schedule(action, spec, schedule.policy, schedule.state))

    try:
        await client.get_schedule_handle(schedule_id).update(changed, rpc_timeout=RPC_TIMEOUT)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        # While no worker runs, one firing waits and the rest are skipped. That one then runs the latest slot.
        policy = SchedulePolicy(overlap=ScheduleOverlapPolicy.SKIP)
        with contextlib.suppress(ScheduleAlreadyRunningError):
            await client.create_schedule(schedule_id, Schedule(action, spec, policy), rpc_timeout=RPC_TIMEOUT)
