"""The stores that a command looks in. Looking creates none."""

from pathlib import Path
from typing import Annotated

from umwelten.cli.checks import directory_to_read
from umwelten.cli.flags import work_dir_option
from umwelten.core.host import Host, plain_host
from umwelten.habitat.host import HabitatHost
from umwelten.infra.settings import settings

Where = Annotated[Path | None, work_dir_option("[default: ~/habitats, and Tasks of no Habitat]")]


async def hosts(work_dir: Path | None, sessions_dir: Path | None = None) -> list[Host]:
    directory = directory_to_read(work_dir, sessions_dir=sessions_dir)
    found: list[Host] = [await HabitatHost.open(directory)] if directory.store_folder.exists() else []
    if work_dir is None and (settings().database_url or (settings().home / "store").exists()):
        found.append(await plain_host())
    return found
