"""The embedded Temporal server: a file-backed dev server on loopback, tuned for short steps."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from umwelten.infra.programs import TEMPORAL
from umwelten.infra.services import Launch, Service
from umwelten.infra.settings import settings

RETENTION_DAYS = 30

# The envelope's fields, as Keyword search attributes.
SEARCH_ATTRIBUTES = {
    "store": "UmweltenStore",
    "habitat": "UmweltenHabitat",
    "session_id": "UmweltenSession",
    "user_id": "UmweltenUser",
    "channel": "UmweltenChannel",
    "context_id": "UmweltenContext",
    "run_id": "UmweltenRun",
    "parent_task_id": "UmweltenParent",
}

# temporal/dynamic-config.yaml gives these to a real cluster, with the reason for each.
DYNAMIC_CONFIG = {
    "history.transferProcessorMaxPollRPS": "10000",
    "system.enableActivityEagerExecution": "true",
    "system.enableEagerWorkflowStart": "true",
}
# The server keeps thousands of workflows that have ended in memory, at about 40 KB each.
_ON_ONE_MACHINE = {"history.hostLevelCacheMaxSize": "1024"}


def _launch(folder: Path, ports: Sequence[int]) -> Launch:
    temporal = str(TEMPORAL.fetch())
    port, ui_port = map(str, ports)
    command = [temporal, "server", "start-dev", "--ip", "127.0.0.1", "--port", port, "--ui-port", ui_port]
    command += ["--db-filename", str(folder / "temporal.db"), "--log-level", "error"]
    # A power cut may cost Temporal its last commits. The store has them, and the reconciler acts on it.
    command += ["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=NORMAL"]
    for key, value in (DYNAMIC_CONFIG | _ON_ONE_MACHINE).items():
        command += ["--dynamic-config-value", f"{key}={value}"]
    for name in SEARCH_ATTRIBUTES.values():
        command += ["--search-attribute", f"{name}=Keyword"]
    keep_history = [temporal, "operator", "namespace", "update", "--address", f"127.0.0.1:{port}"]
    keep_history += [
        "--namespace",
        "default",
        "--retention",
        f"{RETENTION_DAYS * 24}h",
        "--disable-config-file",
    ]
    return Launch(command, {"TEMPORAL_NOTIFY_ON_NEW_VERSION": "false"}, keep_history)


EMBEDDED_TEMPORAL = Service("temporal", 2, _launch)


def workflows_page() -> str | None:
    """The Temporal UI's list of workflows, if it is known where that is. This blocks."""
    given = settings()
    ports = None if given.temporal_address else EMBEDDED_TEMPORAL.ports()
    base = given.temporal_ui_url or (ports and f"http://127.0.0.1:{ports[1]}")
    namespace = (given.temporal_address and os.environ.get("TEMPORAL_NAMESPACE")) or "default"
    return f"{base.rstrip('/')}/namespaces/{quote(namespace, safe='')}/workflows" if base else None
