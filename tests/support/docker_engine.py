"""A Docker engine for the tests, in a network namespace of its own, with the real habitat image.

Run as a module, this keeps that engine up for as long as some process uses it. Given a command, it runs that there.
"""

import contextlib
import hashlib
import os
import shutil
import ssl
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support import parts
from tests.support.forking import enter_namespace
from tests.support.waiting import until
from umwelten.gaia import image
from umwelten.gaia.docker_engine import DockerEngine
from umwelten.gaia.problems import Problem
from umwelten.infra.files import lock_file, try_lock_file
from umwelten.infra.processes import ProcessId
from umwelten.infra.services import record_process, recorded_process
from umwelten.infra.settings import settings

BASE = "umwelten-tests-base"
ELSEWHERE = "192.0.2.1"
"""An address in the namespace that containers reach, as they would a server on another machine."""
_LEAVING_THE_NETWORK_ALONE = ("--iptables=false", "--ip-masq=false", "--ip-forward=false", "--bridge=none")
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
_IDLE_SECONDS = 15


class Engine:
    def __init__(self):
        self.folder = settings().cache / "tests" / "docker"
        # A socket's path has to be short.
        self.run = Path(tempfile.gettempdir(), f"umwelten-{hashlib.sha256(bytes(self.folder)).hexdigest()[:8]}")
        self.socket = self.run / "docker.sock"
        self.env = {"DOCKER_HOST": f"unix://{self.socket}"}
        self.client = DockerEngine(self.env)

    def ensure(self):
        if sys.platform != "linux" or os.geteuid():
            parts.missing("A Docker engine of the tests' own takes root on Linux")
        for name in ("dockerd", "debootstrap", "ip"):
            parts.program(name)
        with lock_file(self.folder / "start.lock"):
            self._using = lock_file(self.folder / "users.lock", shared=True)
            if not (recorded_process(self.folder, "keeper") and self.answers()):
                if leaving := recorded_process(self.folder, "keeper"):
                    until(lambda: leaving.condition() == "gone", "the last engine to stop")
                self._fetch_layers()
                self._keep()
            self._build(None)
        return self

    def answers(self):
        with contextlib.suppress(Problem):
            return self.client.version()

    def command(self, *flags):
        self.run.mkdir(exist_ok=True)
        (self.run / "daemon.json").write_text("{}")
        places = {"data-root": self.folder / "data", "exec-root": self.run / "exec", "pidfile": self.run / "pid"}
        places |= {"config-file": self.run / "daemon.json", "host": self.env["DOCKER_HOST"]}
        return ["dockerd", *(f"--{name}={value}" for name, value in places.items()), *flags]

    @contextlib.contextmanager
    def inside(self):
        """This thread, and whatever it starts, is in the engine's namespace."""
        keeper = recorded_process(self.folder, "keeper")
        with Path("/proc/thread-self/ns/net").open() as ours, Path(f"/proc/{keeper.pid}/ns/net").open() as theirs:
            enter_namespace(theirs)
            try:
                yield
            finally:
                enter_namespace(ours)

    def _fetch_layers(self):
        """The namespace reaches no registry, so the layers that download are built outside it, once."""
        files = image.context_files()
        wanted = hashlib.sha256(b"".join(data for name, data in files.items() if ".whl" not in name)).hexdigest()
        if (self.folder / wanted).exists():
            return
        with (self.folder / "dockerd.log").open("w") as log:
            daemon = subprocess.Popen(self.command(*_LEAVING_THE_NETWORK_ALONE), stdout=log, stderr=log)
        try:
            until(self.answers, "dockerd")
            if not self.client.image_id(BASE):
                self._import_base()
            self._build("host")
        finally:
            daemon.terminate()
            daemon.wait()
        (self.folder / wanted).touch()

    def _import_base(self):
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            root, packages = Path(scratch, "root"), "--include=python3,python3-venv,git,ca-certificates"
            done = subprocess.run(["debootstrap", "--variant=minbase", packages, "bookworm", root], capture_output=True)
            if done.returncode:
                parts.missing(f"debootstrap failed ({done.stdout[-300:]})")
            shutil.rmtree(root / "var/cache/apt/archives")
            shutil.copy(ssl.get_default_verify_paths().cafile or _CERTIFICATES, f"{root}{_CERTIFICATES}")
            subprocess.run(["tar", "-cf", f"{root}.tar", "-C", root, "."], check=True)
            changes = [f"ENV {name}={_CERTIFICATES}" for name in ("SSL_CERT_FILE", "PIP_CERT")]
            self.client.api.import_image_from_file(f"{root}.tar", repository=BASE, changes=changes)

    def _keep(self):
        isolated = f'ip link set lo up && ip address add {ELSEWHERE}/32 dev lo && exec "$@"'
        command = ["unshare", "--net", "sh", "-c", isolated, "sh", sys.executable, "-m", __spec__.name]
        with (self.folder / "dockerd.log").open("w") as log:
            options = {"stdout": log, "stderr": log, "stdin": subprocess.DEVNULL, "start_new_session": True}
            keeper = subprocess.Popen(command, cwd=Path(__file__).parents[2], **options)
        record_process(self.folder, "keeper", ProcessId.of(keeper.pid))
        until(self.answers, "dockerd")
        api = self.client.api
        for each in api.containers(all=True):  # what a killed run left
            api.remove_container(each["Id"], force=True)
        for each in api.volumes()["Volumes"] or ():
            api.remove_volume(each["Name"])
        api.prune_networks()

    def _build(self, network):
        image.build_image(self.client, "habitat", BASE, network, lambda _: None)


def _keep_while_used(engine):
    daemon, last_used = subprocess.Popen(engine.command()), time.monotonic()
    while daemon.poll() is None:
        time.sleep(0.5)
        if (lock := try_lock_file(engine.folder / "users.lock")) is None:
            last_used = time.monotonic()
        elif time.monotonic() - last_used < _IDLE_SECONDS:
            lock.close()
        else:
            engine.client.api.prune_images()
            daemon.terminate()
            daemon.wait()


def _run_inside(engine, command):
    with engine.ensure().inside():
        return subprocess.run(command, env=os.environ | engine.env).returncode


if __name__ == "__main__":
    sys.exit(_run_inside(Engine(), sys.argv[1:]) if sys.argv[1:] else _keep_while_used(Engine()))
