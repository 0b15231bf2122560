"""A llama-swap configuration for the GGUF weights on this machine."""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path

import yaml

USUAL_FOLDERS = (
    "~/.cache/llama.cpp",
    "~/Library/Caches/llama.cpp",
    "~/.cache/huggingface/hub",
    "~/.lmstudio/models",
    "~/.cache/lm-studio/models",
    "~/.llamabarn",
)
IDLE_SECONDS = 600

_PART = re.compile(r"-(\d{5})-of-\d{5}$")


def find_weights(folders: Iterable[Path]) -> dict[str, Path]:
    """By a name for each. Of a model in several parts, only the first is named to llama-server."""
    found: dict[str, Path] = {}
    for file in (file for folder in folders for file in sorted(folder.rglob("*.gguf"))):
        part = _PART.search(file.stem)
        if file.is_file() and "mmproj" not in file.name.lower() and (part is None or int(part[1]) == 1):
            found.setdefault(name_of(file), file.absolute())
    return found


def name_of(weights: Path) -> str:
    return re.sub(r"[^a-z0-9._]+", "-", _PART.sub("", weights.stem).lower())


def configuration(weights: dict[str, Path], server: str, context_tokens: int | None) -> str:
    def command(file: Path) -> str:
        projectors = [each for each in file.parent.glob("*.gguf") if "mmproj" in each.name.lower()]
        # In a folder of many models, there is no telling whose projector one is.
        is_alone = sum(each.parent == file.parent for each in weights.values()) == 1
        vision = ["--mmproj", str(projectors[0])] if len(projectors) == 1 and is_alone else []
        window = ["--ctx-size", str(context_tokens)] if context_tokens else []
        return shlex.join([server, "--model", str(file), *vision, "--jinja", *window]) + " --port ${PORT}"

    models = {name: {"cmd": command(file), "ttl": IDLE_SECONDS} for name, file in weights.items()}
    return yaml.safe_dump({"models": models}, allow_unicode=True, width=10_000)
