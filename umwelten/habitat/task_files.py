"""A2A Tasks and webhooks that exist only as files, in tasks/ and push-notifications/. They are read, never changed."""

import hashlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from a2a.compat.v0_3 import conversions, types
from a2a.types import a2a_pb2 as a2a
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError

from umwelten.core.spec import Webhook
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.json_files import read_json_object
from umwelten.protocols.a2a_names import ABANDONED, ENDED, PARKED, long_state, short_state

log = logging.getLogger(__name__)
_UNREADABLE = (ConfigError, ParseError, ValueError, KeyError, TypeError, AttributeError)


def task_in_file(directory: WorkDirectory, task_id: str) -> dict[str, Any] | None:
    """In 1.0 JSON. One that was under way has lost its process, and shows as failed."""
    path = directory.root / "tasks" / f"{_name(task_id)}.task.json"
    return _read(path) if path.is_file() else None


def tasks_in_files(directory: WorkDirectory) -> list[dict[str, Any]]:
    return [task for path in directory.root.glob("tasks/*.task.json") if (task := _read(path))]


def webhooks_still_owed(directory: WorkDirectory) -> Iterator[tuple[str, Webhook]]:
    """Those of abandoned Tasks, whose receivers are waiting yet."""
    for path in directory.root.glob("push-notifications/*.push.json"):
        try:
            found = read_json_object(path)
            task = task_in_file(directory, found["taskId"]) or {}
            if ABANDONED in task.get("status", {}).get("message", {}).get("metadata", {}):
                for entry in found.get("entries") or [{"config": each} for each in found.get("configs", [])]:
                    yield task["id"], _webhook(task["id"], entry)
        except _UNREADABLE as error:
            log.warning("%s is passed over: %s", path, one_line(error))


def _webhook(task_id: str, entry: dict[str, Any]) -> Webhook:
    config = entry["config"]
    proof = config.get("authentication") or {}
    return Webhook(
        name=config.get("id") or task_id,
        url=config["url"],
        token=config.get("token") or "",
        scheme=proof.get("scheme") or next(iter(proof.get("schemes") or []), ""),
        credentials=proof.get("credentials") or "",
        version="1.0" if str(entry.get("wireVersion")).startswith("1") else "0.3",
    )


def _read(path: Path) -> dict[str, Any] | None:
    try:
        found = read_json_object(path)
        if found.get("version") == 2:
            task = MessageToDict(ParseDict(found["task"], a2a.Task(), ignore_unknown_fields=True))
        else:
            task = MessageToDict(conversions.to_core_task(types.Task.model_validate(found.get("task", found))))
        if short_state(task["status"].get("state", "")) not in (*ENDED, *PARKED):
            said: dict[str, Any] = {
                "messageId": f"{task['id']}-failed",
                "role": "ROLE_AGENT",
                "metadata": {ABANDONED: True},
            }
            said["parts"] = [{"text": "The server that had this Task stopped before finishing it. Send it again."}]
            task["status"] |= {"state": long_state("failed"), "message": said}
    except _UNREADABLE as error:
        log.warning("%s is passed over: %s", path, one_line(error))
        return None
    return task


def _name(task_id: str) -> str:
    return hashlib.sha256(task_id.encode()).hexdigest()
