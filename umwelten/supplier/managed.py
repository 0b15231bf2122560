"""The managed runtime: an Ollama of the Supplier's own, over the embedded model's weights and any in GGUF."""

import asyncio
import logging
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from umwelten.infra import llama_swap, ollama
from umwelten.infra.errors import ConfigError, ServiceError, one_line
from umwelten.infra.files import write_atomically
from umwelten.infra.processes import ProcessId
from umwelten.infra.programs import OLLAMA
from umwelten.infra.threads import in_thread
from umwelten.supplier.runtimes import Backend, Runtime, Served
from umwelten.supplier.state import Options

log = logging.getLogger(__name__)

START_SECONDS = 60
STOP_SECONDS = 5


def gguf_weights() -> dict[str, Path]:
    return llama_swap.find_weights(Path(each).expanduser() for each in llama_swap.USUAL_FOLDERS)


class Managed:
    def __init__(self, options: Options, folder: Path, backend: Backend, models: Sequence[str]) -> None:
        self._options, self._folder, self._backend, self._wanted = options, folder, backend, models
        self._models: list[str] = []
        self._process: subprocess.Popen[bytes] | None = None
        self._runtime = Runtime("managed", "")

    @property
    def is_alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    async def start(self) -> None:
        """Also after its death. A model that is not here is downloaded first."""
        await in_thread(self.stop)
        program = await in_thread(self._program)
        port = _free_port(self._options.port)
        self._runtime = Runtime("managed", f"http://127.0.0.1:{port}/v1")
        own = {"OLLAMA_CONTEXT_LENGTH": str(self._options.ctx_size), "OLLAMA_NUM_PARALLEL": str(self._options.parallel)}
        environment = ollama.environment(self._folder, port) | own | {"PATH": os.environ.get("PATH", "")}
        environment |= {
            name: value for name, value in os.environ.items() if name.startswith(("CUDA_", "HIP_", "ROCR_"))
        }
        with (self._folder / "runtime.log").open("wb") as output:
            self._process = subprocess.Popen(  # noqa: ASYNC220
                [program, "serve"],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        write_atomically(self._folder / "runtime.pid", f"{self._process.pid}\n{ProcessId.of(self._process.pid)}\n")
        await self._wait_until_up()
        self._models = self._models or await in_thread(
            lambda: [self._install(it, program, environment) for it in self._wanted]
        )

    def stop(self) -> None:
        """Also one that a killed Supplier has left. This blocks."""
        if (note := self._folder / "runtime.pid").exists():
            for line in note.read_text().split("\n")[1:2]:
                if line.count(":") == 2:
                    ProcessId.parse(line).stop_group(STOP_SECONDS)
            note.unlink()
        if self._process:
            self._process.wait()

    async def served(self) -> list[Served]:
        if not self.is_alive:
            return []
        listed = {each.model.removesuffix(":latest"): each for each in await self._backend.discover([self._runtime])}
        found = []
        for model in (each for each in self._models if each in listed):
            shown = await self._backend.look(self._runtime, "/api/show", {"model": model})
            limits = [it for name, it in shown.get("model_info", {}).items() if name.endswith(".context_length")]
            quantization = shown.get("details", {}).get("quantization_level")
            if shown and (self._options.quant or str(quantization)).lower() == str(quantization).lower():
                it, window = listed[model], min([self._options.ctx_size, *limits])
                found.append(
                    Served(
                        model,
                        self._runtime,
                        it.runtime_version,
                        it.weights,
                        "managed",
                        window,
                        quantization,
                        self._options.parallel,
                    )
                )
        return found

    async def _wait_until_up(self) -> None:
        deadline, see = time.monotonic() + START_SECONDS, f"see {self._folder / 'runtime.log'}"
        while not await self._backend.look(self._runtime, "/api/version"):
            if not self.is_alive:
                raise ServiceError(f"The managed runtime did not start; {see}")
            if time.monotonic() > deadline:
                await in_thread(self.stop)  # left alive, it would never be started again
                raise ServiceError(f"The managed runtime did not answer within {START_SECONDS} s; {see}")
            await asyncio.sleep(0.1)

    def _program(self) -> str:
        if self._options.binary is None:
            return str(OLLAMA.fetch())
        if found := shutil.which(os.path.expanduser(self._options.binary)):  # noqa: PTH111
            return found
        raise ConfigError(f"--binary names {self._options.binary}, which is no program; it takes Ollama's")

    def _install(self, given: str, program: str, environment: dict[str, str]) -> str:
        """Gives the name under which it is offered."""
        name, file = given.removesuffix(":latest"), None
        if given.endswith(".gguf"):
            if not (file := Path(given).expanduser().absolute()).is_file():
                raise ConfigError(f"There is no file {file}")
            name = llama_swap.name_of(file)
        if name in ollama.installed():
            return name
        if file := file or gguf_weights().get(name):
            log.warning("Copying %s into the managed runtime.", file)
            with tempfile.TemporaryDirectory() as scratch:
                Path(scratch, "weights.gguf").symlink_to(file)
                Path(scratch, "Modelfile").write_text("FROM ./weights.gguf\n")
                made = subprocess.run(
                    [program, "create", name], cwd=scratch, env=environment, capture_output=True, text=True
                )
            if made.returncode:
                raise ServiceError(
                    f"Ollama could not take {file}: {one_line(made.stderr.rpartition('Error:')[2], 200)}"
                )
        else:
            ollama.install(name)
        return name


def _free_port(wanted: int) -> int:
    with socket.socket() as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            trial.bind(("127.0.0.1", wanted))
        except OSError as error:
            raise ConfigError(
                f"The managed runtime cannot have port {wanted}: {error.strerror}; --port chooses"
            ) from None
        return int(trial.getsockname()[1])
