"""Making a habitat's container, and taking it away. Each of these can be cut off anywhere and done again."""

import contextlib
import hashlib
import json
import socket
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from umwelten.gaia import launch as launching
from umwelten.gaia import sources
from umwelten.gaia.archives import USER, write_tar
from umwelten.gaia.docker_engine import PORT, Container, explained
from umwelten.gaia.grounds import Grounds
from umwelten.gaia.launch import Launch
from umwelten.gaia.member import UP, Member
from umwelten.gaia.passes import key_of
from umwelten.gaia.problems import Problem
from umwelten.gaia.site import FLEET, LAUNCH
from umwelten.gaia.transfer import volume_in
from umwelten.habitat import provision, seed
from umwelten.infra.files import write_atomically
from umwelten.infra.masking import masked
from umwelten.infra.settings import settings

PORTS = range(7440, 7500)
KEPT_LINES = 1000
_TAKEN = ("port is already allocated", "address already in use", "ports are not available")


def stop_seconds() -> int:
    """Open requests and running steps each get the grace period."""
    return round(settings().grace_seconds * 2 + 10)


class Containers:
    """Its methods block."""

    def __init__(self, grounds: Grounds) -> None:
        self._grounds, self._engine, self._site = grounds, grounds.engine, grounds.site

    def start(self, member: Member) -> None:
        """The one start sequence. A container that runs as this one would is kept."""
        grounds = self._grounds
        bound = grounds.vaults.resolve(member.entry)
        for each in member.entry.contract.capabilities:
            grounds.catalogue.check(each)
        self._site.gaia_url(afresh=True)
        launch = launching.intended(grounds, member)
        self.check_image(launch.image)
        secrets, found = launch.secrets | bound, self._site.container_of(member.id)
        if not (found and found.status == "running" and found.labels.get(LAUNCH) == launch.digest):
            self.retire(member)
            self._prepare_volume(member, launch.image)
            found = self._run(grounds.registry.members[member.id], launch, secrets)
            grounds.audit.note("start_habitat", None, habitatId=member.id, secrets=sorted(secrets))
        started = {"launched": launch.digest, "given": sorted(launch.secrets), "seeded_refresh": member.refreshes}
        # One that has ended already has no port. The next step finds out why it has.
        port = found.port or grounds.registry.members[member.id].port
        grounds.registry.set(member.id, **started, port=port, is_stale=False, has_container=True)

    def retire(self, member: Member, *, is_leaving_by_itself: bool = False) -> None:
        """Stop its container gently, keep the end of its log, and remove it."""
        deadline = time.monotonic() + (stop_seconds() if is_leaving_by_itself else 0)
        while (found := self._site.container_of(member.id)) and found.is_running and time.monotonic() < deadline:
            time.sleep(0.1)
        if found:
            if found.is_running:
                self._engine.stop(found, 0 if is_leaving_by_itself else stop_seconds())
            if text := self._engine.logs(found, KEPT_LINES):
                (file := self._grounds.log_file_of(member.id)).parent.mkdir(exist_ok=True)
                write_atomically(file, masked(text), mode=0o600)
            self._engine.remove(found)
        self._grounds.registry.set(member.id, has_container=False)

    def take_over(self, member: Member) -> Member:
        """Of a habitat from registry.json. Its old container is known by its key, and any other is left alone."""
        old = self._engine.find(f"gaia-{member.id}") if member.inherits else None
        if old and FLEET not in old.labels and f"HABITAT_API_KEY={key_of(member)}" in old.environment:
            self._engine.stop(old, stop_seconds())
            self._engine.remove(old)
        elif old and FLEET not in old.labels:
            return member
        labels = self._engine.volume_labels(volume := f"gaia-{member.id}-data") if member.inherits else None
        return member if labels is None or FLEET in labels else self._grounds.registry.set(member.id, volume=volume)

    def check_image(self, image: str) -> None:
        if self._engine.image_id(image) is None:
            remedy = "`umwelten gaia build` makes it" if image == self._grounds.options.image else "build or pull it"
            raise Problem("missing-image", f"Docker has no image {image}; {remedy}")

    @contextlib.contextmanager
    def holding_volume(self, member: Member, image: str, **options: Any) -> Iterator[str]:
        """A container without a network that has the volume, for as long as the block lasts. It is not started."""
        self._grounds.registry.set(member.id, has_container=True)
        with explained():
            powers = {"cap_drop": ["ALL"], "cap_add": options.pop("cap_add", None), "network_mode": "none"}
            yield self._create(member, image, powers, labels=self._site.labels_of(member.id), **options)
        self.retire(member)

    def _prepare_volume(self, member: Member, image: str) -> None:
        member = self.take_over(member)
        if users := self._engine.names(volume=member.volume):
            raise Problem("volume-in-use", f"The volume {member.volume} is in use by the container {users[0]}")
        with explained():
            self._engine.api.create_volume(member.volume, labels=self._site.labels_of(member.id))
        if member.inherits:
            chown = {"entrypoint": ["chown", "-Rh", f"{USER}:{USER}", "/data"], "user": "0"}
            with self.holding_volume(member, image, **chown, cap_add=["CHOWN", "DAC_READ_SEARCH"]) as helper:
                self._put(helper, _old_sessions(self._grounds.directory.sessions / member.id))
                self._engine.api.start(helper)
                if self._engine.api.wait(helper, timeout=None)["StatusCode"]:
                    raise Problem(
                        "docker-refused", f"The files of {member.volume} could not be given to the habitat's user"
                    )
            self._grounds.registry.set(member.id, inherits=False)
        if member.unpack:
            with self.holding_volume(member, image) as helper, volume_in(Path(member.unpack)) as files:
                self._engine.api.put_archive(helper, "/data", files)
            self._grounds.registry.set(member.id, unpack=None, is_copy=True)
            Path(member.unpack).unlink(missing_ok=True)

    def _run(self, member: Member, launch: Launch, secrets: dict[str, str]) -> Container:
        options, refused = self._grounds.options, set[int]()
        variables = launching.environment(self._grounds, member, launch, secrets)
        confinement = {
            "cap_drop": ["ALL"],
            "security_opt": ["no-new-privileges"],
            "init": True,
            "mem_limit": options.memory_bytes,
            "memswap_limit": options.memory_bytes,
            "cpu_period": 100_000,
            "cpu_quota": max(1000, round(options.cpus * 100_000)),
            "pids_limit": options.processes,
            "log_config": {"type": "json-file", "config": {"max-size": "10m", "max-file": "2"}},
            "network_mode": self._site.network,
        }
        usual = {"environment": variables, "labels": launch.labels | {LAUNCH: launch.digest}, "ports": [PORT]}
        with tempfile.TemporaryDirectory(prefix="umwelten-seed-") as scratch:
            files = self._seed(member, launch, secrets, Path(scratch))
            while True:
                port = self._reserve_port(member, refused)
                try:
                    with explained():
                        host = confinement | {"port_bindings": {PORT: ("127.0.0.1", port)}}
                        made = self._create(member, launch.image, host, user=f"{USER}:{USER}", **usual)
                        self._put(made, files)
                        self._engine.api.start(made)
                    if found := self._engine.find(made):
                        return found
                    raise self._engine.ending_of(None)
                except Problem as problem:
                    is_taken = port and any(each in str(problem).lower() for each in _TAKEN)
                    # A request of a Gaia that was killed may have made one of that name a moment ago.
                    if not (is_taken or "is already in use by container" in str(problem)):
                        raise
                    refused |= {port} if port and is_taken else set()
                    self.retire(member)

    def _create(self, member: Member, image: str, host: dict[str, Any], **options: Any) -> str:
        api, name = self._engine.api, self._site.name_of(member.id)
        host_config = api.create_host_config(binds={member.volume: {"bind": "/data", "mode": "rw"}}, **host)
        made = api.create_container(image, name=name, host_config=host_config, use_config_proxy=True, **options)
        return str(made["Id"])

    def _put(self, container: str, files: dict[str, bytes | Path]) -> None:
        with tempfile.TemporaryFile() as packed:
            write_tar(packed, files)
            packed.seek(0)
            self._engine.api.put_archive(container, "/data", packed)

    def _seed(self, member: Member, launch: Launch, secrets: dict[str, str], scratch: Path) -> dict[str, bytes | Path]:
        is_refreshing, bundles = member.refreshes != member.refreshed, {}
        files: dict[str, bytes | Path] = {provision.NEEDS_REFRESH: b""} if is_refreshing else {}
        for url in member.entry.repositories():
            if (folder := sources.local_folder(url)) and (is_refreshing or url not in member.bundled):
                name = f"{hashlib.sha256(url.encode()).hexdigest()[:16]}.bundle"
                try:
                    sources.bundle(folder, scratch / name)
                    bundles[url], files[f"{seed.FOLDER}/{name}"] = name, scratch / name
                except Problem:
                    if url not in member.bundled and (member.entry.bridge or url == member.entry.contract.git_url):
                        raise
        self._grounds.registry.set(member.id, seeded_bundles=list(bundles))
        plan = seed.Seed(
            config=launching.with_a_model(launch.config),
            forget=sorted({*secrets, *member.taken_back}),
            bundles=bundles,
            bridge=member.entry.bridge,
            is_copy=member.is_copy,
        )
        return files | {f"{seed.FOLDER}/{seed.FILE}": json.dumps(plan.model_dump(by_alias=True)).encode()}

    def _reserve_port(self, member: Member, refused: set[int]) -> int | None:
        """Its last one, else the lowest that no other has had, else any. None leaves the choice to Docker."""
        with self._grounds.registry.editing() as edit:
            others = [each for each in edit.members.values() if each.id != member.id]
            taken = refused | {each.port for each in others if each.state in UP and each.has_container}
            used = {each.port for each in others}
            choices = sorted(PORTS, key=lambda each: (each != member.port, each in used))
            port = next((each for each in choices if each not in taken and _is_free(each)), None)
            edit.set(member.id, port=port, has_container=True)
        return port


def _old_sessions(folder: Path) -> dict[str, bytes | Path]:
    """They lay on the host, and now go with the volume."""
    found = (each for each in folder.rglob("*") if each.is_file() and each.resolve().is_relative_to(folder.resolve()))
    return {f"sessions/{each.relative_to(folder)}": each for each in found}


def _is_free(port: int) -> bool:
    with socket.socket() as probe, contextlib.suppress(OSError):
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind(("127.0.0.1", port))
        return True
    return False
