"""Scratch copies: a Habitat as it was when a run began, and a folder of its own for each case that uses tools."""

import contextlib
import fnmatch
import hashlib
import json
import os
import shutil
import stat
import sys
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from umwelten.evaluation.keys import key_of
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError
from umwelten.infra.files import lock_file, try_lock_file
from umwelten.infra.json_files import read_json_object
from umwelten.infra.settings import settings

MOST_BYTES = 2**30
KEPT_DAYS = 7
SHOWN_FILES, SHOWN_FILE_BYTES = 100, 200_000
# Records of the past, which would give answers away and empty the cache with every conversation.
_LEFT_BEHIND = ("output/evaluations", "evals", "tasks", "push-notifications", "artifacts", "ui-resources", "downloads")
_KEPT_OF_OURS = ("memory", "artifacts", "reflections", "user-model.md")
_LINKED, _SKIPPED = ("node_modules", ".venv"), ("__pycache__", ".DS_Store")
_OUTSIDE = "outside"


def scratch_folder() -> Path:
    (folder := settings().home / "scratch").mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder.resolve()


def sweep() -> None:
    """Remove the snapshots of runs that were killed, and in time the cases that they never came back to."""
    for folder in scratch_folder().iterdir():
        with contextlib.suppress(OSError):
            age, is_snapshot = time.time() - folder.stat().st_mtime, folder.name.startswith("snapshot-")
            if not is_snapshot and folder.name != "locks" and age > KEPT_DAYS * 86400:
                discard(folder)
            elif is_snapshot and age > 60 and (lock := try_lock_file(folder / "lock")):
                with lock:
                    discard(folder)


def claim(folder: Path, key: str) -> None:
    """What a killed run has left there stays only if it is of this very case."""
    if not (folder / key).exists():
        discard(folder)
        folder.mkdir()
        (folder / key).touch()


def discard(folder: Path) -> None:
    for name, module in list(sys.modules.items()):  # the copy's tools
        if name.startswith("umwelten_tool_") and str(getattr(module, "__file__", "")).startswith(f"{folder}/"):
            sys.modules.pop(name, None)
    shutil.rmtree(folder, ignore_errors=True)


