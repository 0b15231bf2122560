"""Posting a Task to a webhook. A state can be told twice, if a process dies between the post and its record."""

import json
import logging

from a2a.compat.v0_3 import conversions
from a2a.types import a2a_pb2 as a2a
from google.protobuf.json_format import MessageToDict, ParseDict
from sqlalchemy import Connection

from umwelten.core.host import Host
from umwelten.core.spec import Webhook
from umwelten.core.store import jobs
from umwelten.core.store.rows import ASKS, TASKS, WEBHOOKS
from umwelten.core.store.tables import WebhookRow
from umwelten.habitat.a2a_view import a2a_task, with_whole_numbers
from umwelten.habitat.host import HabitatHost
from umwelten.habitat.task_files import task_in_file
from umwelten.infra.errors import one_line
from umwelten.infra.json_types import Json
from umwelten.infra.threads import in_thread
from umwelten.infra.web import FetchError, fetch
from umwelten.protocols.a2a_names import ENDED, short_state

log = logging.getLogger(__name__)

LONGEST_PAUSE_SECONDS = 600
# With pauses that double from half a second, this is about a day.
MOST_FAILURES = 155
# A webhook is stored just before its Task, which a crash in between leaves uncreated.
MOST_FAILURES_WITHOUT_A_TASK = 8


class NotDelivered(Exception):
    def __init__(self, retry_in_seconds: float) -> None:
        self.retry_in_seconds = retry_in_seconds


async def tell_webhook(host: Host, job_id: str) -> bool:
    """Post the Task if it has changed since the last post. True once there is nothing more to tell."""
    assert isinstance(host, HabitatHost)
    row, task = await host.database.read(_look, job_id)
    task = task or await in_thread(lambda: task_in_file(host.directory, row.task_id))
    is_over = row.is_removed
    if not is_over and (task is None or _mark(task) != row.told):
        fault = await _post(host, row.hook, task) if task else "there is no such Task"
        if task and not fault:
            await host.database.write(WEBHOOKS.update, job_id, told=_mark(task), failures=0)
        elif row.failures + 1 < (MOST_FAILURES if task else MOST_FAILURES_WITHOUT_A_TASK):
            await host.database.write(WEBHOOKS.update, job_id, failures=row.failures + 1)
            if task and not row.failures:
                log.warning("The webhook of Task %s failed, and is tried for a day: %s", row.task_id, fault)
            raise NotDelivered(min(0.5 * 2**row.failures, LONGEST_PAUSE_SECONDS))
        else:
            log.warning("The webhook of Task %s is given up: %s", row.task_id, fault)
            is_over = True
    if is_over := is_over or task is None or short_state(task["status"]["state"]) in ENDED:
        await host.database.write(jobs.close, job_id)
    return is_over


def _look(tx: Connection, job_id: str) -> tuple[WebhookRow, Json | None]:
    row = WEBHOOKS.get(tx, job_id)
    if TASKS.find(tx, row.task_id):
        return row, a2a_task(tx, row.task_id, row.hook.origin)
    # In a Gaia, an ask that has ended without reaching its habitat.
    ended = ASKS.query(tx, ASKS.table.select().where(ASKS.c.task_id == row.task_id, ASKS.c.is_final))
    return row, ended[0].task if ended else None


def _mark(task: Json) -> str:
    return f"{task['status']['state']} {task['status'].get('timestamp')}"


async def _post(host: HabitatHost, hook: Webhook, task: Json) -> str | None:
    """Gives what went wrong."""
    parsed = ParseDict(task, a2a.Task())
    body: object = {"task": MessageToDict(parsed)}
    if hook.version == "0.3":
        body = conversions.to_compat_task(parsed).model_dump(mode="json", by_alias=True, exclude_none=True)
    headers = {"content-type": "application/json"} | ({"x-a2a-notification-token": hook.token} if hook.token else {})
    headers |= {"authorization": f"{hook.scheme or 'Bearer'} {hook.credentials}"} if hook.credentials else {}
    allowed = host.directory.config().allowed_hosts
    text = json.dumps(with_whole_numbers(json.dumps(body)))
    try:
        page = await fetch(hook.url, allowed, "POST", headers, text, follows_redirects=False)
    except FetchError as error:  # its URL may hold a key
        return one_line(str(error).replace(one_line(hook.url, 200), "It"))
    return None if 200 <= page.status < 300 else f"it answered {page.status}"
