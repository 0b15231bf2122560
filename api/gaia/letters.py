"""The A2A that Gaia speaks for a habitat which is not awake: a message as a letter, and an ask as a Task."""

import copy
import uuid
from dataclasses import dataclass
from typing import Any, Self

from a2a.compat.v0_3 import conversions
from a2a.types import a2a_pb2 as a2a
from google.protobuf.json_format import MessageToDict, ParseDict
from pydantic_core import to_json

from umwelten.api.common.json_rpc import error_reply, is_an_id
from umwelten.core.spec import Webhook
from umwelten.core.task import checked_id, task_id_for
from umwelten.gaia import asks
from umwelten.habitat.a2a_view import with_whole_numbers
from umwelten.habitat.threads import checked_context
from umwelten.habitat.webhooks import checked_webhook
from umwelten.infra.errors import InputError
from umwelten.infra.json_types import Json
from umwelten.protocols.a2a_names import WAITING_FOR

_SENDING = ("message/send", "SendMessage", "message/stream", "SendStreamingMessage")
_STREAMING = ("message/stream", "SendStreamingMessage", "tasks/resubscribe", "SubscribeToTask")


@dataclass(frozen=True)
class Call:
    """A JSON-RPC request, in 0.3 or 1.0."""

    request: Json

    @classmethod
    def of(cls, given: object) -> Self:
        if not (
            isinstance(given, dict)
            and isinstance(given.get("method"), str)
            and isinstance(given.get("params", {}), dict)
        ):
            raise InputError("A request is one JSON-RPC object with a method; batches are not supported")
        if not is_an_id(given.get("id")):
            raise InputError("A request's id is a text or a number that is not too large")
        return cls(given)

    @property
    def method(self) -> str:
        return str(self.request["method"])

    @property
    def is_old(self) -> bool:
        return "/" in self.method

    @property
    def streams(self) -> bool:
        return self.method in _STREAMING

    @property
    def sends(self) -> bool:
        return self.method in _SENDING

    @property
    def begins_a_task(self) -> bool:
        return self.method in _SENDING and not self.task_id

    @property
    def task_id(self) -> str | None:
        params = self._part("message") if self.method in _SENDING else self.request.get("params", {})
        return next((params[key] for key in ("taskId", "task_id", "id") if isinstance(params.get(key), str)), None)

    @property
    def insists_on_waiting(self) -> bool:
        wishes = self._part("configuration")
        return wishes.get("blocking") is True or wishes.get("returnImmediately") is False

    def with_a_context(self) -> Self:
        """Gaia has to name it before the habitat could."""
        message = self._part("message")
        is_the_users = message.get("role") in (["user"] if self.is_old else ["ROLE_USER", a2a.ROLE_USER])
        if not (is_the_users and isinstance(message.get("parts"), list) and message["parts"]):
            raise InputError("A message needs the user's role and at least one part")
        given = message.get("contextId") or message.get("context_id") or str(uuid.uuid4())
        request = copy.copy(self.request)
        whole = {key: value for key, value in message.items() if key != "context_id"}
        request["params"] = request["params"] | {"message": whole | {"contextId": checked_context(str(given))}}
        return type(self)(request)

    def as_task(self, habitat_id: str, user_id: str) -> Json:
        """The Task that the habitat will make of it, with the same id."""
        message = self._part("message")
        message_id = checked_id("A messageId", message.get("messageId") or message.get("message_id"))
        ids = {"taskId": task_id_for(habitat_id, user_id, message_id), "contextId": message["contextId"]}
        texts = [
            {"text": it["text"]} for it in message["parts"] if isinstance(it, dict) and isinstance(it.get("text"), str)
        ]
        history = [{"messageId": message_id, "role": "ROLE_USER", "parts": texts, **ids}] if texts else []
        return asks.in_state({"id": ids["taskId"], "contextId": ids["contextId"], "history": history}, "submitted")

    def as_letter(self) -> Json:
        """The same message, for which nobody waits."""
        wishes = {key: value for key, value in self._part("configuration").items() if key != "return_immediately"}
        wishes |= {"blocking": False} if self.is_old else {"returnImmediately": True}
        params = self.request["params"] | {"configuration": wishes}
        return {"jsonrpc": "2.0", "id": 1, "method": "message/send" if self.is_old else "SendMessage", "params": params}

    def webhook(self, task_id: str, origin: str) -> Json | None:
        wishes = self._part("configuration")
        if not isinstance(
            given := wishes.get("pushNotificationConfig") or wishes.get("taskPushNotificationConfig"), dict
        ):
            return None
        try:
            proof = given.get("authentication") or {}
            fields = {"name": given.get("id") or task_id, "url": given.get("url"), "token": given.get("token")}
            fields |= {"scheme": proof.get("scheme") or (proof.get("schemes") or [None])[0], "origin": origin}
            fields |= {"credentials": proof.get("credentials"), "version": "0.3" if self.is_old else "1.0"}
            hook = Webhook.model_validate({name: value for name, value in fields.items() if value})
        except (ValueError, AttributeError, LookupError, TypeError):
            raise InputError("The push notification config needs a url, and text for its other fields") from None
        return checked_webhook(hook).model_dump(mode="json")

    def showing(self, task: Json, origin: str, waiting_for: str | None = None) -> Json:
        """The reply that gives this Task."""
        parsed = ParseDict(task, a2a.Task(), ignore_unknown_fields=True)
        for part in (part for artifact in parsed.artifacts for part in artifact.parts if part.url.startswith("/")):
            part.url = origin + part.url
        parsed.metadata.update({WAITING_FOR: waiting_for} if waiting_for else {})
        if isinstance(
            length := (self._part("configuration") or self.request.get("params", {})).get("historyLength"), int
        ):
            del parsed.history[: max(0, len(parsed.history) - length)]
        if self.is_old:
            return self._reply(
                conversions.to_compat_task(parsed).model_dump(mode="json", by_alias=True, exclude_none=True)
            )
        return self._reply(
            {"task": MessageToDict(parsed)} if self.method in (*_SENDING, *_STREAMING) else MessageToDict(parsed)
        )

    def ending(self, task: Json) -> Json:
        """A stream's last event."""
        status = ParseDict(task["status"], a2a.TaskStatus(), ignore_unknown_fields=True)
        update = a2a.TaskStatusUpdateEvent(task_id=task["id"], context_id=task["contextId"], status=status)
        if not self.is_old:
            return self._reply({"statusUpdate": MessageToDict(update)})
        old = conversions.to_compat_task_status_update_event(update)
        return self._reply(old.model_dump(mode="json", by_alias=True, exclude_none=True) | {"final": True})

    def refusing(self, code: int, cause: str) -> Json:
        return error_reply(code, cause, self.request.get("id"))

    def _reply(self, result: Json) -> Json:
        return {"jsonrpc": "2.0", "id": self.request.get("id"), "result": with_whole_numbers(to_json(result))}

    def _part(self, name: str) -> dict[str, Any]:
        return found if isinstance(found := self.request.get("params", {}).get(name), dict) else {}
