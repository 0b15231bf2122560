"""The grounds: the parts of one Gaia, on which its fleet, its lifecycles and its Directory all work."""

import secrets
import threading
from collections.abc import Callable
from pathlib import Path

from sqlalchemy import Connection

from umwelten.core.store import jobs, records
from umwelten.gaia.audit import Audit
from umwelten.gaia.capacity import Capacity
from umwelten.gaia.catalogue import Catalogue
from umwelten.gaia.docker_engine import DockerEngine
from umwelten.gaia.github import GitHubApp
from umwelten.gaia.options import Options
from umwelten.gaia.passes import Passes
from umwelten.gaia.registry import Registry
from umwelten.gaia.site import Site
from umwelten.gaia.storage_relay import StorageRelay
from umwelten.gaia.vaults import Vaults
from umwelten.habitat.habitat import Habitat
from umwelten.habitat.model_choice import model_choice
from umwelten.infra.errors import ConfigError

_FLEET = "fleet"


class Grounds:
    def __init__(self, habitat: Habitat, signal: Callable[[str], None], *, has_moved: bool) -> None:
        """This blocks, and needs no Docker."""
        self.habitat, self.host = habitat, habitat._host
        self.directory, self.database = self.host.directory, self.host.database
        environ, root = self.directory.environ(), self.directory.root
        self.options = Options.read(environ)
        with self.database.transaction("write") as tx:
            self.fleet_id = self._identify(tx, has_moved)
        self.vaults = Vaults(self.directory)
        self.catalogue, self.audit = Catalogue(root / "credentials.json"), Audit(root / "credential-audit.jsonl")
        self.passes = Passes(self.fleet_id, self.directory.store_folder / "fleet-key.pem")
        self.github, self.storage = GitHubApp(environ), StorageRelay(environ)
        self.engine = DockerEngine(environ)
        self.site = Site(self.fleet_id, self.engine, self.options)
        self.registry, self.capacity = Registry(self.database, signal), Capacity(self.options.max_awake)
        self.registry.settle = self.capacity.admit
        self.closing = threading.Event()
        self._model: tuple[object, dict[str, str]] | None = None

    @property
    def announcing_job(self) -> str:
        return f"announcing-{self.fleet_id}"

    def model(self) -> dict[str, str]:
        """Gaia's own, as the keys of a config.json. Finding it may ask local runtimes, so that is done once."""
        config = self.directory.config()
        wishes = self.habitat._flags, config.default_provider, config.default_model
        if self._model is None or self._model[0] != wishes:
            choice = model_choice(self.directory, self.habitat._flags)
            named = {"defaultModel": choice.name} if choice.name else {}
            self._model = wishes, {"defaultProvider": choice.provider, **named}
        return self._model[1]

    def log_file_of(self, habitat_id: str) -> Path:
        return self.directory.store_folder / "logs" / f"{habitat_id}.log"

    def _identify(self, tx: Connection, has_moved: bool) -> str:
        """A copy that ran beside its original would share its containers and volumes."""
        here = {"store": self.host.store.identity, "path": str(self.directory.root)}
        known = records.get(tx, _FLEET, "") or {"id": secrets.token_hex(3), **here}
        if known["store"] != here["store"]:
            if not has_moved:
                raise ConfigError(
                    f"This Gaia's data was at {known['path']}. If it has been moved, and no copy of it runs, "
                    "start it once with --moved"
                )
            for job in jobs.open_jobs(tx):
                jobs.release_hold(tx, job.row.id)
        records.put(tx, _FLEET, "", known | here)
        return str(known["id"])
