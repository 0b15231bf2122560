"""Files that come with a message."""

import base64
import binascii
import mimetypes
from pathlib import PurePosixPath
from urllib.parse import unquote_to_bytes

from umwelten.api.habitat.door import Door
from umwelten.core.attachments import attachment
from umwelten.core.errors import AttachmentError
from umwelten.core.messages import Attachment
from umwelten.infra.errors import one_line
from umwelten.infra.threads import in_thread
from umwelten.infra.web import FetchError, fetch

MOST_FILES = 20


async def upload(door: Door, name: str | None, media_type: str | None, content: bytes | str) -> Attachment:
    """`content` is the file itself, or its URL."""
    if isinstance(content, bytes):
        data = content
    elif content.startswith("data:"):
        head, _, body = content.partition(",")
        try:
            data = base64.b64decode(body) if head.endswith(";base64") else unquote_to_bytes(body)
        except (binascii.Error, ValueError):
            raise AttachmentError("A file's data URL is not valid base64") from None
        media_type = media_type or head[5:].partition(";")[0]
    else:
        try:
            page = await fetch(content, door.directory.config().allowed_hosts)
        except FetchError as error:
            raise AttachmentError(str(error)) from None
        if page.status != 200:
            raise AttachmentError(f"{one_line(content, 200)} answered with the status {page.status}")
        data, name, media_type = page.data, name or page.url.name, media_type or page.media_type
    plain = "".join(filter(str.isprintable, PurePosixPath((name or "").replace("\\", "/")).name))
    return await in_thread(
        lambda: attachment(plain or f"file{mimetypes.guess_extension(media_type or '') or ''}", data)
    )


def check_count(count: int) -> None:
    if count > MOST_FILES:
        raise AttachmentError(f"A message has at most {MOST_FILES} files, not {count}")
