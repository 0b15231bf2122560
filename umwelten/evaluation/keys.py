"""Hashes that name a thing after all that shapes it. Stored replies are found by them, so they must not change."""

import contextlib
import functools
import hashlib
import inspect
import json
from pathlib import Path
from typing import Any

import pydantic_core

from umwelten.core.messages import Message
from umwelten.core.models.endpoint import Endpoint
from umwelten.core.models.runner import ModelRequest, ModelRunner


def key_of(*parts: object) -> str:
    plain = pydantic_core.to_jsonable_python(parts, exclude_none=True, bytes_mode="base64", fallback=code_stamp)
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def model_key(runner: ModelRunner) -> list[str | None]:
    return [str(runner.details), runner.base_url, None if isinstance(runner, Endpoint) else code_stamp(type(runner))]


def request_key(runner: ModelRunner, request: ModelRequest, sample: str) -> str:
    """`sample` tells the repeats of a request apart, and the runs that were asked to be new."""
    tools = [(each.name, each.description, each.parameters) for each in request.tools]
    shape = request.system, tools, request.options, request.may_call_tools, request.output
    return key_of(model_key(runner), shape, list(map(as_sent, request.messages)), sample)


def as_sent(message: Message) -> dict[str, Any]:
    return message.model_dump(mode="json", exclude_defaults=True, exclude={"context_tokens"})


def code_stamp(code: Any) -> str:
    """Changes with the file that defines a function or a class, since its helpers are most often there too."""
    given = ""
    if isinstance(code, functools.partial):
        code, given = code.func, repr([code.args, code.keywords])
    code = inspect.unwrap(code) if inspect.isroutine(code) or inspect.isclass(code) else type(code)
    for cell in getattr(code, "__closure__", None) or ():  # what a factory made it with
        with contextlib.suppress(ValueError):
            given += repr(cell.cell_contents) if isinstance(cell.cell_contents, str | int | float) else ""
    name, text = getattr(code, "__qualname__", ""), b""
    if not str(getattr(code, "__module__", "")).startswith("umwelten."):  # or an upgrade would empty the cache
        with contextlib.suppress(OSError, TypeError):
            file = Path(inspect.getfile(code))
            found = file.stat() if file.is_file() else None
            text = _hash_of(file, found.st_mtime_ns, found.st_size) if found else inspect.getsource(code).encode()
        if not text and (compiled := getattr(code, "__code__", None)):
            constants = [each for each in compiled.co_consts if not inspect.iscode(each)]
            text = compiled.co_code + ascii([constants, compiled.co_names]).encode()
    return f"{name} {hashlib.sha256(text + given.encode(errors='replace')).hexdigest()[:16]}"


@functools.lru_cache(maxsize=256)
def _hash_of(file: Path, *_stamp: int) -> bytes:
    return hashlib.sha256(file.read_bytes()).digest()
