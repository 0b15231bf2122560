"""A habitat as one file: `entry.json`, and its volume under `data/`, without secrets or what can be installed again."""

import contextlib
import io
import json
import re
import tarfile
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

from umwelten.gaia.archives import USER
from umwelten.gaia.entry import Entry
from umwelten.gaia.logins import as_shown
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.files import MAX_CONFIG_BYTES

ENTRY, FORMAT = "entry.json", 1
_LEFT_OUT = re.compile(
    r"data/(\.env|(agents/[^/]+/)?secrets\.json|\.provisioned|\.umwelten/(home|user|tmp|environments|store/token-key\.pem))"
    r"(/.*)?"
)


def portable(entry: Entry) -> dict[str, Any]:
    """Without what names a place in this fleet."""
    fields = as_shown(entry)
    return {name: value for name, value in fields.items() if name not in ("createdAt", "hostname", "parent")}


def write_export(target: Path, entry: Entry, volume: Iterable[bytes]) -> None:
    """`volume` is a tar of the folder `data`. The file appears only when it is whole."""
    draft = target.with_name(f".{target.name}.tmp")
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        _pack(draft, entry, volume)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _pack(file: Path, entry: Entry, volume: Iterable[bytes]) -> None:
    about = json.dumps({"format": FORMAT, "entry": portable(entry)})
    with tempfile.TemporaryFile(dir=file.parent) as copy, tarfile.open(file, "w:gz", compresslevel=6) as export:
        (first := tarfile.TarInfo(ENTRY)).size = len(about)
        export.addfile(first, io.BytesIO(about.encode()))
        copy.writelines(volume)
        if copy.tell():
            copy.seek(0)
            with tarfile.open(fileobj=copy) as given:
                for member in given:
                    if not (
                        _LEFT_OUT.fullmatch(member.name) or (member.islnk() and _LEFT_OUT.fullmatch(member.linkname))
                    ):
                        export.addfile(member, given.extractfile(member) if member.isreg() else None)


def entry_in(file: Path) -> dict[str, Any]:
    """The whole file is read, so that one which was cut short is refused now."""
    with _opened(file) as export:
        first = export.next()
        data = export.extractfile(first) if first and first.name == ENTRY and first.size < MAX_CONFIG_BYTES else None
        found = json.load(data) if data else None
        if not (isinstance(found, dict) and isinstance(found.get("entry"), dict)):
            raise InputError(f"{file} is no export of a habitat, since it does not begin with {ENTRY}")
        if found.get("format") != FORMAT:
            raise InputError(f"{file} was exported by a newer Umwelten; upgrade to import it")
        export.getmembers()
        while export.fileobj.read(2**20):
            pass
        return dict(found["entry"])


@contextlib.contextmanager
def volume_in(file: Path) -> Iterator[IO[bytes]]:
    """A tar for /data. Whoever made the file, all in it belongs to the habitat's user and stays inside."""
    with tempfile.TemporaryFile(dir=file.parent) as packed:
        with _opened(file) as export, tarfile.open(fileobj=packed, mode="w") as volume:
            for member in export:
                name, link = _inside(member.name), _inside(member.linkname) if member.islnk() else member.linkname
                if name and link is not None and not member.isdev():
                    data = export.extractfile(member) if member.isreg() else None
                    member.name, member.linkname, member.pax_headers = name, link, {}
                    member.uid, member.gid, member.mode = USER, USER, member.mode & 0o777
                    volume.addfile(member, data)
        packed.seek(0)
        yield packed


def _inside(name: str) -> str | None:
    parts = PurePosixPath(name).parts
    return "/".join(parts[1:]) if parts[:1] == ("data",) and ".." not in parts else None


@contextlib.contextmanager
def _opened(file: Path) -> Iterator[tarfile.TarFile]:
    try:
        with tarfile.open(file) as export:
            yield export
    except InputError:
        raise
    except (OSError, EOFError, ValueError, tarfile.TarError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or (
            "it is no tar file" if "could not be opened" in str(error) else error
        )
        raise InputError(f"{file} cannot be imported: {one_line(cause, 200)}") from None
