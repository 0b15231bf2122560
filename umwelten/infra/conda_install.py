"""A script that installs one conda-forge package into a prefix: `conda_install SPEC PREFIX`."""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def install_package(spec: str, prefix: Path) -> None:
    with tempfile.TemporaryDirectory(dir=prefix.parent) as scratch:
        gateway = Gateway(cache_dir=Path(scratch, "index"))
        records = await solve(["conda-forge"], [spec], gateway, virtual_packages=VirtualPackage.detect())
        await install(records, prefix, Path(scratch, "packages"), show_progress=sys.stderr.isatty())
    (prefix / ".complete").touch()


if __name__ == "__main__":
    try:
        asyncio.run(install_package(sys.argv[1], Path(sys.argv[2])))
    except Exception as error:
        print(error, flush=True)
        os._exit(1)
    os._exit(0)
