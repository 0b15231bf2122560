"""Reading text however an editor saved it, and writing files so that a crash leaves no half."""

import codecs
import contextlib
import fcntl
import hashlib
import os
import re
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from umwelten.infra.errors import ConfigError

MAX_CONFIG_BYTES = 8 * 2**20
MAX_NAME_BYTES = 200

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode_text(data: bytes) -> str:
    """Decode by the byte-order mark, else as UTF-8, else as Windows-1252. Lines end in `\\n`."""
    marked = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None)
    if marked:
        text = data.decode(marked, errors="replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.decode("utf-8-sig", errors="surrogateescape").translate(_WINDOWS_1252)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


# Only the bytes that are not UTF-8 are reread, so one stray byte does not garble the rest of a file.
_WINDOWS_1252 = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(128, 256)}


def read_config_text(path: Path, *, tail: bool = False) -> str:
    """The text of a file that configures something. With `tail`, one that is too large gives its end."""
    try:
        if (size := path.stat().st_size) <= MAX_CONFIG_BYTES:
            return decode_text(path.read_bytes())
        if not tail:
            raise ConfigError(f"{path} is larger than the limit of {MAX_CONFIG_BYTES // 2**20} MB")
        with path.open("rb") as file:
            start = file.read(4)  # with any byte-order mark
            file.seek((size - MAX_CONFIG_BYTES // 8) // 4 * 4)
            return decode_text(start + file.read()).partition("\n")[2]
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}") from None


def write_atomically(path: Path, text: str | bytes, *, replace: bool = True, mode: int | None = None) -> None:
    """Make `path` hold all of `text` or stay as it was. Without `replace`, an existing file wins."""
    draft = path.with_name(f".{secrets.token_hex(6)}.tmp")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode or 0o666), "wb") as file:
            if mode is None and path.exists():
                os.fchmod(file.fileno(), stat.S_IMODE(path.stat().st_mode))
            file.write(text.encode() if isinstance(text, str) else text)
            file.flush()
            os.fsync(file.fileno())
        if not replace:
            # Of two that create the file at once, a link lets only one succeed. Not every file system has links.
            with contextlib.suppress(OSError):
                os.link(draft, path)
        if replace or not path.exists():
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def saving(file: Path) -> Iterator[None]:
    """Around the writing of a file, whose folder is made first."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise ConfigError(f"{file} cannot be saved: {error.strerror}") from None


def file_name_for(identifier: str) -> str:
    """An id is used as it is, unless it would name some other place."""
    name = re.sub(r"[/\\%]|^\.", lambda sign: f"%{ord(sign[0]):02X}", identifier)
    if len(name.encode()) > MAX_NAME_BYTES:
        return f"{name[:40]}-{hashlib.sha256(identifier.encode()).hexdigest()[:16]}"
    return name


def lock_file(path: Path, *, shared: bool = False) -> IO[bytes]:
    """Wait for a lock that lasts until the file is closed or the process dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("a+b")
    fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
    return file


def try_lock_file(path: Path) -> IO[bytes] | None:
    """Take an exclusive lock if nobody holds one of any kind."""
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file
