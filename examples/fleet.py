"""A habitat's life in a fleet: create, start, call, poll, its Source Session, dormancy, and waking up.

It needs Docker, and builds the habitat image if that is missing. Its argument is a model.
"""

import asyncio
import os
import sys
import tempfile
import uuid
from typing import Any

import httpx2

from umwelten import Gaia

os.environ["GAIA_IDLE_REAP_MINUTES"] = "0.05"


async def rpc(habitat: httpx2.AsyncClient, method: str, **params: Any) -> Any:
    reply = await habitat.post("/a2a", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    return reply.raise_for_status().json()["result"]


async def call(habitat: httpx2.AsyncClient, text: str, run_id: str) -> Any:
    """Send a message without waiting, and poll its Task."""
    message = {"kind": "message", "role": "user", "messageId": str(uuid.uuid4()), "contextId": "garden"}
    message |= {"parts": [{"kind": "text", "text": text}], "metadata": {"runId": run_id}}
    task = await rpc(habitat, "message/send", message=message, configuration={"blocking": False})
    print(f"Task {task['id']} is {task['status']['state']}")
    while task["status"]["state"] in ("submitted", "working"):
        await asyncio.sleep(0.2)
        task = await rpc(habitat, "tasks/get", id=task["id"])
    print(f"Task {task['id']} is {task['status']['state']}: {task['status']['message']['parts'][0]['text']}")
    return task


async def show_ids(habitat: httpx2.AsyncClient, task_id: str) -> str:
    task = (await habitat.get(f"/tasks/{task_id}")).raise_for_status().json()
    print(
        "  " + " ".join(f"{name}={task[name]}" for name in ("habitat", "user_id", "run_id", "context_id", "session_id"))
    )
    return str(task["session_id"])


async def live(gaia: Gaia) -> None:
    created = await gaia.create("beekeeper", name="Beekeeper")
    print(f"beekeeper is {created['state']}, with the volume {created['volume']}")
    started = await gaia.wake("beekeeper")
    print(f"beekeeper is {started['state']}, in the container {started['container']}")  # prints: beekeeper is awake

    # Ada is no operator. Gaia passes her on under a token of her own, which is good at this habitat alone.
    async with client(f"{gaia.url}/api/habitats/beekeeper", gaia.token("ada")) as habitat:
        task = await call(habitat, "Remember this: my hive is called Juniper.", "run-1")
        session = await show_ids(habitat, task["id"])  # prints: habitat=beekeeper user_id=ada run_id=run-1
        messages = (await habitat.get(f"/sessions/{session}/messages")).raise_for_status().json()["messages"]
        print(f"Source Session {session} has {len(messages)} messages")  # prints: garden@ada has 2 messages

        while (await gaia.status("beekeeper"))["state"] != "dormant":
            await asyncio.sleep(0.2)
        print("beekeeper is dormant, and has no container")

        task = await call(habitat, "What is my hive called?", "run-2")  # prints: Your hive is called Juniper.
        await show_ids(habitat, task["id"])  # prints: run_id=run-2 context_id=garden session_id=garden@ada


def client(url: str, token: str) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(base_url=url, headers={"authorization": f"Bearer {token}"}, timeout=None, trust_env=False)


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with await Gaia.start(folder, port=0, model=sys.argv[1] if sys.argv[1:] else None) as gaia:
            async with client(gaia.url, gaia.token("operator", operator=True)) as api:
                if not (await api.get("/api/docker/status")).json()["imageExists"]:
                    print("Building the image, which takes a few minutes:", (await api.post("/api/docker/build")).text)
            try:
                await live(gaia)
            finally:
                await gaia.remove("beekeeper", delete_volume=True)


asyncio.run(main())
