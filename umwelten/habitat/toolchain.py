"""Where the programs that were installed for a project are found."""

import hashlib
import os
from pathlib import Path

from umwelten.habitat.work_directory import WorkDirectory

MISE_FILES = ("mise.toml", ".mise.toml", ".tool-versions")


def environment_of(directory: WorkDirectory, project: Path) -> Path:
    """A provisioned project's Python environment, which lies outside it so that its work tree stays clean."""
    return directory.root / ".umwelten" / "environments" / hashlib.sha256(os.fsencode(project)).hexdigest()[:12]


def search_path(directory: WorkDirectory, project: Path) -> str:
    """In a provisioned Habitat a project's own programs come first. Elsewhere the user's do."""
    usual, shims = os.environ.get("PATH", os.defpath), Path.home() / ".local/share/mise/shims"
    if not (directory.root / ".provisioned").exists() and "HABITAT_ID" not in os.environ:
        return f"{usual}:{shims}" if shims.is_dir() else usual
    own = (environment_of(directory, project) / "bin", project / "node_modules" / ".bin", shims)
    return ":".join([*(str(each) for each in own if each.is_dir()), usual])
