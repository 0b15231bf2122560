"""The scorer that runs an answer's code in a container with no network, no rights and nothing of this machine."""

import asyncio
import contextlib
import functools
import io
import os
import re
import secrets
import tarfile
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from umwelten.evaluation.answer import Answer
from umwelten.evaluation.cases import Case, checked_number
from umwelten.evaluation.scorers.scorer import Score, Scorer, Scoring
from umwelten.infra.errors import InputError, UmweltenError
from umwelten.infra.threads import in_thread

if TYPE_CHECKING:
    from umwelten.gaia.docker_engine import DockerEngine

DEFAULT_IMAGE = "python:3.13-slim"
LABEL = "umwelten.evaluation"
OUTPUT_CHARS = 1500
_FENCED = re.compile(r"^ *```[ \t]*([\w+#-]*)[^\n]*\n(.*?)(?:^ *```|\Z)", re.DOTALL | re.MULTILINE)
_NOT_CODE = ("text", "txt", "plaintext", "output", "console")
_CONFINED = {
    "network_mode": "none",
    "read_only": True,
    "cap_drop": ["ALL"],
    "security_opt": ["no-new-privileges"],
    "mem_limit": "512m",
    "memswap_limit": "512m",
    "pids_limit": 128,
    "tmpfs": {"/tmp": "exec,size=128m"},
    "log_config": {"Type": "json-file", "Config": {"max-size": "1m", "max-file": "2"}},
}
# The files come in on a volume, which only root can write to, and the program works on a copy in memory.
_START = 'cd /tmp && cp /given/* . && exec timeout -s KILL "$0" sh -c "$1"'


def code(
    tests: str | None = None,
    *,
    image: str = DEFAULT_IMAGE,
    file: str = "main.py",
    command: str | None = None,
    output: str | None = None,
    timeout: float = 20,
) -> Scorer:
    """The answer's code, with `tests` after it in one file, runs to its end.

    Args:
        command: What runs that file, by default `python3`. It has to exit with 0.
        output: What it has to print. With neither this nor tests, that is the case's `expected`.
    """
    if not re.fullmatch(r"\w[\w.-]{0,99}", file):
        raise InputError(f'code takes the name of a file, such as main.py, not "{file}"')
    if command is None and not file.endswith(".py"):
        raise InputError(f"code needs the command that runs {file}")
    return _Code(tests, image, file, command, output, checked_number("timeout", timeout, above=0))


def code_in(text: str) -> str:
    """The longest fenced block, or the whole of a text that has none."""
    blocks = [body for language, body in _FENCED.findall(text) if language.lower() not in _NOT_CODE]
    return str(max(blocks, key=len, default=text))


class _Code(Scorer):
    name = "code"

    def __init__(
        self, tests: str | None, image: str, file: str, command: str | None, output: str | None, timeout: float
    ) -> None:
        self.tests, self.image, self.file = tests, image, file
        self.command, self.output, self.timeout = command, output, timeout

    def check(self, case: Case) -> None:
        if not self.tests and self.output is None and self.command is None:
            self._expected(case)

    async def score(self, answer: Answer, scoring: Scoring) -> Score:
        # Code that exits before its tests have run would otherwise pass them.
        mark = secrets.token_hex(8) if self.tests and self.command is None else ""
        source = f"{code_in(answer.text)}\n\n{self.tests or ''}\n" + (f"print('{mark}')\n" if mark else "")
        try:
            async with _slots(asyncio.get_running_loop()):
                status, printed, complaint = await in_thread(lambda: self._run(source))
        except UmweltenError as error:
            return Score(None, str(error))
        if status is None:
            return Score(0, f"it ran for more than {self.timeout:g} s")
        if status in (126, 127) and not printed and re.fullmatch(r"sh: .*(not found|denied)\s*", complaint):
            return Score(None, f"{self.image} cannot run it: {complaint.strip()}")
        if status or mark not in printed:
            told = f"it exited with {status}" if status else "it exited before the tests had run"
            return Score(0, f"{told}\n{(complaint or printed)[-OUTPUT_CHARS:]}".strip())
        wanted = answer.case.expected if self.output is None and not self.tests else self.output
        if wanted is not None and (printed := printed.replace(mark, "")).split() != wanted.split():
            return Score(0, f"it printed {printed.strip()[:OUTPUT_CHARS] or 'nothing'}")
        return Score(1)

    def _run(self, source: str) -> tuple[int | None, str, str]:
        """The exit status, which is None if the time ran out, and the end of stdout and of stderr."""
        from umwelten.gaia.docker_engine import explained

        engine = _engine_with(self.image, os.environ.get("DOCKER_HOST"))
        with explained():
            api, command = engine.api, self.command or f"python3 {self.file}"
            made = api.create_container(
                self.image,
                [f"{self.timeout:g}", command],
                entrypoint=["sh", "-c", _START],
                user="65534:65534",
                environment={"HOME": "/tmp"},
                volumes=["/given"],
                labels={LABEL: str(round(time.time() + self.timeout + 600))},
                host_config=api.create_host_config(**_CONFINED),
            )["Id"]
            try:
                api.put_archive(made, "/given", _archive(self.file, source))
                began = time.monotonic()
                api.start(made)
                status = api.wait(made, timeout=self.timeout + 60)["StatusCode"]
                is_late = status in (124, 137) and time.monotonic() - began >= self.timeout
                out, err = (api.logs(made, stdout=it, stderr=not it).decode(errors="replace") for it in (True, False))
                return None if is_late else status, out, err
            finally:
                _remove(api, made)


@functools.cache
def _slots(_loop: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    """A program that has to share a core would run out of time for no fault of its own."""
    return asyncio.Semaphore(os.cpu_count() or 1)


@functools.cache
def _engine_with(image: str, _host: str | None) -> "DockerEngine":
    from umwelten.gaia.docker_engine import DockerEngine, explained

    engine = DockerEngine(os.environ)
    with explained():
        if not engine.image_id(image):
            engine.api.pull(image)
        for left in engine.api.containers(all=True, filters={"label": LABEL}):  # by a run that was killed
            labels: Mapping[str, str] = left["Labels"]
            if labels[LABEL].isdigit() and int(labels[LABEL]) < time.time():
                _remove(engine.api, left["Id"])
    return engine


def _remove(api: Any, container: str) -> None:
    with contextlib.suppress(OSError):
        api.remove_container(container, v=True, force=True)


def _archive(name: str, text: str) -> bytes:
    data, packed = text.encode(), io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        entry = tarfile.TarInfo(name)
        entry.size, entry.mode = len(data), 0o644
        archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()
