"""The Docker engine. Its failures come out as named Problems, and every call blocks."""

import contextlib
import socket
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import docker
import requests
from docker.context import ContextAPI
from docker.errors import APIError, DockerException, NotFound
from docker.utils import kwargs_from_env

from umwelten.gaia.problems import Problem
from umwelten.infra.errors import one_line

PORT = 8080
TIMEOUT_SECONDS = 120
SHOWN_LINES = 40
_CONNECTIONS = 64


@dataclass(frozen=True)
class Container:
    id: str
    name: str
    status: str
    exit_code: int
    ran_out_of_memory: bool
    labels: Mapping[str, str]
    environment: list[str]
    port: int | None
    """Where 8080 is published."""
    addresses: Mapping[str, str]
    """By network."""

    @property
    def is_running(self) -> bool:
        return self.status in ("running", "paused", "restarting")


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except APIError as error:
        raise Problem("docker-refused", f"Docker refused: {one_line(error.explanation or error)}") from None
    except (DockerException, requests.RequestException) as error:
        cause: BaseException = error
        while cause.__context__:
            cause = cause.__context__
        reason = getattr(cause, "strerror", None) or one_line(cause, 200)
        raise Problem("no-docker", f"No Docker engine answers ({reason}); start one, or set DOCKER_HOST") from None


class DockerEngine:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = dict(environ)
        self._api: docker.APIClient | None = None
        self._connecting = threading.Lock()

    @property
    def api(self) -> Any:
        """The engine of DOCKER_HOST, or else of the current Docker context. Use it within `explained`."""
        with self._connecting:
            if self._api is None:
                where = kwargs_from_env(self._environ)
                if "base_url" not in where and (context := ContextAPI.get_current_context()) and context.Host:
                    where = {"base_url": context.Host, "tls": context.TLSConfig}
                self._api = docker.APIClient(**where, timeout=TIMEOUT_SECONDS, max_pool_size=_CONNECTIONS)
            return self._api

    def version(self) -> str:
        with explained():
            return str(self.api.version()["Version"])

    def image_id(self, name: str) -> str | None:
        with explained(), contextlib.suppress(NotFound):
            return str(self.api.inspect_image(name)["Id"])
        return None

    def find(self, name: str) -> Container | None:
        with explained():
            try:
                found = self.api.inspect_container(name)
            except NotFound:
                return None
        state, network = found["State"], found["NetworkSettings"]
        published = (network["Ports"] or {}).get(f"{PORT}/tcp")
        return Container(
            found["Id"],
            found["Name"].lstrip("/"),
            state["Status"],
            state["ExitCode"],
            state["OOMKilled"],
            found["Config"]["Labels"] or {},
            found["Config"]["Env"] or [],
            int(published[0]["HostPort"]) if published else None,
            {name: each["IPAddress"] for name, each in (network["Networks"] or {}).items()},
        )

    def around_us(self) -> Container | None:
        """The container in which this process runs, if it is one of this engine's."""
        found = self.find(name := socket.gethostname())
        return found if found and found.id.startswith(name) and len(name) >= 12 else None

    def names(self, **filters: str) -> list[str]:
        """Of the running containers that match."""
        with explained():
            return [each["Names"][0].lstrip("/") for each in self.api.containers(filters=filters)]

    def logs(self, container: Container, tail: int) -> str:
        with explained(), contextlib.suppress(NotFound):
            return str(self.api.logs(container.id, tail=tail).decode(errors="replace"))
        return ""

    def ending_of(self, container: Container | None) -> Problem:
        """Of one that should be running."""
        if container is None:
            return Problem("crashed", "Its container was removed")
        cause = (
            "ran out of memory (GAIA_MEMORY)" if container.ran_out_of_memory else f"exited with {container.exit_code}"
        )
        return Problem("crashed", f"Its container {cause}", self.logs(container, SHOWN_LINES))

    def stop(self, container: Container, seconds: int) -> None:
        with explained(), contextlib.suppress(NotFound):
            self.api.stop(container.id, timeout=seconds)

    def remove(self, container: Container) -> None:
        with explained(), contextlib.suppress(NotFound):
            try:
                self.api.remove_container(container.id, force=True)
            except APIError as error:
                if "already in progress" not in str(error.explanation):
                    raise
                self.api.wait(container.id, condition="removed")

    def volume_labels(self, name: str) -> Mapping[str, str] | None:
        """None if there is no such volume."""
        with explained(), contextlib.suppress(NotFound):
            return dict(self.api.inspect_volume(name)["Labels"] or {})
        return None

    def remove_volume(self, name: str) -> None:
        with explained(), contextlib.suppress(NotFound):
            self.api.remove_volume(name)

    def gateway_of(self, network: str, labels: Mapping[str, str]) -> str | None:
        """Makes the network if it is missing."""
        with explained():
            try:
                found = self.api.inspect_network(network)
            except NotFound:
                found = self.api.inspect_network(self.api.create_network(network, labels=dict(labels))["Id"])
        gateways = (each.get("Gateway", "") for each in found["IPAM"]["Config"] or ())
        return next((each for each in gateways if "." in each), None)
