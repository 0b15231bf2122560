"""Building the habitat image from the Umwelten that is installed here, with the same versions of its libraries."""

import contextlib
import importlib.metadata
import io
import re
import sys
import zipfile
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from umwelten.gaia.archives import tar_of
from umwelten.gaia.docker_engine import DockerEngine, explained
from umwelten.infra import conda_install
from umwelten.infra.errors import ServiceError
from umwelten.infra.programs import MISE, RIPGREP, TEMPORAL

DEFAULT_BASE = f"python:{sys.version_info.major}.{sys.version_info.minor}-slim"
PROGRAMS = {each.command: each.conda_spec for each in (TEMPORAL, RIPGREP, MISE)} | {"node": "nodejs=22"}
BUILD_SECONDS = 3600
_PACKAGE = Path(__file__).parent.parent
_BESIDE_THE_LIBRARY = ("activities", "api", "workers", "workflows")
_SHOWN_LINES = 15


def build_image(
    engine: DockerEngine, tag: str, base: str | None, network: str | None, say: Callable[[str], None]
) -> str:
    """Gives the image's id. This blocks for minutes the first time."""
    last_lines: deque[str] = deque(maxlen=_SHOWN_LINES)
    with explained():
        for event in engine.api.build(
            fileobj=io.BytesIO(tar_of(context_files(), owner=0, mode=0o644)),
            custom_context=True,
            tag=tag,
            buildargs={"BASE": base or DEFAULT_BASE},
            network_mode=network,
            forcerm=True,
            rm=True,
            decode=True,
            timeout=BUILD_SECONDS,
        ):
            if "error" in event:
                raise ServiceError("\n".join([f"The image was not built: {event['error']}", *last_lines]))
            for line in filter(str.strip, re.sub(r"\x1b\[[\d;]*m", "", event.get("stream", "")).splitlines()):
                last_lines.append(line)
                say(line)
        return str(engine.api.inspect_image(tag)["Id"])


def context_files() -> dict[str, bytes]:
    ours = importlib.metadata.distribution("umwelten")
    needed = [each for each in ours.requires or () if "extra ==" not in each]
    texts = {
        "requirements.txt": needed,
        "constraints.txt": sorted(_installed(needed).values()),
        "programs.txt": [f"{name} {spec}" for name, spec in PROGRAMS.items()],
    }
    files = {name: "".join(f"{line}\n" for line in lines).encode() for name, lines in texts.items()}
    files |= {"Dockerfile": Path(__file__).with_name("Dockerfile").read_bytes()}
    files |= {"conda_install.py": Path(conda_install.__file__).read_bytes()}
    return files | {f"umwelten-{ours.version}-py3-none-any.whl": _wheel(ours)}


def _installed(requirements: list[str]) -> dict[str, str]:
    """Constraints to the versions that are here of these, and of all that they need."""
    versions: dict[str, str] = {}
    waiting = list(requirements)
    while waiting:
        name = re.sub(r"[_.]", "-", re.split(r"[^\w.-]", waiting.pop(), maxsplit=1)[0].lower())
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            if name not in versions:
                found = importlib.metadata.distribution(name)
                oldest = re.search(r">=\s*([\d.]*\d)", "".join(found.metadata.get_all("Requires-Python", [])))
                marker = f"; python_full_version >= '{oldest[1]}'" if oldest else ""
                versions[name] = f"{name}=={found.version.partition('+')[0]}{marker}"
                waiting += [each for each in found.requires or () if "extra ==" not in each]
    return versions


def _wheel(ours: importlib.metadata.Distribution) -> bytes:
    """The same files give the same bytes, so that Docker's cache holds."""
    about = f"umwelten-{ours.version}.dist-info"
    files = dict(_sources())
    files |= {f"{about}/{name}": str(ours.read_text(name)).encode() for name in ("METADATA", "entry_points.txt")}
    files[f"{about}/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{about}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{about}/RECORD"]).encode()
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as wheel:
        for name, data in sorted(files.items()):
            wheel.writestr(zipfile.ZipInfo(name), data)
    return packed.getvalue()


def _sources() -> Iterator[tuple[str, bytes]]:
    # In a checkout those four are links, which a walk does not enter.
    for top in (_PACKAGE, *(_PACKAGE / name for name in _BESIDE_THE_LIBRARY)):
        for file in top.rglob("*"):
            if file.is_file() and "__pycache__" not in file.parts:
                yield str(file.relative_to(_PACKAGE.parent)), file.read_bytes()
