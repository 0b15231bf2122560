"""Where a Habitat keeps each thing, and what a new one starts with."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from umwelten.habitat.config import HabitatConfig, read_config
from umwelten.infra.env_file import read_env_file
from umwelten.infra.errors import ConfigError
from umwelten.infra.files import write_atomically
from umwelten.infra.json_files import read_json_object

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
    def memory_folder(self) -> Path:
        return self.root / ".umwelten" / "memory"

    @property
    def secret_files(self) -> tuple[Path, Path]:
        return self.root / ".env", self.root / "secrets.json"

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
        env_file, secrets_file = self.secret_files
        secrets = {name: str(value) for name, value in read_json_object(secrets_file).items() if value is not None}
        return secrets | read_env_file(env_file) | {name: value for name, value in os.environ.items() if value}

    def prepare(self, *, onboard: bool) -> None:
        """Create what is missing, and change nothing that is there."""
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            if onboard and not self.config_file.exists():
                if not self.persona_files(HabitatConfig()):
                    write_atomically(self.root / "STIMULUS.md", _FIRST_STIMULUS, replace=False)
                for folder in ("tools", "skills"):
                    (self.root / folder).mkdir(exist_ok=True)
                first = {
                    "name": self.root.name,
                    "agents": [],
                    "toolsDir": "tools",
                    "skillsDirs": ["./skills"],
                }
                write_atomically(self.config_file, json.dumps(first, indent=2) + "\n", replace=False)
        except OSError as error:
            cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
            raise ConfigError(f"{self.root} cannot be a work directory: {cause}") from None
