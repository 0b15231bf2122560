"""The `read_file`, `write_file`, `edit_file` and `list_directory` tools."""

import codecs
import contextlib
import io
import itertools
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import Field

from umwelten.core.errors import ToolError
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, Park, tool
from umwelten.habitat.tools.confinement import scope_of
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.files import decode_text, write_atomically
from umwelten.infra.masking import mask_in

MAX_READ_BYTES = 8 * 2**20
MAX_ENTRIES = 2000

Count = Annotated[int, Field(ge=0)]
Caller = ToolContext | None

# The calls of one reply run at once, and two edits of one file must both hold.
_editing = threading.Lock()
_LINE_END = re.compile(r"\r\n|\r(?!\n)|(?<!\r)\n")


def file_tools(directory: WorkDirectory) -> list[AnyTool]:
    @tool(effect="read")
    def read_file(path: str, offset: Count = 0, limit: Count = 0, agentId: str = "", context: Caller = None) -> str:
        """Read a text file.

        Args:
            offset: Lines to skip.
            limit: Most lines to read; 0 for all.
        """
        with explained(path):
            return read_lines(scope_of(directory, context, agentId).readable(path), path, offset, limit)

    @tool(effect="idempotent")
    def write_file(path: str, content: str, agentId: str = "", context: Caller = None) -> str | Park:
        """Create or replace a text file."""
        with explained(path):
            _refuse_masks(content)
            if isinstance(target := scope_of(directory, context, agentId).writable(path), Park):
                return target
            if target.exists() and not target.is_file():
                raise ToolError(f"{path} is not a file")
            target.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(target, content)
        return f"Wrote {path}."

    @tool
    def edit_file(
        path: str, old_text: str, new_text: str, replace_all: bool = False, agentId: str = "", context: Caller = None
    ) -> str | Park:
        """Replace an exact piece of a text file.

        Args:
            old_text: It must occur once, unless replace_all is set.
        """
        with explained(path), _editing:
            _refuse_masks(new_text)
            target = scope_of(directory, context, agentId).writable(path)
            return target if isinstance(target, Park) else _edit(target, path, old_text, new_text, replace_all)

    @tool(effect="read")
    def list_directory(path: str = ".", agentId: str = "", context: Caller = None) -> str:
        """List the files in a folder."""
        with explained(path):
            scope = scope_of(directory, context, agentId)
            entries = sorted(scope.readable(path).iterdir())
            shown = [_entry(each) for each in entries[:MAX_ENTRIES] if scope.shows(each)]
        more = [f"[{len(entries) - MAX_ENTRIES} more are not shown.]"] if len(entries) > MAX_ENTRIES else []
        return "\n".join(shown + more) or "The folder is empty."

    return [read_file, write_file, edit_file, list_directory]


def _refuse_masks(text: str) -> None:
    if mask := mask_in(text):
        raise ToolError(f"{mask} only stands for a secret, which writing it would destroy; edit the text around it")


def read_lines(path: Path, given: str, offset: int, limit: int) -> str:
    if path.is_dir():
        raise ToolError(f"{given} is a folder; use list_directory")
    if path.exists() and not path.is_file():  # opening a pipe would wait for ever
        raise ToolError(f"{given} is not a file")
    lines, size = [], 0
    for line in itertools.islice(_lines(path, given), offset, offset + limit if limit else None):
        lines.append(line)
        size += len(line)
        if size >= MAX_READ_BYTES:
            lines.append(f"\n[The file goes on. Read it with offset={offset + len(lines)}.]")
            break
    return "".join(lines) or (f"The file has no line after the first {offset}." if offset else "The file is empty.")


def _edit(path: Path, given: str, old: str, new: str, everywhere: bool) -> str:
    """Every other byte stays as it is, and the new text takes the file's encoding and line ends."""
    if not path.is_file() or path.stat().st_size > MAX_READ_BYTES:
        raise ToolError(f"{given} is not a file of at most {MAX_READ_BYTES // 2**20} MB")
    data = path.read_bytes()
    encoding, errors = _encoding_of(data)
    if "\0" in (text := data.decode(encoding, errors)):
        raise ToolError(f"{given} is not a text file")
    pattern = f"(?:{_LINE_END.pattern})".join(map(re.escape, _LINE_END.split(old)))  # `read_file` shows them all as \n
    count = len(re.findall(f"(?={pattern})", text)) if old else 0
    if count == 0 or (count > 1 and not everywhere):
        remedy = (
            "give more of the text around it, or set replace_all" if count else "read the file, and copy it exactly"
        )
        raise ToolError(f"old_text occurs {count} times in {given}, which is unchanged; {remedy}")
    line_end = found[0] if (found := _LINE_END.search(text)) else "\n"
    edited, count = re.subn(pattern, lambda _: line_end.join(_LINE_END.split(new)), text)
    try:
        write_atomically(path, edited.encode(encoding, errors))
    except UnicodeError:
        raise ToolError(f"{given} is in {encoding}, which cannot hold new_text; write_file saves it as UTF-8") from None
    return f"Replaced {count} {'place' if count == 1 else 'places'} in {given}."


def _encoding_of(data: bytes) -> tuple[str, str]:
    """With the way of handling errors under which the bytes come back the same."""
    if len(data) % 2 == 0 and data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16-le" if data.startswith(codecs.BOM_UTF16_LE) else "utf-16-be", "surrogatepass"
    is_utf_8 = data.isascii() or not data.decode(errors="ignore").isascii()
    return "utf-8" if is_utf_8 else "cp1252", "surrogateescape"


def _lines(path: Path, given: str) -> Iterator[str]:
    with path.open("rb") as file:
        start = file.peek(1024)[:1024]
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            with path.open(encoding="utf-16", errors="replace") as text:
                yield from iter(lambda: text.readline(MAX_READ_BYTES), "")
        elif b"\0" in start:
            raise ToolError(f"{given} is not a text file")
        else:
            for line in iter(lambda: file.readline(MAX_READ_BYTES), b""):
                yield from io.StringIO(decode_text(line))


def _entry(path: Path) -> str:
    return f"{path.name}/" if path.is_dir() else path.name


@contextlib.contextmanager
def explained(given: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ToolError(f"{given}: {error.strerror}") from None