class Snapshot:
    """Every method blocks. Links are followed, and what config.json names outside the folder is brought in."""

    def __init__(self, directory: WorkDirectory, hidden: Sequence[Path], patterns: Sequence[str]) -> None:
        self._directory, self._patterns = directory, patterns
        self._folder = scratch_folder() / f"snapshot-{uuid.uuid4().hex}"
        self._lock = lock_file(self._folder / "lock")
        self._root = self._folder / "habitat"
        self._places = {directory.root: Path()}
        own = [directory.root / name for name in _LEFT_BEHIND]
        self._hidden = {each.resolve() for each in (*hidden, *own, directory.sessions, self._folder.parent)}
        self._hashes: dict[str, str] = {}
        self._bytes = 0

    def take(self, changes: Mapping[Path, bytes]) -> str:
        """With some files changed. Gives a hash of it all."""
        config = json.dumps(self._config(), indent=2).encode()
        try:
            for source, place in self._places.items():
                self._copy(source, place, ())
            for path, data in (*changes.items(), (self._directory.root / "config.json", config)):
                self._put(self._place_of(path), data)
        except OSError as error:
            raise ConfigError(f"{error.filename} cannot be copied for the evaluation: {error.strerror}") from None
        return key_of(self._hashes)

    def copy_to(self, root: Path) -> None:
        """A copy that a killed run left whole is kept, since its Task goes on in it."""
        if not root.exists():
            shutil.rmtree(draft := root.with_name(f".{root.name}.draft"), ignore_errors=True)
            shutil.copytree(self._root, draft, symlinks=True)
            draft.rename(root)

    def changes_in(self, root: Path) -> dict[str, str]:
        found: dict[str, str] = {}
        for file in _files_in(root):
            name = file.relative_to(root).as_posix()
            with contextlib.suppress(OSError, UnicodeError):
                if name.encode() and file.stat().st_size <= SHOWN_FILE_BYTES and len(found) < SHOWN_FILES:
                    data = file.read_bytes()
                    if hashlib.sha256(data).hexdigest() != self._hashes.get(name):
                        found[name] = data.decode()
        return found

    def close(self) -> None:
        discard(self._folder)
        self._lock.close()

    def _config(self) -> dict[str, Any]:
        """Nothing in it leads back to the original, and no other model stands in for the one that is measured."""
        given, config = read_json_object(self._directory.config_file), self._directory.config()
        dropped = ("schedules", "fallbackModels", "promotionGate", "historyProjects", "shell", "bots", "sandbox")
        changed = config.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude_none=True)
        changed = {name: value for name, value in (given | changed).items() if name not in dropped and "_" not in name}
        changed["name"] = config.name or self._directory.root.name
        changed["sandbox"] = config.sandbox.model_dump(include={"enabled", "network"})
        for holder, names in (
            (changed, ("stimulusFile", "projectDir", "toolsDir", "skillsDirs", "skillsCacheDir")),
            (changed.get("memoryFiles") or {}, ("files", "journalFile")),
            *((agent, ("projectPath", "memoryPath")) for agent in changed.get("agents") or ()),
        ):
            for name in (name for name in names if holder.get(name)):
                value = holder[name]
                holder[name] = list(map(self._inside, value)) if isinstance(value, list) else self._inside(value)
        return changed

    def _inside(self, given: str) -> str:
        path = Path(os.path.normpath(self._directory.root / Path(given).expanduser()))
        if not any(map(path.is_relative_to, self._places)):
            self._places[path] = Path(_OUTSIDE, str(len(self._places)), path.name)
        return self._place_of(path).as_posix()

    def _place_of(self, path: Path) -> Path:
        for source, place in self._places.items():
            for each, base in ((path, source), (path.resolve(), source.resolve())):
                if each.is_relative_to(base):
                    return place / each.relative_to(base)
        raise ConfigError(f"{path} is no part of the Habitat at {self._directory.root}, so its suite cannot check it")

    def _copy(self, source: Path, place: Path, around: tuple[Path, ...]) -> None:
        real, target, name = Path(os.path.realpath(source)), self._root / place, place.as_posix()
        if not real.exists() or real in around or (place.parts and self._is_left_out(real, place)):
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.name in _LINKED:
            target.symlink_to(real)
        elif real.is_dir():
            target.mkdir(exist_ok=True)
            for entry in sorted(os.listdir(real)):  # noqa: PTH208
                self._copy(real / entry, place / entry, (*around, real))
        elif stat.S_ISREG((found := real.stat()).st_mode):
            self._bytes += found.st_size
            if self._bytes > MOST_BYTES:
                raise ConfigError(
                    f"The Habitat at {self._directory.root} has more than {MOST_BYTES // 2**30} GB to copy for each "
                    f"case; name what it can do without, such as {place.parts[0]}, in the suite's `exclude`"
                )
            shutil.copy2(real, target)
            if ".git" not in place.parts:  # its index changes whenever somebody looks
                with target.open("rb") as file:
                    self._hashes[name] = hashlib.file_digest(file, "sha256").hexdigest()

    def _is_left_out(self, real: Path, place: Path) -> bool:
        is_a_record = place.parent.name == ".umwelten" and place.name not in _KEPT_OF_OURS
        names = (place.as_posix(), place.name)
        is_named = any(fnmatch.fnmatchcase(name, pattern.strip("/")) for name in names for pattern in self._patterns)
        return real in self._hidden or place.name in _SKIPPED or is_a_record or is_named

    def _put(self, place: Path, data: bytes) -> None:
        (target := self._root / place).parent.mkdir(parents=True, exist_ok=True)
        if not target.resolve().is_relative_to(self._root):
            raise ConfigError(f"{place} is shared with the original, and cannot be changed in a scratch copy")
        target.unlink(missing_ok=True)
        target.write_bytes(data)
        self._hashes[place.as_posix()] = hashlib.sha256(data).hexdigest()


def _files_in(root: Path) -> Iterator[Path]:
    for folder, inner, names in os.walk(root):
        own = ("tasks",) if folder == str(root) else ()
        inner[:] = sorted(name for name in inner if name not in (".umwelten", ".git", *_SKIPPED, *own))
        files = (Path(folder, name) for name in sorted(names) if name not in (".env", "secrets.json"))
        yield from (file for file in files if file.is_file() and not file.is_symlink())
