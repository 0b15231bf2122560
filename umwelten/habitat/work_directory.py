"""Where a Habitat keeps each thing, and what a new one starts with."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from umwelten.habitat.config import HabitatConfig, read_config
from umwelten.habitat.vault import Vault
from umwelten.infra import masking
from umwelten.infra.env_file import read_env_file
from umwelten.infra.errors import ConfigError
from umwelten.infra.files import write_atomically

_PERSONA_FILES = ("STIMULUS.md", "prompts/main.md", "prompts/persona.md")
_FIRST_STIMULUS = """\
---
role: assistant
---
"""


@dataclass(frozen=True)
class WorkDirectory:
    root: Path
    sessions: Path
    config_file: Path
    env_prefix: str

    @classmethod
    def locate(
        cls,
        work_dir: str | os.PathLike[str] | None,
        sessions_dir: str | os.PathLike[str] | None,
        env_prefix: str,
        default: str,
    ) -> "WorkDirectory":
        """Arguments first, then the environment, then the defaults."""
        prefix = env_prefix.rstrip("_")

        def place(given: str | os.PathLike[str] | None, variable: str, otherwise: str | Path) -> Path:
            return Path(given or os.environ.get(f"{prefix}_{variable}") or otherwise).expanduser().resolve()

        root = place(work_dir, "WORK_DIR", default)
        sessions = place(sessions_dir, "SESSIONS_DIR", root / "sessions")
        return cls(root, sessions, place(None, "CONFIG_PATH", root / "config.json"), prefix)

    @property
    def store_folder(self) -> Path:
        return self.root / ".umwelten" / "store"

    @property
    def token_key(self) -> Path:
        return self.store_folder / "token-key.pem"

    @property
    def vault_key_name(self) -> Path:
        return self.store_folder / "vault-key-id"

    @property
    def memory_folder(self) -> Path:
        return self.root / ".umwelten" / "memory"

    @property
    def secret_files(self) -> tuple[Path, Path]:
        return self.root / ".env", self.root / "secrets.json"

    @property
    def vault(self) -> Vault:
        return Vault(self.root / "secrets.json", self.vault_key_name)

    def config(self) -> HabitatConfig:
        return read_config(self.config_file)

    def persona_files(self, config: HabitatConfig) -> list[Path]:
        """The one that is named or found first, or else every prompt."""
        if config.stimulus_file:
            return [self.root / config.stimulus_file]
        places = (place / name for place in (self.root, self.root / config.project_dir) for name in _PERSONA_FILES)
        return [path for path in places if path.is_file()][:1] or sorted(self.root.glob("prompts/*.md"))

    def memory_files(self, config: HabitatConfig) -> list[Path]:
        """Those that config.json names, whether or not they exist. The journal is last."""
        listed = config.memory_files
        names = [name for name in listed.files if name != listed.journal_file] + [*filter(None, [listed.journal_file])]
        return [self.root / name for name in names] if listed.enabled else []

    def environ(self) -> dict[str, str]:
        """The environment, with the folder's .env and secrets.json filling what is unset."""
        variables = read_env_file(self.root / ".env") | {name: value for name, value in os.environ.items() if value}
        named = variables.get("HABITAT_SECRET_NAMES", "").split(",")
        masking.learn(
            masking.sounding_secret(variables) | {name: variables[name] for name in named if name in variables}
        )
        return self.vault.read() | variables

    def secret(self, name: str) -> str | None:
        """Asked for by name, the file comes before the environment."""
        return self.vault.get(name) or self.environ().get(name)

    def secrets(self, names: Iterable[str]) -> dict[str, str]:
        """Those of them that are set, for a program's environment."""
        return {name: value for name in names if (value := self.secret(name)) and "=" not in name}

    def onboard(self) -> list[str]:
        """Create whichever of the usual files are missing, and name them."""
        has_config, config = self.config_file.exists(), self.config()
        created = []
        try:
            if not self.persona_files(config):
                write_atomically(self.root / "STIMULUS.md", _FIRST_STIMULUS, replace=False)
                created.append("STIMULUS.md")
            for folder in (config.tools_dir, "skills"):
                if not (self.root / folder).exists():
                    (self.root / folder).mkdir(parents=True, exist_ok=True)
                    created.append(f"{folder}/")
            if not has_config:
                first = {"name": self.root.name, "agents": [], "toolsDir": "tools", "skillsDirs": ["./skills"]}
                write_atomically(self.config_file, json.dumps(first, indent=2) + "\n", replace=False)
                created.append(self.config_file.name)
        except OSError as error:
            raise ConfigError(f"{self.root} cannot be a work directory: {error.strerror}") from None
        return created

    def make_store_folder(self) -> None:
        try:
            self.store_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not (self.store_folder / ".gitignore").exists():
                write_atomically(self.store_folder / ".gitignore", "*\n")
        except OSError as error:
            raise ConfigError(f"The store in {self.store_folder} cannot be created: {error.strerror}") from None

    def prepare(self, *, onboard: bool) -> None:
        """Create what is missing, and change nothing that is there."""
        try:
            self.root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
            raise ConfigError(f"{self.root} cannot be a work directory: {cause}") from None
        if onboard and not self.config_file.exists():
            self.onboard()
