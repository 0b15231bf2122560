"""Heavy parts. A user who lacks one gets a skip with the reason; CI installs them, so there it is a failure."""

import contextlib
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from umwelten.infra.files import lock_file
from umwelten.infra.programs import DownloadError, Program
from umwelten.infra.settings import settings


def missing(reason):
    if os.environ.get("CI"):
        pytest.fail(f"{reason}, and CI must install it")
    pytest.skip(reason)


def refused(what, cause):
    """Not even CI can do anything about a download that is refused."""
    pytest.skip(f"{what} could not be downloaded: {cause}")


@contextlib.contextmanager
def download(what):
    try:
        yield
    except DownloadError as error:
        refused(what, error)


def program(name):
    return shutil.which(name) or missing(f"There is no {name}")


def recent_node():
    """The AI SDK and the MCP conformance suite need Node 22."""
    found = shutil.which("node")
    if found and int(subprocess.check_output([found, "--version"], text=True).lstrip("v").split(".")[0]) >= 22:
        return found
    node = Program("node", "nodejs>=22", 30)
    with download("Node"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(shutil, "which", lambda _: None)
        return str(node.fetch())


def node_modules():
    """The npm packages of tests/node, installed once into the cache."""
    source = Path(__file__).parent.parent / "node"
    digest = hashlib.sha256((source / "package-lock.json").read_bytes()).hexdigest()[:12]
    folder = settings().cache / "tests" / f"node-{digest}"
    with lock_file(folder / ".lock"):
        if not (folder / ".complete").exists():
            for name in ("package.json", "package-lock.json"):
                shutil.copy(source / name, folder)
            command = [program("npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                missing(f"npm could not install the test packages ({done.stderr[-300:]})")
            (folder / ".complete").touch()
    return folder / "node_modules"
