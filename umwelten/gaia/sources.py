"""Git on Gaia's machine: bundles of its own repositories for a container, and a repository's habitat.json."""

import os
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

from pydantic import TypeAdapter

from umwelten.gaia.changes import Changes
from umwelten.gaia.problems import Problem
from umwelten.habitat.gaia_client import github_login
from umwelten.infra.errors import ConfigError, InputError, one_line
from umwelten.infra.files import read_config_text
from umwelten.infra.git import git_environment, url_of, without_credentials
from umwelten.infra.json_files import checked, read_json_object

GIT_SECONDS = 900
# A repository says what it needs. Where it comes from, who may call it and what it may do unasked is not for it to say.
_NOT_DECLARED = ("gitUrl", "gitBranch", "parent", "config", "capabilities")
_CHANGES = TypeAdapter(Changes)


def local_folder(url: str) -> Path | None:
    """A container never sees such a folder, only a bundle of what is committed in it."""
    if url.startswith("file://"):
        return Path(unquote(url.removeprefix("file://")))
    if not url.startswith(("/", "~", "./", "../")):
        return None
    return Path(os.path.expanduser(url))  # noqa: PTH111 - Path's raises for a user that there is not


def bundle(folder: Path, target: Path) -> None:
    if not folder.is_dir():
        raise Problem("clone-failed", f"There is no repository at {folder}")
    ceiling = {"GIT_CEILING_DIRECTORIES": str(folder.resolve().parent)}
    _git(
        str(folder),
        ["-C", str(folder), "bundle", "create", "--quiet", str(target), "HEAD", "--branches", "--tags"],
        ceiling,
    )


def declaration_at(url: str, branch: str | None, token: str | None) -> tuple[Changes, str | None]:
    """The repository's habitat.json, and its fnox.toml if it has one."""
    with tempfile.TemporaryDirectory(prefix="umwelten-declaration-") as scratch:
        options = ["--quiet", "--depth=1", *([f"--branch={branch}"] if branch else [])]
        _git(url, ["clone", *options, "--", str(local_folder(url) or url_of(url)), scratch], github_login(token))
        file, vault = Path(scratch, "habitat.json"), Path(scratch, "fnox.toml")
        if file.is_symlink() or not file.is_file():
            raise InputError(f"{without_credentials(url)} has no file habitat.json at its root")
        try:
            if not read_config_text(file).strip():
                raise InputError("habitat.json is empty; `{}` declares a habitat without mounts")
            found = {key: value for key, value in read_json_object(file).items() if key not in ("$schema", "id")}
            if refused := [key for key in found if key.replace("_", "").lower() in map(str.lower, _NOT_DECLARED)]:
                raise InputError(f"habitat.json may not hold {refused[0]}; whoever applies it gives that")
            changes = checked(file, _CHANGES, {"mounts": []} | found)
            if any(local_folder(each.git_remote) for each in changes.mounts or ()) and not local_folder(url):
                raise InputError("habitat.json mounts a folder of Gaia's machine, which only a repository there may")
            return changes, read_config_text(vault) if vault.is_file() and not vault.is_symlink() else None
        except ConfigError as error:
            raise InputError(str(error).replace(f"{scratch}/", "")) from None


def _git(url: str, arguments: list[str], variables: Mapping[str, str]) -> None:
    shown, environment = without_credentials(url), {**git_environment(), **variables}
    try:
        done = subprocess.run(
            ["git", *arguments], env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=GIT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Problem(
            "clone-failed", f"git could not read {shown}: {getattr(error, 'strerror', 'it ran out of time')}"
        ) from None
    if done.returncode:
        said = without_credentials(done.stderr.decode(errors="replace")[-2000:])
        raise Problem("clone-failed", f"git could not read {shown}: {one_line(said, 300)}", said)
