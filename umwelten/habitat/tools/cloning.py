"""Running git for a tool."""

import os
import shutil
from pathlib import Path

from umwelten.core.errors import ToolError
from umwelten.core.tool_context import ToolContext
from umwelten.habitat.gaia_client import git_variables
from umwelten.habitat.tools.running import run
from umwelten.infra.files import file_name_for
from umwelten.infra.git import git_environment, is_same_repository, url_of, without_credentials

GIT_SECONDS = 900


def git(context: ToolContext, folder: Path, *arguments: str, url: str = "") -> str:
    # A repository's own settings can name programs, which looking at it must not run.
    command = ["git", "-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null", *arguments]
    done = run(context, command, folder, env=git_environment() | git_variables(os.environ, url), seconds=GIT_SECONDS)
    if done.code != 0:
        raise ToolError(without_credentials(f"git {arguments[0]} failed, {done.complaint()}"))
    return done.stdout.strip()


def clone(context: ToolContext, root: Path, source: str, target: Path, branch: str | None) -> None:
    """Into place only when it is whole. A clone of the same source that is already there will do."""
    local = root / Path(source).expanduser()
    url = str(local.resolve()) if local.exists() else url_of(source)
    if (target / ".git").exists():
        if not is_same_repository(origin := git(context, target, "config", "--get", "remote.origin.url"), url):
            raise ToolError(f"{target} already holds a clone of {without_credentials(origin)}")
        return
    if target.exists() and any(target.iterdir()):
        raise ToolError(f"{target} already has files in it")
    draft = target.with_name(f".cloning-{file_name_for(context.idempotency_key)}")
    shutil.rmtree(draft, ignore_errors=True)
    existed = target.parent.exists()
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        options = ["--quiet", *([f"--branch={branch}"] if branch else [])]
        git(context, root, "clone", *options, "--", url, str(draft), url=url)
        draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if not existed and not any(target.parent.iterdir()):
            target.parent.rmdir()
