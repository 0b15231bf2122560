"""Gaia: an ordinary Habitat with a fleet, and its server."""

import asyncio
import contextlib
import json
import os
import socket
import uuid
from typing import IO, Any, Self

from starlette.types import ASGIApp

from umwelten.api.common.running import bind, run_app, url_of
from umwelten.api.gaia.app import build_apps
from umwelten.api.gaia.closing import Closing
from umwelten.api.gaia.office import Office
from umwelten.api.habitat.door import Door
from umwelten.core.engine import default_engine
from umwelten.core.models.resolve import Model
from umwelten.core.store import records
from umwelten.gaia import address, views
from umwelten.gaia.asks import Asker
from umwelten.gaia.changes import Changes
from umwelten.gaia.credentials import Credentials
from umwelten.gaia.directory import Call
from umwelten.gaia.fleet import Fleet
from umwelten.gaia.importing import read_registry
from umwelten.gaia.reaching import reach
from umwelten.gaia.tools.sets import fleet_tools
from umwelten.habitat.habitat import Habitat
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError, ServiceError
from umwelten.infra.files import try_lock_file, write_atomically
from umwelten.infra.processes import login_name
from umwelten.infra.threads import BackgroundLoop, in_thread
from umwelten.infra.tokens import OwnKey
from umwelten.protocols.a2a_client import Listener

_PORT_FOR_HABITATS = "port-for-habitats"
_FIRST_STIMULUS = """\
---
role: Gaia, the keeper of a fleet of agents
objective: create and look after habitats, and put questions to the one that knows best
---

Each habitat is an agent in a container of its own. It sleeps when it is idle, and asking it wakes it.
If one cannot start, read its status and its log before you try again.
"""


