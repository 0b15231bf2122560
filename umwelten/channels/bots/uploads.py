"""Files that people send. Each is kept in the session's media folder, and shown to the model if it can be."""

import asyncio
import mimetypes
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from umwelten.channels.bots.outlet import Busy, NotSent
from umwelten.core.attachments import MAX_BYTES, PDF, attachment
from umwelten.core.errors import AttachmentError
from umwelten.core.messages import Attachment, well_formed
from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.files import write_atomically
from umwelten.infra.threads import in_thread

LONGEST_PAUSE_SECONDS = 60

_MEANT_TO_BE_READ = (PDF, "image/png", "image/jpeg", "image/gif", "image/webp", "text/")
_UNKNOWN = "application/octet-stream"


@dataclass(frozen=True)
class Upload:
    id: str
    name: str
    media_type: str | None
    size: int | None
    """As the platform gives it."""
    fetch: Callable[[], Awaitable[bytes]]


@dataclass(frozen=True)
class Taken:
    note: str
    """Tells the model where the file is."""
    attachment: Attachment | None


@dataclass(frozen=True)
class _Read:
    id: str
    name: str
    kind: str
    data: bytes
    shown: Attachment | None


async def take(files: Sequence[Upload], folder: Path, most_bytes: int) -> list[Taken]:
    """All of a message's files, or none. Raises AttachmentError, in words for the sender."""
    try:
        found = [await _read(each, most_bytes) for each in files]
    except AttachmentError as error:
        if len(files) == 1:
            raise
        raise AttachmentError(f"{str(error).rstrip('.')}. None of the message was taken") from None
    return await in_thread(lambda: [_keep(each, folder) for each in found])


async def _read(upload: Upload, most_bytes: int) -> _Read:
    name = one_line(well_formed(upload.name), 200)
    too_large = AttachmentError(f"{name} is larger than the limit of {most_bytes // 2**20} MB")
    if (upload.size or 0) > most_bytes:
        raise too_large
    try:
        data = await _fetched(upload)
    except NotSent as error:
        raise AttachmentError(f"{name} could not be downloaded ({error}); send it again") from None
    if len(data) > most_bytes:
        raise too_large
    kind = (mimetypes.guess_type(name)[0] or upload.media_type or _UNKNOWN).partition(";")[0]
    try:
        shown = await in_thread(lambda: attachment(name, data))
    except AttachmentError:
        # A recording or a spreadsheet is of use to tools. A damaged image, or bytes of no known kind, are not.
        if not data or (len(data) <= MAX_BYTES and kind.startswith((*_MEANT_TO_BE_READ, _UNKNOWN))):
            raise
        shown = None
    return _Read(upload.id, name, kind, data, shown)


async def _fetched(upload: Upload) -> bytes:
    try:
        return await upload.fetch()
    except Busy as error:
        if error.seconds is None or error.seconds > LONGEST_PAUSE_SECONDS:
            raise
        await asyncio.sleep(error.seconds)
    return await upload.fetch()


def _keep(file: _Read, folder: Path) -> Taken:
    safe = re.sub(r"[^\w.-]+", "_", file.name).encode()[-120:].decode(errors="ignore")
    path = folder / f"{file.id}-{safe}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(path, file.data)
    except OSError as error:
        raise ConfigError(f"{file.name} cannot be saved in {folder}: {error.strerror}") from None
    unseen = f" It is {one_line(file.kind, 100)}, which you cannot be shown; only a tool could read it."
    return Taken(f"[The file is saved as {path}.{'' if file.shown else unseen}]", file.shown)
