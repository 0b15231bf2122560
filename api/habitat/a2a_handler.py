"""The methods of A2A, on the store's Tasks."""

import contextlib
import logging
from collections.abc import AsyncGenerator, Iterator

from a2a.server.context import ServerCallContext as Context
from a2a.server.request_handlers.request_handler import RequestHandler
from a2a.types import a2a_pb2 as a2a
from a2a.utils import errors
from google.protobuf.json_format import ParseDict

from umwelten.api.common.refusals import Refusal
from umwelten.api.habitat import a2a_messages, a2a_tasks
from umwelten.api.habitat.a2a_stream import Update, updates
from umwelten.api.habitat.door import Visit
from umwelten.core.handle import TaskHandle
from umwelten.core.spec import Webhook
from umwelten.core.store import webhooks
from umwelten.core.store.rows import TASKS
from umwelten.habitat.webhooks import register_webhook
from umwelten.infra.errors import InputError, UmweltenError
from umwelten.infra.masking import masked
from umwelten.protocols.a2a_names import ENDED

log = logging.getLogger(__name__)


class Handler(RequestHandler):
    async def on_message_send(self, params: a2a.SendMessageRequest, context: Context) -> a2a.Task | a2a.Message:
        with _serving(context) as visit:
            wishes = params.configuration
            length = a2a_tasks.history_length(wishes)
            sent = await a2a_messages.receive(visit, params, _version(context))
            if isinstance(sent, a2a.Message):
                return sent
            if not wishes.return_immediately:
                await visit.door.rest(sent.handle)
            return await a2a_tasks.get(visit, sent.handle.id, length)

    async def on_message_send_stream(
        self, params: a2a.SendMessageRequest, context: Context
    ) -> AsyncGenerator[a2a.Message | Update, None]:
        with _serving(context) as visit:
            sent = await a2a_messages.receive(visit, params, _version(context))
            if isinstance(sent, a2a.Message):
                yield sent
                return
            async with contextlib.aclosing(updates(visit, sent.handle, sent.cursor, _version(context))) as stream:
                async for update in stream:
                    yield update

    async def on_subscribe_to_task(
        self, params: a2a.SubscribeToTaskRequest, context: Context
    ) -> AsyncGenerator[Update, None]:
        with _serving(context) as visit:
            task, version = await a2a_tasks.get(visit, params.id), _version(context)
            if version == "1.0" and a2a_tasks.state_of(task) in ENDED:
                raise errors.UnsupportedOperationError(f"Task {task.id} has ended; GetTask gives its outcome")
            if not await visit.door.database.read(TASKS.find, task.id):
                yield task
                return
            async with contextlib.aclosing(updates(visit, TaskHandle(visit.door.host, task.id), 0, version)) as stream:
                async for update in stream:
                    yield update

    async def on_get_task(self, params: a2a.GetTaskRequest, context: Context) -> a2a.Task:
        with _serving(context) as visit:
            return await a2a_tasks.get(visit, params.id, a2a_tasks.history_length(params))

    async def on_list_tasks(self, params: a2a.ListTasksRequest, context: Context) -> a2a.ListTasksResponse:
        with _serving(context) as visit:
            return await a2a_tasks.page_of(visit, params)

    async def on_cancel_task(self, params: a2a.CancelTaskRequest, context: Context) -> a2a.Task:
        with _serving(context) as visit:
            state = a2a_tasks.state_of(await a2a_tasks.get(visit, params.id))
            if state != "canceled":
                if state in ENDED or not await visit.door.database.read(TASKS.find, params.id):
                    raise errors.TaskNotCancelableError(f"Task {params.id} is {state}, and cannot be canceled")
                await visit.door.cancel(TaskHandle(visit.door.host, params.id))
            return await a2a_tasks.get(visit, params.id)

    async def on_create_task_push_notification_config(
        self, params: a2a.TaskPushNotificationConfig, context: Context
    ) -> a2a.TaskPushNotificationConfig:
        with _serving(context) as visit:
            task = await a2a_tasks.get(visit, params.task_id)
            hook = a2a_messages.webhook_from(params, _version(context), visit.origin)
            await register_webhook(visit.door.host, task.id, hook)
            return _config(task.id, hook)

    async def on_get_task_push_notification_config(
        self, params: a2a.GetTaskPushNotificationConfigRequest, context: Context
    ) -> a2a.TaskPushNotificationConfig:
        with _serving(context) as visit:
            for config in await _configs(visit, params.task_id):
                if config.id == (params.id or params.task_id):
                    return config
            raise errors.TaskNotFoundError(f"Task {params.task_id} has no such webhook")

    async def on_list_task_push_notification_configs(
        self, params: a2a.ListTaskPushNotificationConfigsRequest, context: Context
    ) -> a2a.ListTaskPushNotificationConfigsResponse:
        with _serving(context) as visit:
            return a2a.ListTaskPushNotificationConfigsResponse(configs=await _configs(visit, params.task_id))

    async def on_delete_task_push_notification_config(
        self, params: a2a.DeleteTaskPushNotificationConfigRequest, context: Context
    ) -> None:
        with _serving(context) as visit:
            task = await a2a_tasks.get(visit, params.task_id)
            await visit.door.database.write(webhooks.remove, task.id, params.id or task.id)

    async def on_get_extended_agent_card(
        self, params: a2a.GetExtendedAgentCardRequest, context: Context
    ) -> a2a.AgentCard:
        with _serving(context):
            raise errors.UnsupportedOperationError("This agent has only its public card")


@contextlib.contextmanager
def _serving(context: Context) -> Iterator[Visit]:
    state = context.state["request"]
    state.was_handled = True
    try:
        yield state.visit
    except errors.A2AError:
        raise
    except Refusal as refusal:
        if refusal.status == 404:
            raise errors.TaskNotFoundError(str(refusal)) from None
        state.refusal = refusal  # the route answers with its status
        raise errors.InternalError(str(refusal)) from None
    except UmweltenError as error:
        kind = errors.InvalidParamsError if isinstance(error, InputError) else errors.InternalError
        raise kind(masked(str(error))) from None
    except Exception:
        log.exception("An A2A request broke")
        raise errors.InternalError("The server's log has the cause") from None


def _version(context: Context) -> a2a_messages.Version:
    return "0.3" if "/" in context.state["method"] else "1.0"


async def _configs(visit: Visit, task_id: str) -> list[a2a.TaskPushNotificationConfig]:
    task = await a2a_tasks.get(visit, task_id)
    return [_config(task.id, row.hook) for row in await visit.door.database.read(webhooks.of_task, task.id)]


def _config(task_id: str, hook: Webhook) -> a2a.TaskPushNotificationConfig:
    """Its credentials are never given back."""
    found = {"id": hook.name or task_id, "taskId": task_id, "url": hook.url, "token": hook.token}
    proof = {"authentication": {"scheme": hook.scheme}} if hook.scheme else {}
    return ParseDict(found | proof, a2a.TaskPushNotificationConfig())
