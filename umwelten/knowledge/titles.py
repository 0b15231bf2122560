"""Any text as a file's name, as one line, or in a Markdown file's header."""

import json
import re
import unicodedata

from umwelten.infra.errors import one_line
from umwelten.infra.secret_shapes import scrubbed

SLUG_CHARS = 50


def slug_of(title: str, otherwise: str) -> str:
    """Letters of any script stay, and accents go."""
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", title.casefold()))
    slug = re.sub(r"[\W_]+", "-", unicodedata.normalize("NFC", re.sub("['\u2019]", "", letters))).strip("-")
    if len(slug) > SLUG_CHARS:
        slug = slug[: SLUG_CHARS + 1].rpartition("-")[0] or slug[:SLUG_CHARS]
    return slug or otherwise


def header_of(**fields: str | None) -> str:
    """A JSON string is a YAML one too, whatever it holds."""
    lines = (
        f"{name}: {json.dumps(safe_line(value, 2000), ensure_ascii=False)}" for name, value in fields.items() if value
    )
    return "\n".join(["---", *lines, "---", "", ""])


def safe_line(text: str, limit: int) -> str:
    """Printable, and without secrets."""
    return one_line("".join(sign if sign.isprintable() else " " for sign in scrubbed(text)), limit)
