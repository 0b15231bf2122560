"""Running JavaScript and TypeScript. The few packages that it takes are installed into the cache on first need."""

import logging
import math
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.files import lock_file
from umwelten.infra.settings import settings

log = logging.getLogger(__name__)

PACKAGES = ("tsx@4", "ai@6", "zod@4")
INSTALL_SECONDS = 600
# Every JavaScript tool needs the packages, and one failure is enough for all of them.
RETRY_SECONDS = 60
_failures: dict[Path, tuple[float, str]] = {}
_FOR_NPM = re.compile(r"PATH|HOME|TMPDIR|NODE_EXTRA_CA_CERTS|SSL_\w+|(?i:npm_config_\w+|\w+_proxy)")


def command_for(source: Path, *, with_packages: bool) -> tuple[list[str], dict[str, str]]:
    """How to start Node for a file, and the variables that it then needs."""
    if (program := shutil.which("node")) is None:
        raise ConfigError(f"{source} needs Node.js 20.6 or newer, and there is no node on PATH; install it")
    if not with_packages:
        return [program], {}
    modules = _packages(source) / "node_modules"
    return [program, "--import", (modules / "tsx/dist/loader.mjs").as_uri()], {"NODE_PATH": str(modules)}


def _packages(source: Path) -> Path:
    folder = settings().cache / "node" / "-".join(PACKAGES)
    with lock_file(folder / ".lock") as lock:
        if not (folder / ".complete").exists():
            failed_at, cause = _failures.get(folder, (-math.inf, ""))
            if time.monotonic() - failed_at < RETRY_SECONDS:
                raise _not_installed(source, cause)
            log.warning("Installing %s with npm into %s, for %s", ", ".join(PACKAGES), folder, source)
            options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock", f"--prefix={folder}"]
            options += ["--fetch-retries=1", "--fetch-retry-mintimeout=1000", "--fetch-timeout=30000"]
            try:
                subprocess.run(
                    ["npm", "install", *options, *PACKAGES],
                    env={name: value for name, value in os.environ.items() if _FOR_NPM.fullmatch(name)},
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    text=True,
                    errors="replace",
                    timeout=INSTALL_SECONDS,
                    check=True,
                    pass_fds=[lock.fileno()],  # if we are killed, the next install waits for this one
                )
            except (OSError, subprocess.SubprocessError) as error:
                cause = one_line(getattr(error, "stderr", None) or error, 200)
                _failures[folder] = time.monotonic(), cause
                raise _not_installed(source, cause) from None
            (folder / ".complete").touch()
    return folder


def _not_installed(source: Path, cause: str) -> ConfigError:
    return ConfigError(f"{source} needs {', '.join(PACKAGES)}, which npm could not install: {cause}")
