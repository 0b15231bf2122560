"""Reading a file that a user attaches. Its content decides what it is, not its name."""

import codecs
import io
import logging
import mimetypes
import os
import re
from pathlib import Path

from umwelten.core.errors import AttachmentError
from umwelten.core.messages import Attachment, well_formed
from umwelten.infra.errors import one_line
from umwelten.infra.files import decode_text

MAX_BYTES = 20 * 2**20
PDF = "application/pdf"

# An MPO is the JPEG that many phones write.
_IMAGES = {"PNG": "image/png", "JPEG": "image/jpeg", "MPO": "image/jpeg", "GIF": "image/gif", "WEBP": "image/webp"}
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_SUPPORTED = "attach text, a PDF, or a PNG, JPEG, GIF or WebP image"

File = str | os.PathLike[str] | Attachment

logging.getLogger("pypdf").addHandler(logging.NullHandler())  # it remarks on every flaw that it reads past


def attachment(file: File, data: bytes | None = None) -> Attachment:
    """The file at a path as an Attachment. With `data`, the path is only its name."""
    if isinstance(file, Attachment):
        return attachment(file.name, file.data or well_formed(file.text).encode())
    if not isinstance(file, str | os.PathLike):
        raise AttachmentError(f"An attachment is a path or an Attachment, not a {type(file).__name__}")
    if data is None and re.match(r"\w+://", str(file)):
        raise AttachmentError("An attachment is a file, not a URL; download it, and pass attachment(name, data)")
    name = one_line(well_formed(Path(file).name), 200)
    data = _read(Path(file)) if data is None else data
    if len(data) > MAX_BYTES:
        raise AttachmentError(f"{name} is larger than the limit of {MAX_BYTES // 2**20} MB for an attachment")
    if not data:
        raise AttachmentError(f"{name} is empty")
    claimed = mimetypes.guess_type(name)[0] or ""
    if data.lstrip().startswith(b"%PDF-") or claimed == PDF:
        return _pdf(name, data)
    text = decode_text(data)
    if "\0" in text or (claimed.startswith("image/") and "svg" not in claimed):
        return _image(name, data, claimed)
    # Western text has a few bytes that are not UTF-8. With many, Windows-1252 would only garble it.
    strays = 0 if data.startswith(_WIDE_MARKS) else data.decode(errors="replace").count("\ufffd")
    if strays > max(len(data) / 5, 3):
        raise AttachmentError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252; if it is text, save it as UTF-8")
    return Attachment(name=name, media_type="text/plain", text=text)


def _read(path: Path) -> bytes:
    try:
        with path.expanduser().open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except (OSError, ValueError, RuntimeError) as error:
        raise AttachmentError(f"{path} cannot be attached: {getattr(error, 'strerror', error)}") from None


def _image(name: str, data: bytes, claimed: str) -> Attachment:
    from PIL import Image, UnidentifiedImageError

    try:
        with Image.open(io.BytesIO(data)) as image:
            kind = image.format or ""
            if kind in _IMAGES:
                image.load()
    except UnidentifiedImageError:
        if claimed in _IMAGES.values():
            raise AttachmentError(f"{name} is named like an image, and holds none") from None
        raise AttachmentError(f"{name} is {claimed or 'binary data'}, which is not supported; {_SUPPORTED}") from None
    except Exception as error:  # Pillow's decoders each fail in a way of their own
        raise AttachmentError(f"{name} is a damaged image: {one_line(error, 120)}") from None
    if kind not in _IMAGES:
        raise AttachmentError(f"{name} is a {kind} image, which is not supported; {_SUPPORTED}")
    return Attachment(name=name, media_type=_IMAGES[kind], data=data)


def _pdf(name: str, data: bytes) -> Attachment:
    import pypdf

    try:
        pages = [page.extract_text() for page in pypdf.PdfReader(io.BytesIO(data)).pages]
    except (pypdf.errors.FileNotDecryptedError, pypdf.errors.DependencyError):
        raise AttachmentError(f"{name} is an encrypted PDF; save a copy without the password") from None
    except Exception as error:
        raise AttachmentError(f"{name} is not a readable PDF: {one_line(error, 120)}") from None
    text = well_formed("\n\n".join(pages).strip())
    return Attachment(name=name, media_type=PDF, data=data, text=text, pages=len(pages))
