"""Finding the programs that Umwelten runs: on PATH, else fetched from conda-forge into the cache."""

import logging
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from umwelten.infra.errors import ServiceError, one_line
from umwelten.infra.files import lock_file
from umwelten.infra.settings import settings

log = logging.getLogger(__name__)


class DownloadError(ServiceError):
    """A program or model could not be downloaded."""


@dataclass(frozen=True)
class Program:
    command: str
    conda_spec: str
    megabytes: int

    def find(self) -> Path | None:
        """Where the program already is."""
        on_path = shutil.which(self.command)
        if on_path:
            return Path(on_path)
        return self._prefix / "bin" / self.command if (self._prefix / ".complete").exists() else None

    def fetch(self) -> Path:
        """Where the program is, after downloading it if need be."""
        if found := self.find():
            return found
        with lock_file(self._prefix.with_suffix(".lock")):
            return self.find() or self._download()

    @property
    def _prefix(self) -> Path:
        return settings().cache / "programs" / self.command

    def _download(self) -> Path:
        prefix = self._prefix
        log.warning("Downloading %s (about %d MB) from conda-forge into %s", self.command, self.megabytes, prefix)
        shutil.rmtree(prefix, ignore_errors=True)
        # The installer's native code can crash at exit after it has succeeded, so it gets a process of
        # its own, and the mark that it leaves is believed rather than its exit code.
        installer = [sys.executable, "-P", "-m", "umwelten.infra.conda_install", self.conda_spec, str(prefix)]
        result = subprocess.run(installer, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
        if found := self.find():
            return found
        raise DownloadError(
            f"{self.command} could not be downloaded from conda-forge ({one_line(result.stdout, 200)}); "
            f"try again, or install it yourself and put it on PATH"
        )


TEMPORAL = Program("temporal", "temporalio-cli>=1.7", 50)
OLLAMA = Program("ollama", "ollama[version='>=0.24', build=cpu*]", 30)
RIPGREP = Program("rg", "ripgrep>=13", 2)
MISE = Program("mise", "mise", 30)
