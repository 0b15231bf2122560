"""Gates: the suite that a promotion into a Habitat has to get past. Running it is left to evaluation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from umwelten.core.models.resolve import Model
from umwelten.infra.errors import ConfigError, UmweltenError
from umwelten.infra.files import MAX_CONFIG_BYTES, read_config_text
from umwelten.infra.json_files import json_object, place_of

KEY = "promotionGate"


@dataclass(frozen=True)
class Gate:
    suite: Path
    habitat: Path
    yields_to_the_suite: bool = False
    """The Habitat is only a guess, for a suite that names none."""
    find_model: Callable[[], Model] | None = None


@dataclass(frozen=True)
class GateVerdict:
    passed: bool
    findings: Sequence[str]
    """A sentence each, the reason for a refusal first."""
    runs: Sequence[Path]
    """The folders of the runs before and after."""


class PromotionRefused(UmweltenError):
    """The gate's suite does worse with the change, or could not show that it does not. Nothing was written."""

    def __init__(self, verdict: GateVerdict) -> None:
        super().__init__(" ".join(["The promotion is refused, and nothing was written.", *verdict.findings]))
        self.verdict = verdict


def configured_gate(folder: Path, config_file: Path | None = None) -> Gate | None:
    """That of the nearest Habitat around a folder that has one. Any project may have a config.json of another kind."""
    for root in [folder] if config_file else (folder, *folder.parents):
        file = config_file or root / "config.json"
        if file.is_file() and file.stat().st_size < MAX_CONFIG_BYTES and KEY in (text := read_config_text(file)):
            if not isinstance(suite := json_object(file, text).get(KEY), str | None):
                raise ConfigError(f"{place_of(file, KEY)}: {KEY} must be the path of a suite")
            if suite:
                return Gate(root / Path(suite.strip()).expanduser(), root)
    return None