class Gaia:
    """Get one from `await Gaia.start(...)`. As a context manager, it closes itself."""

    habitat: Habitat
    """Gaia's own agent, which has the fleet's tools."""
    url: str

    def __init__(self, habitat: Habitat, listener: socket.socket, lock: IO[bytes]) -> None:
        self.habitat, self.url = habitat, address.reachable(url_of(listener))
        self._listener, self._lock, self._directory = listener, lock, habitat._host.directory
        self._background = BackgroundLoop("umwelten-gaia")
        self._serving: list[asyncio.Task[None]] = []
        self._ports: dict[str, int | None] = {}
        self._stopping, self._is_closed = asyncio.Event(), False

    @classmethod
    async def start(
        cls,
        data_dir: str | os.PathLike[str] = address.DATA_DIR,
        *,
        host: str = "127.0.0.1",
        port: int = address.PORT,
        model: Model | None = None,
        provider: str | None = None,
        moved: bool = False,
    ) -> Self:
        """Open a data directory, creating or importing it on first use, and serve it. It needs no Docker until a start.

        Args:
            port: 0 takes any that is free.
            model: Gaia's own, and that of a habitat which is given none.
            moved: The directory has been moved here, and no copy of it runs.
        """
        directory = WorkDirectory.locate(data_dir, None, "HABITAT", address.DATA_DIR)
        with contextlib.ExitStack() as undo:
            lock = undo.enter_context(await in_thread(lambda: _claim(directory)))
            listener = undo.enter_context(bind(host, port))
            gaia = cls(await Habitat.create(directory.root, model=model, provider=provider), listener, lock)
            try:
                await gaia._background.run(gaia._open(moved))
            except BaseException:
                await gaia.close()
                raise
            undo.pop_all()
        return gaia

    async def create(self, id: str, **fields: Any) -> dict[str, Any]:
        """A dormant habitat. The fields are those of the REST route, also in snake_case."""
        await in_thread(lambda: self._fleet.add(Changes.of(fields | {"id": id}).as_entry(), login_name()))
        return await self.status(id)

    async def status(self, id: str) -> dict[str, Any]:
        return await in_thread(lambda: views.view_of(self._fleet.grounds, self._fleet.registry.find(id)))

    async def habitats(self) -> list[dict[str, Any]]:
        members = sorted(self._fleet.registry.members.items())
        return await in_thread(lambda: [views.view_of(self._fleet.grounds, each) for _, each in members])

    async def wake(self, id: str) -> dict[str, Any]:
        """Returns when it is ready. Raises ServiceError with the cause if it cannot start."""
        return await self.status((await self._fleet.awake(id)).id)

    async def stop(self, id: str) -> dict[str, Any]:
        return await self.status((await self._fleet.stop(id)).id)

    async def remove(self, id: str, *, delete_volume: bool = False) -> None:
        await self._fleet.remove(id, login_name(), with_volume=delete_volume)

    async def logs(self, id: str, tail: int = 100) -> str:
        return await in_thread(lambda: views.logs_of(self._fleet.grounds, self._fleet.registry.find(id), tail))

    async def set_secret(self, name: str, value: str, *, habitat: str | None = None) -> None:
        """In the master vault, or in that habitat's own."""
        await in_thread(lambda: Credentials(self._fleet, login_name()).set_secret(name, value, habitat))

    async def ask(self, id: str, message: str, *, session: str | None = None) -> str:
        """Its answer, to an operator. Raises ServiceError if its Task fails, or waits for a person."""
        letter = {"messageId": str(uuid.uuid4()), "contextId": session, "parts": [{"text": message}]}
        async with await reach(self._fleet, id, Asker(login_name(), True)) as remote:
            reply = await remote.send(letter, Listener())
        if reply.state != "completed":
            raise ServiceError(f"Task {reply.task_id} of {id} is {reply.state}. {reply.text}".strip())
        return reply.text

    def token(self, user_id: str, *, operator: bool = False, seconds: float = 3600) -> str:
        """For `url`, like `umwelten token`."""
        return address.token_for(self._directory, user_id, operator, seconds)

    async def close(self) -> None:
        """Habitats that are awake go on with their work, and the next Gaia finds them."""
        if not self._is_closed:
            self._is_closed = True
            await self._background.run(self._close())
            self._background.loop.call_soon_threadsafe(self._background.loop.stop)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _open(self, has_moved: bool) -> None:
        engine, host = await default_engine(), self.habitat._host
        self._fleet = fleet = await in_thread(
            lambda: Fleet(self.habitat, engine, self._background, has_moved=has_moved)
        )
        OwnKey(self._directory.token_key).create(replace=False)
        self._door, self._office = Door(self.habitat), Office(fleet)
        whole, self._inner = build_apps(self._door, self._office)
        fleet.url, fleet.grounds.site.port = self.url, self._listener.getsockname()[1]
        fleet.grounds.site.listen = lambda at: self._background.submit(self._listen(at)).result()
        host.directory_service = lambda call: self._office.directory.through_gaia(
            Call.model_validate(call), self.url, login_name()
        )
        host.mount("the fleet", fleet_tools(fleet))
        await self._serve(whole, self._listener)
        await host.lease.hold()
        host.steward = fleet
        await self.habitat.serve()
        write_atomically(address.file_of(self._directory), json.dumps({"url": self.url}))

    async def _serve(self, app: ASGIApp, listener: socket.socket) -> None:
        has_started, closing = asyncio.Event(), Closing(app)

        async def until_closed() -> None:
            has_started.set()
            await self._stopping.wait()
            closing.close()

        self._serving.append(serving := asyncio.create_task(run_app(closing, listener, until_closed)))
        await asyncio.wait([serving, asyncio.create_task(has_started.wait())], return_when=asyncio.FIRST_COMPLETED)

    async def _listen(self, at: str) -> int | None:
        """On the port of last time, which the habitats that have stayed awake still dial."""
        database = self.habitat._host.database
        if at not in self._ports:
            self._ports[at] = None
            for port in (await database.read(records.get, _PORT_FOR_HABITATS, ""), *address.spare_ports()):
                with contextlib.suppress(ConfigError):
                    if port:
                        await self._serve(self._inner, bind(at, port))
                        await database.write(records.put, _PORT_FOR_HABITATS, "", port)
                        self._ports[at] = port
                        break
        return self._ports[at]

    async def _close(self) -> None:
        host = self.habitat._host
        if host.steward:
            await self._door.drain()
        await self.habitat.close()  # its running steps may need the proxy in order to finish
        self._stopping.set()
        await asyncio.gather(*self._serving, return_exceptions=True)
        if host.steward:
            await self._fleet.close()
            await self._office.http.aclose()
        host.steward = host.directory_service = None
        host.mount("the fleet", ())
        self._listener.close()
        self._lock.close()


def _claim(directory: WorkDirectory) -> IO[bytes]:
    """A directory that cannot be imported is left as it was."""
    directory.prepare(onboard=False)
    read_registry(directory)
    directory.vault.read()
    is_new = not directory.persona_files(directory.config())
    directory.make_store_folder()
    if (lock := try_lock_file(address.lock_of(directory))) is None:
        raise ConfigError(f"A Gaia is already running in {directory.root}")
    if is_new:
        write_atomically(directory.root / "STIMULUS.md", _FIRST_STIMULUS, replace=False)
    write_atomically(directory.config_file, '{\n  "name": "Gaia"\n}\n', replace=False)
    address.file_of(directory).unlink(missing_ok=True)
    return lock
