"""Before a Habitat serves: clone the repositories that config.json names, and install what they declare.

Only what is missing is done. A clone is pulled only when `.needs-refresh` exists, and then only forward.
"""

import contextlib
import hashlib
import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from umwelten.core.tool_context import plain_environment
from umwelten.habitat import seed
from umwelten.habitat.agents.roster import project_of, secrets_of
from umwelten.habitat.gaia_client import git_variables
from umwelten.habitat.toolchain import MISE_FILES, environment_of, search_path
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError, UmweltenError, one_line
from umwelten.infra.files import write_atomically
from umwelten.infra.git import git_environment, is_same_repository, url_of, without_credentials
from umwelten.infra.json_files import read_json_object
from umwelten.infra.programs import MISE

BEGUN, DONE, FAILED = "Provisioning ", "Provisioned.", "Provisioning failed"
STAMP, NEEDS_REFRESH = ".provisioned", ".needs-refresh"
COMMAND_SECONDS = 1800
_PYTHON_FILES = ("requirements.txt", "pyproject.toml", "setup.py")
_DECLARING = (*MISE_FILES, *_PYTHON_FILES, "package.json", "package-lock.json")
_SHOWN_LINES = 30

Failure = Literal["clone-failed", "install-failed"]


class NotProvisioned(UmweltenError):
    def __init__(self, name: Failure, cause: str) -> None:
        super().__init__(f"{FAILED} ({name}): {without_credentials(cause)}")
        self.cause = without_credentials(cause)


@dataclass(frozen=True)
class _Repository:
    name: str
    url: str
    branch: str | None
    folder: Path
    role: Literal["owned", "bridge", "mounted"]
    secrets: Mapping[str, str]


def provision(directory: WorkDirectory, say: Callable[[str], None]) -> None:
    """A failure of a Mounted repository is only said. This blocks."""
    plan = seed.plant(directory)
    refreshing = (directory.root / NEEDS_REFRESH).exists()
    before, stamps = _stamps(directory), {}
    for each in _repositories(directory, plan.bridge):
        work = _Work(directory, each, plan.bundles.get(each.url), say)
        try:
            stamps[each.name] = work.bring_up(before.get(each.name, {}), refreshing)
        except NotProvisioned as error:
            if each.role != "mounted":
                raise
            say(f"{each.name} is left out: {error.cause}")
    if stamps != before or not (directory.root / STAMP).exists():
        write_atomically(directory.root / STAMP, json.dumps({"repos": stamps}, indent=2) + "\n")
    (directory.root / NEEDS_REFRESH).unlink(missing_ok=True)
    seed.clear_bundles(directory)
    say(DONE)


def provenance_of(directory: WorkDirectory) -> dict[str, Any] | None:
    """Which commits the answers go by, and whether the last pull of one has failed."""
    if not (stamps := _stamps(directory)):
        return None
    repos = [{"id": name, "commit": each.get("commit"), "branch": each.get("branch")} for name, each in stamps.items()]
    pulled = min(float(each.get("pulledAt", 0)) for each in stamps.values())
    captured = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(pulled))
    return {"capturedAt": captured, "stale": any(each.get("stale") for each in stamps.values()), "repos": repos}


def _stamps(directory: WorkDirectory) -> dict[str, Any]:
    with contextlib.suppress(ConfigError):
        return dict(read_json_object(directory.root / STAMP).get("repos", {}))
    return {}


def _repositories(directory: WorkDirectory, bridge: str | None) -> Iterator[_Repository]:
    config = directory.config()
    if config.git_url:
        secrets = directory.secrets(each.name for each in config.required_secrets)
        folder = directory.root / config.project_dir
        yield _Repository(config.project_dir, config.git_url, config.git_branch, folder, "owned", secrets)
    for each in config.agents:
        if each.git_remote and each.kind == "repo" and (folder := project_of(directory, each)) != directory.root:
            secrets = secrets_of(directory, each)
            role: Literal["bridge", "mounted"] = "bridge" if each.id == bridge else "mounted"
            if folder.is_relative_to(directory.root):
                yield _Repository(f"agents/{each.id}", each.git_remote, each.git_branch, folder, role, secrets)


