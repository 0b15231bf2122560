"""Files that people send. Each is kept in the session's media folder, and shown to the model if it can be."""

import mimetypes
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from umwelten.channels.bots.outlet import NotSent
from umwelten.core.attachments import MAX_BYTES, PDF, attachment
from umwelten.core.errors import AttachmentError
from umwelten.core.messages import Attachment, well_formed
from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.files import write_atomically
from umwelten.infra.threads import in_thread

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


async def take(upload: Upload, folder: Path, most_bytes: int) -> Taken:
    """Raises AttachmentError, in words for the sender."""
    name = one_line(well_formed(upload.name), 200)
    too_large = AttachmentError(f"{name} is larger than the limit of {most_bytes // 2**20} MB")
    if (upload.size or 0) > most_bytes:
        raise too_large
    try:
        data = await upload.fetch()
    except NotSent as error:
        raise AttachmentError(f"{name} could not be downloaded ({error}); send it again") from None
    if len(data) > most_bytes:
        raise too_large
    return await in_thread(lambda: _keep(upload, name, data, folder))


def _keep(upload: Upload, name: str, data: bytes, folder: Path) -> Taken:
    kind = (mimetypes.guess_type(name)[0] or upload.media_type or _UNKNOWN).partition(";")[0]
    try:
        shown = attachment(name, data)
    except AttachmentError:
        # A recording or a spreadsheet is of use to tools. A damaged image, or bytes of no known kind, are not.
        if not data or (len(data) <= MAX_BYTES and kind.startswith((*_MEANT_TO_BE_READ, _UNKNOWN))):
            raise
        shown = None
    safe = re.sub(r"[^\w.-]+", "_", name).encode()[-120:].decode(errors="ignore")
    path = folder / f"{upload.id}-{safe}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)
    except OSError as error:
        raise ConfigError(f"{name} cannot be saved in {folder}: {error.strerror}") from None
    unseen = "" if shown else f" It is {one_line(kind, 100)}, which you cannot be shown; only a tool could read it."
    return Taken(f"[The file is saved as {path}.{unseen}]", shown)
