"""Giving a Task a webhook."""

import re

from umwelten.core.engine import default_engine
from umwelten.core.spec import Webhook
from umwelten.core.store import jobs, webhooks
from umwelten.core.task import checked_id
from umwelten.habitat.host import HabitatHost
from umwelten.infra.errors import InputError
from umwelten.infra.web import FetchError, check_address

MAX_CHARS = 4000


def checked_webhook(hook: Webhook) -> Webhook:
    checked_id("A webhook's id", hook.name)
    for part in ("url", "token", "scheme", "credentials"):
        if not re.fullmatch(rf"[ -~]{{0,{MAX_CHARS}}}", getattr(hook, part)):
            raise InputError(f"A webhook's {part} is at most {MAX_CHARS} characters of printable ASCII")
    return hook


async def register_webhook(host: HabitatHost, task_id: str, hook: Webhook) -> str | None:
    """Gives the id of its job, or None if the Task had it already."""
    hook = checked_webhook(hook if hook.name else hook.model_copy(update={"name": task_id}))
    try:
        await check_address(hook.url, host.directory.config().allowed_hosts)
    except FetchError as error:
        raise InputError(f"The webhook is refused: {error}") from None
    engine = await default_engine()
    await host.lease.hold()
    placement = jobs.Placement(host.lease.token, engine.queue_for(host))
    if job_id := await host.database.write(webhooks.add, task_id, hook, placement):
        await engine.start(host, job_id)
    return job_id


async def withdraw_webhook(host: HabitatHost, job_id: str) -> None:
    await host.database.write(webhooks.cancel, job_id)
