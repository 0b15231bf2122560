"""A service whose users talk to Habitats: it learns where one is, signs a JWT, calls, and polls.

It starts a Habitat's server of its own to talk to. Its argument is a model.
"""

import hmac
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from typing import Annotated, Any

import httpx2
import jwt
import uvicorn
from cryptography.hazmat.primitives.asymmetric import ec
from fastapi import Depends, FastAPI, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel

KEY = ec.generate_private_key(ec.SECP256R1())
REGISTRY_SECRET = secrets.token_urlsafe()
LISTENER = socket.create_server(("127.0.0.1", 0))
ISSUER = f"http://127.0.0.1:{LISTENER.getsockname()[1]}"
ROOMS = {"planning": [{"author": "Ada", "text": "We ship on Thursday."}]}

app = FastAPI()
endpoints: dict[str, str] = {}
Bearer = Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]


class Announcement(BaseModel):
    habitatId: str
    endpoint: str
    name: str


class Wanted(BaseModel):
    limit: int


@app.get("/jwks.json")
def keys() -> dict[str, Any]:
    return {"keys": [jwt.algorithms.ECAlgorithm.to_jwk(KEY.public_key(), as_dict=True) | {"kid": "first"}]}


@app.post("/registry")
def register(announced: Announcement, bearer: Bearer) -> dict[str, bool]:
    if not hmac.compare_digest(bearer.credentials.encode(), REGISTRY_SECRET.encode()):
        raise HTTPException(401)
    is_new = announced.habitatId not in endpoints
    endpoints[announced.habitatId] = announced.endpoint
    return {"created": is_new}


@app.post("/api/agent/room-history")
def room_history(wanted: Wanted, bearer: Bearer) -> list[dict[str, str]]:
    """The Habitat calls back with the token of the user whom it is answering."""
    try:
        claims = jwt.decode(bearer.credentials, KEY.public_key(), ["ES256"], audience=list(endpoints))
    except jwt.PyJWTError:
        raise HTTPException(401) from None
    return ROOMS[claims["room"]][-wanted.limit :]


def call(habitat: str, user: str, room: str, method: str, params: object) -> Any:
    """Each request has a new token, which is good for one Habitat and five minutes."""
    claims = {"iss": ISSUER, "aud": habitat, "sub": user, "room": room, "exp": int(time.time()) + 300}
    headers = {"authorization": f"Bearer {jwt.encode(claims, KEY, 'ES256', {'kid': 'first'})}"}
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    reply = httpx2.post(f"{endpoints[habitat]}/a2a", json=request, headers=headers, timeout=120).raise_for_status()
    return reply.json()["result"]


def ask(habitat: str, user: str, room: str, run_id: str, text: str) -> Any:
    """Sent again with the same messageId, this would give the same Task."""
    message = {"messageId": str(uuid.uuid4()), "contextId": room, "role": "ROLE_USER", "parts": [{"text": text}]}
    sending = {"message": message | {"metadata": {"runId": run_id}}, "configuration": {"returnImmediately": True}}
    task = call(habitat, user, room, "SendMessage", sending)["task"]
    while task["status"]["state"] in ("TASK_STATE_SUBMITTED", "TASK_STATE_WORKING"):
        time.sleep(0.5)
        task = call(habitat, user, room, "GetTask", {"id": task["id"]})
    return task


def main(model: str, folder: str) -> None:
    service = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    threading.Thread(target=service.run, args=[[LISTENER]], daemon=True).start()
    trust = {"AUDIENCE": "helper", "ISSUER": ISSUER, "JWKS_URL": f"{ISSUER}/jwks.json"}
    environment = os.environ | {f"HABITAT_AUTH_{name}": value for name, value in trust.items()}
    serve = [sys.executable, "-m", "umwelten", "habitat", "serve", "--port", "0", "-w", folder, "-m", model]
    with subprocess.Popen(serve, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            url = next(line.split()[3] for line in server.stderr if line.startswith("Serving"))
            # Whoever starts a Habitat announces it.
            announcement = {"habitatId": "helper", "name": "Helper", "endpoint": url}
            proof = {"authorization": f"Bearer {REGISTRY_SECRET}"}
            receipt = httpx2.post(f"{ISSUER}/registry", json=announcement, headers=proof)
            print(receipt.json())  # prints: {'created': True}
            task = ask("helper", "grace", "planning", "run-1", "By the room's history, when do we ship?")
            print(task["metadata"]["runId"], task["status"]["state"])  # prints: run-1 TASK_STATE_COMPLETED
            print(task["status"]["message"]["parts"][0]["text"])  # prints: Thursday
        finally:
            server.terminate()


with tempfile.TemporaryDirectory() as scratch:
    main(sys.argv[1] if sys.argv[1:] else "ollama:qwen3:4b", scratch)
