"""Confining a command with bubblewrap: it writes only to the Habitat and its projects, and sees no secrets."""

import functools
import logging
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from umwelten.habitat.tools.confinement import Scope, is_private
from umwelten.infra.errors import one_line
from umwelten.infra.settings import settings

log = logging.getLogger(__name__)

_CREDENTIALS = (
    *(".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker", ".netrc", ".git-credentials", ".npmrc", ".pypirc"),
    *(".config/gh", ".config/gcloud", ".config/op", ".claude", ".claude.json", ".codex", ".pi"),
)
# A read-only mount does not stop a connection, and whatever listens on these would run anything.
_SOCKETS = ("/run/docker.sock", "/var/run/docker.sock", "/run/containerd", "/run/podman", "/run/user", "/run/dbus")
_BASE = (
    "--ro-bind",
    "/",
    "/",
    "--dev",
    "/dev",
    "--proc",
    "/proc",
    "--unshare-pid",
    "--unshare-ipc",
    "--cap-drop",
    "ALL",
)


def bubblewrap() -> str | None:
    """The program, if it is here and this machine lets it work."""
    program = shutil.which("bwrap")
    return program if program and _works(program) else None


def confined(program: str, scope: Scope, cwd: Path, *, read_only: bool) -> list[str]:
    """The start of a command line. Later mounts cover earlier ones."""
    directory, sandbox = scope.directory, scope.config.sandbox
    scratch = directory.root / ".umwelten" / "tmp"  # so that what one command leaves in /tmp is there for the next
    scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    opened = [(directory.root / Path(each).expanduser()).resolve() for each in sandbox.writable]
    roots = sorted({each for each in (*scope.roots(), *opened) if each.exists()})
    frozen = [each for each in (*scope.read_only_roots(), directory.sessions) if each.is_dir()]
    mounts = {root: ["--ro-bind" if read_only else "--bind", str(root), str(root)] for root in roots}
    mounts |= {each: ["--ro-bind", str(each), str(each)] for each in frozen if each != directory.root}
    for path in _real(_hidden(scope)):
        if path not in roots:
            mounts[path] = ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", "/dev/null", str(path)]
    words = [program, *_BASE, "--die-with-parent", "--bind", str(scratch), "/tmp", "--setenv", "TMPDIR", "/tmp"]
    words += [] if sandbox.network else ["--unshare-net"]
    return [*words, *(word for path in sorted(mounts) for word in mounts[path]), "--chdir", str(cwd), "--"]


def _hidden(scope: Scope) -> Iterator[Path]:
    directory = scope.directory
    yield from (each for each in directory.root.iterdir() if each.is_file() and is_private(directory, each))
    yield from directory.root.glob("agents/*/secrets.json")
    yield from (directory.store_folder, directory.memory_folder, settings().home)
    yield from (Path.home() / name for name in _CREDENTIALS)
    yield from map(Path, _SOCKETS)
    # The command line took its keys from the nearest of these.
    yield from (folder / ".env" for folder in (Path.cwd(), *Path.cwd().parents) if folder != scope.base)
    if not scope.is_operator:
        yield from (directory.sessions, directory.config_file)


def _real(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        try:
            yield path.resolve(strict=True)
        except (OSError, RuntimeError):
            continue


@functools.cache
def _works(program: str) -> bool:
    tried = subprocess.run([program, *_BASE, "true"], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if tried.returncode:
        log.warning("bubblewrap does not work here (%s), so commands are not confined.", one_line(tried.stderr, 200))
    return tried.returncode == 0
