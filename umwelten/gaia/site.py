"""Where a fleet is on its Docker engine: its names and labels, its network, and how Gaia and its habitats meet."""

import hashlib
import threading
from collections.abc import Callable

from umwelten.gaia.docker_engine import PORT, Container, DockerEngine, explained
from umwelten.gaia.entry import MAX_ID_CHARS
from umwelten.gaia.member import Member
from umwelten.gaia.options import Options
from umwelten.gaia.problems import Problem

FLEET, HABITAT, LAUNCH = "umwelten.fleet", "umwelten.habitat", "umwelten.launch"
DESKTOP_HOST = "host.docker.internal"


class Site:
    """Every name has the fleet's id in it, so two Gaias on one engine never meet. Its methods block."""

    def __init__(self, fleet_id: str, engine: DockerEngine, options: Options) -> None:
        self.fleet_id, self._engine, self._options = fleet_id, engine, options
        self.network = options.network or f"gaia-{fleet_id}"
        self.listen: Callable[[str], int | None] = lambda _: None
        """Has Gaia answer its habitats at that address too, and gives the port. None if the address is not ours."""
        self.port = 0
        """That of Gaia's own server."""
        self._gaia_url: str | None = None
        self._is_inside = False
        self._preparing = threading.Lock()

    def name_of(self, habitat_id: str) -> str:
        if len(habitat_id) > MAX_ID_CHARS:  # as an imported one may be
            habitat_id = f"{habitat_id[:40]}--{hashlib.sha256(habitat_id.encode()).hexdigest()[:8]}"
        return f"gaia-{self.fleet_id}-{habitat_id}"

    def labels_of(self, habitat_id: str) -> dict[str, str]:
        return {FLEET: self.fleet_id, HABITAT: habitat_id}

    def container_of(self, habitat_id: str) -> Container | None:
        found = self._engine.find(name := self.name_of(habitat_id))
        if found and found.labels.get(FLEET) != self.fleet_id:
            raise Problem("docker-refused", f"The container {name} is not this Gaia's; rename or remove it")
        return found

    def hostname_of(self, member: Member) -> str | None:
        domain = None if member.entry.bridge else self._options.base_domain
        return member.entry.hostname or (domain and f"{member.id}.{domain.lower()}")

    def gaia_url(self, *, afresh: bool = False) -> str:
        """Where habitats reach Gaia. A network that was pruned while they all slept is made again with `afresh`."""
        with self._preparing:
            if afresh or self._gaia_url is None:
                self._gaia_url = self._prepare()
            return self._gaia_url

    def url_of(self, member: Member) -> str:
        """Where Gaia reaches a habitat that is awake."""
        return self.peer_url_of(member) if self._is_inside else f"http://127.0.0.1:{member.port}"

    def peer_url_of(self, member: Member) -> str:
        return f"http://{self.name_of(member.id)}:{PORT}"

    def page_url_of(self, member: Member) -> str:
        """Where a browser does."""
        return f"https://{name}" if (name := self.hostname_of(member)) else f"http://127.0.0.1:{member.port}"

    def _prepare(self) -> str:
        address = self._engine.gateway_of(self.network, {FLEET: self.fleet_id})
        if around := self._engine.around_us():
            if self.network not in around.addresses:
                with explained():
                    self._engine.api.connect_container_to_network(around.id, self.network)
            address, self._is_inside = (self._engine.around_us() or around).addresses.get(self.network), True
        if self._options.internal_url:
            return self._options.internal_url.rstrip("/")
        # Docker Desktop's networks are in a virtual machine, from which that name leads to our loopback.
        port = self.listen(address) if address else None
        return f"http://{address}:{port}" if port else f"http://{DESKTOP_HOST}:{self.port}"
