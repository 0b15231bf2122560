"""Skills in a git repository, which is cloned once."""

import hashlib
import re
import shutil
import subprocess
from pathlib import Path

from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.files import lock_file
from umwelten.infra.git import git_environment, plain_url, url_of, without_credentials

CLONE_SECONDS = 120


def cloned(source: str, cache: Path) -> Path:
    """The clone of a URL, a path or GitHub's `owner/repo`, each perhaps with `#branch-or-tag`."""
    place, _, ref = source.strip().partition("#")
    try:
        if not (folder := clone_folder(source, cache)).exists():
            with lock_file(cache / ".lock"):
                if not folder.exists():
                    _clone(url_of(place), ref, folder)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        cause = getattr(error, "stderr", None) or ("git is not installed" if not shutil.which("git") else error)
        raise ConfigError(
            without_credentials(f"The skills at {source} cannot be cloned: {one_line(cause, 200)}")
        ) from None
    return folder


def clone_folder(source: str, cache: Path) -> Path:
    """Where its clone is, or would go."""
    place, _, ref = source.strip().partition("#")
    url = plain_url(url_of(place))
    words = re.split(r"[/:]", url)[-2:] + ([ref] if ref else [])
    folder = cache / re.sub(r"[^\w.-]|^\.", "_", "_".join(words))[-150:].lstrip("._")
    if folder.exists() and _origin(folder) not in (None, url):  # the same names at another host
        return folder.with_name(f"{folder.name}_{hashlib.sha256(url.encode()).hexdigest()[:8]}")
    return folder


def _clone(url: str, ref: str, folder: Path) -> None:
    """Into place only when it is whole."""
    draft = folder.with_name(f".{folder.name}.cloning")
    shutil.rmtree(draft, ignore_errors=True)
    # Without links, a stranger's SKILL.md cannot be one of the user's own files.
    options = ["--quiet", "--depth=1", "--config=core.symlinks=false", *([f"--branch={ref}"] if ref else [])]
    subprocess.run(
        ["git", "clone", *options, "--", url, str(draft)],
        env=git_environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=CLONE_SECONDS,
        check=True,
    )
    draft.rename(folder)


def _origin(folder: Path) -> str | None:
    config = folder / ".git" / "config"
    found = re.search(r"^\s*url = (.*)", config.read_text(errors="replace"), re.MULTILINE) if config.is_file() else None
    return plain_url(found[1]) if found else None
