"""The runs in a folder, each in a few figures, without reading all of their results."""

import logging
from pathlib import Path

from umwelten.evaluation import folders
from umwelten.evaluation.results import RunInfo
from umwelten.evaluation.runs import EvalRun
from umwelten.infra.errors import ConfigError, InputError

log = logging.getLogger(__name__)


def runs_under(output: Path) -> list[tuple[Path, RunInfo]]:
    """The latest first. One that cannot be read is reported and left out."""
    found = []
    for folder in folders.all_runs(output):
        try:
            if (info := folders.read_info(folder)) is None:
                info = (run := EvalRun(folder))._info
                info.headlines = run._headlines()
            found.append((folder, info))
        except (ConfigError, InputError) as error:
            log.warning("%s. That run is left out.", str(error).rstrip("."))
    return sorted(found, key=lambda each: (each[1].started_at, each[1].number), reverse=True)
