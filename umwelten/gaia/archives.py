"""Tar archives, which is how Docker takes and gives files."""

import io
import tarfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import IO

USER = 10001
"""The habitat image's user and group."""


def tar_of(files: Mapping[str, bytes], *, owner: int = USER, mode: int = 0o600) -> bytes:
    write_tar(packed := io.BytesIO(), files, owner=owner, mode=mode)
    return packed.getvalue()


def write_tar(target: IO[bytes], files: Mapping[str, bytes | Path], *, owner: int = USER, mode: int = 0o600) -> None:
    """With the folders above them, which Docker would otherwise give to root."""
    with tarfile.open(fileobj=target, mode="w") as archive:
        for folder in sorted({each for name in files for each in PurePosixPath(name).parents[:-1]}):
            archive.addfile(_member(str(folder), owner, 0o755, tarfile.DIRTYPE))
        for name, content in files.items():
            member = _member(name, owner, mode, tarfile.REGTYPE)
            with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as data:
                member.size = data.seek(0, io.SEEK_END)
                data.seek(0)
                archive.addfile(member, data)


def _member(name: str, owner: int, mode: int, kind: bytes) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.uid, member.gid, member.mode, member.type = owner, owner, mode, kind
    return member
