"""The tools that set up the Habitat's own project: its repository, its programs and the secrets that it needs."""

import os
import re
from pathlib import Path

from umwelten.core.errors import ToolError
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, tool
from umwelten.habitat.config import editing_config
from umwelten.habitat.toolchain import MISE_FILES
from umwelten.habitat.tools.cloning import clone, git
from umwelten.habitat.tools.running import run
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.git import git_environment, url_of, without_credentials
from umwelten.infra.programs import MISE

INSTALL_SECONDS = 1800


def provisioning_tools(directory: WorkDirectory) -> list[AnyTool]:
    def project() -> Path:
        return directory.root / directory.config().project_dir

    def install(context: ToolContext) -> dict[str, object]:
        if any((project() / name).is_file() for name in MISE_FILES):
            _mise(context, project(), "install")
        return provision_status(context)

    @tool(effect="idempotent")
    def provision_from_git(context: ToolContext, url: str, branch: str | None = None) -> dict[str, object]:
        """Clone this Habitat's own project, and install what its mise.toml lists. Its tools are then loaded."""
        clone(context, directory.root, url.strip(), project(), branch)
        with editing_config(directory.config_file) as config:
            config |= {"gitUrl": without_credentials(url.strip())} | ({"gitBranch": branch} if branch else {})
        return install(context)

    @tool(effect="idempotent")
    def provision_update(context: ToolContext) -> dict[str, object]:
        """Bring this Habitat's project up to date. Local changes are never discarded."""
        config = directory.config()
        if (project() / ".git").exists():
            git(context, project(), "pull", "--ff-only", "--quiet", url=url_of(config.git_url or ""))
        elif config.git_url:
            clone(context, directory.root, config.git_url, project(), config.git_branch)
        else:
            raise ToolError("This Habitat has no project; use provision_from_git")
        return install(context)

    @tool(effect="read")
    def provision_status(context: ToolContext) -> dict[str, object]:
        """Show this Habitat's project, and which of its secrets are missing."""
        config, is_cloned = directory.config(), (project() / ".git").exists()
        return {
            "gitUrl": config.git_url and without_credentials(config.git_url),
            "projectDir": str(project()),
            "isCloned": is_cloned,
            "commit": git(context, project(), "log", "-1", "--format=%h %s") if is_cloned else None,
            "miseFiles": [name for name in MISE_FILES if (project() / name).is_file()],
            "missingSecrets": [
                each.name for each in config.required_secrets if each.required and not directory.secret(each.name)
            ],
        }

    @tool(effect="idempotent")
    def install_package(context: ToolContext, name: str, version: str = "latest") -> str:
        """Install a program with mise, such as node, python or npm:prettier."""
        if not re.fullmatch(r"\w[\w@:/.+-]*", wanted := f"{name}@{version or 'latest'}"):
            raise ToolError(f"{wanted!r} is not the name and version of a package")
        _mise(context, project() if project().is_dir() else directory.root, "use", wanted)
        return f"{wanted} is installed."

    @tool(effect="idempotent")
    def declare_secret(name: str, description: str | None = None, required: bool = True) -> str:
        """Record that this Habitat needs a secret. Its commands then get it as a variable."""
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise ToolError("A secret's name is letters, digits and _, such as GITHUB_TOKEN")
        with editing_config(directory.config_file) as config:
            listed = config["requiredSecrets"] = config.get("requiredSecrets") or []
            if (entry := next((each for each in listed if each["name"] == name), None)) is None:
                listed.append(entry := {"name": name})
            entry |= {"required": required} | ({"description": description} if description else {})
        return f"{name} is declared, and {'is set' if directory.secret(name) else 'is not set yet'}."

    return [provision_from_git, provision_update, provision_status, install_package, declare_secret]


def _mise(context: ToolContext, folder: Path, *arguments: str) -> None:
    own = {name: value for name, value in os.environ.items() if name.startswith("MISE_")}
    variables = git_environment() | own | {"MISE_YES": "1", "MISE_TRUSTED_CONFIG_PATHS": str(folder)}
    done = run(context, [MISE.fetch(), *arguments], folder, env=variables, seconds=INSTALL_SECONDS)
    if done.code != 0:
        raise ToolError(f"mise {arguments[0]} failed, {done.complaint()}")