class _Work:
    def __init__(
        self, directory: WorkDirectory, repository: _Repository, bundle: str | None, say: Callable[[str], None]
    ) -> None:
        self._directory, self._it, self._say = directory, repository, say
        self._source = str(seed.folder_of(directory) / bundle) if bundle else url_of(repository.url)

    def bring_up(self, stamp: dict[str, Any], refreshing: bool) -> dict[str, Any]:
        it, stamp = self._it, dict(stamp)
        wanted = {"url": without_credentials(it.url), "branch": it.branch}
        is_known = (it.folder / ".git").exists() and all(stamp.get(key) == value for key, value in wanted.items())
        if refreshing or not is_known:
            self._say(f"{BEGUN}{it.name} from {wanted['url']}")
            if self._clone():
                stamp = {"pulledAt": time.time()}
            elif refreshing:
                stamp |= {"pulledAt": time.time(), "stale": False} if self._pull() else {"stale": True}
            stamp |= wanted | {"commit": self._git(it.folder, "rev-list", "-1", "--ignore-missing", "HEAD")}
        if it.role != "mounted" and stamp.get("installed") != (declared := self._declared()):
            self._install()
            stamp["installed"] = declared
        return stamp

    def _clone(self) -> bool:
        """False if it is there. A folder that holds something else is moved aside."""
        it, url = self._it, url_of(self._it.url)
        with contextlib.suppress(NotProvisioned):
            if (it.folder / ".git").exists() and is_same_repository(
                self._git(it.folder, "remote", "get-url", "origin"), url
            ):
                return False
        shutil.rmtree(draft := it.folder.with_name(f".cloning-{it.folder.name}"), ignore_errors=True)
        draft.parent.mkdir(parents=True, exist_ok=True)
        branch = [f"--branch={it.branch}"] if it.branch else []
        self._git(draft.parent, "clone", "--quiet", *branch, "--", self._source, str(draft))
        self._git(draft, "remote", "set-url", "--", "origin", url)
        if it.folder.exists() and any(it.folder.iterdir()):
            aside = it.folder.rename(it.folder.with_name(f"{it.folder.name}.before-{int(time.time())}"))
            self._say(f"What was in {it.folder} is now in {aside}")
        draft.rename(it.folder)
        return True

    def _pull(self) -> bool:
        it = self._it
        try:
            self._git(it.folder, "fetch", "--quiet", "--", self._source, "+refs/heads/*:refs/remotes/origin/*")
            if it.branch:
                self._git(it.folder, "checkout", "--quiet", it.branch, "--")
            self._git(it.folder, "merge", "--ff-only", "--quiet", "@{upstream}")
        except NotProvisioned as error:
            self._say(f"{it.name} stays as it was: {error.cause}")
            return False
        return True

    def _declared(self) -> str:
        files = [self._it.folder / name for name in _DECLARING]
        return hashlib.sha256(b"\0".join(each.read_bytes() if each.is_file() else b"" for each in files)).hexdigest()

    def _install(self) -> None:
        folder = self._it.folder
        if any((folder / name).is_file() for name in MISE_FILES):
            for arguments in (["trust", "--all"], ["install"]):
                self._installing(str(MISE.fetch()), *arguments)
        try:
            self._install_python()
            if (folder / "package.json").is_file():
                how = ["ci"] if (folder / "package-lock.json").is_file() else ["install", "--no-package-lock"]
                self._installing("npm", *how, "--no-audit", "--no-fund")
        except NotProvisioned as error:
            if self._it.role == "bridge":
                raise
            self._say(f"{self._it.name} lacks some of its packages: {error.cause}")

    def _install_python(self) -> None:
        folder, environment = self._it.folder, environment_of(self._directory, self._it.folder)
        project = (folder / "pyproject.toml").read_bytes() if (folder / "pyproject.toml").is_file() else b""
        wanted = ["--requirement", "requirements.txt"] if (folder / "requirements.txt").is_file() else []
        if (folder / "setup.py").is_file() or b"[project]" in project or b"[build-system]" in project:
            wanted += ["--editable", "."]
        if wanted:
            shutil.rmtree(environment, ignore_errors=True)
            self._installing("python3", "-m", "venv", str(environment))
            self._installing(str(environment / "bin/pip"), "install", "--disable-pip-version-check", *wanted)

    def _installing(self, *command: str) -> None:
        self._say(f"{BEGUN}{self._it.name}: {' '.join([Path(command[0]).name, *command[1:]])}")
        kept = ("MISE_", "PIP_", "NPM_", "SSL_", "NODE_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
        variables = {name: value for name, value in os.environ.items() if name.upper().startswith(kept)}
        variables |= {"PATH": search_path(self._directory, self._it.folder), "MISE_YES": "1"}
        self._run("install-failed", command, self._it.folder, {**plain_environment(), **self._it.secrets, **variables})

    def _git(self, folder: Path, *arguments: str) -> str:
        fetches = arguments[0] in ("clone", "fetch")
        variables = git_environment() | (git_variables(self._directory.environ(), self._source) if fetches else {})
        return self._run("clone-failed", ["git", *arguments], folder, variables)

    def _run(self, failure: Failure, command: Sequence[str], folder: Path, variables: Mapping[str, str]) -> str:
        title = f"{Path(command[0]).name} {command[1]} for {self._it.name}"
        options: dict[str, Any] = {"stdin": subprocess.DEVNULL, "capture_output": True, "errors": "replace"}
        try:
            done = subprocess.run(command, cwd=folder, env=variables, timeout=COMMAND_SECONDS, **options)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise NotProvisioned(failure, f"{title}: {getattr(error, 'strerror', 'it ran out of time')}") from None
        if done.returncode:
            lines = [each for each in f"{done.stdout}\n{done.stderr}".splitlines() if each.strip()][-_SHOWN_LINES:]
            self._say(without_credentials("\n".join(lines)))
            blamed = [each for each in lines if each.lower().startswith(("fatal", "error", "npm error"))] or lines[-1:]
            raise NotProvisioned(failure, f"{title}: {one_line(' '.join(blamed[:2]), 300)}")
        return str(done.stdout.strip())
