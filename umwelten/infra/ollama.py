"""The embedded Ollama: a private server, and getting models into it from its registry or from Hugging Face."""

import contextlib
import json
import logging
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx2

from umwelten.infra.errors import ServiceError, one_line
from umwelten.infra.files import lock_file
from umwelten.infra.programs import OLLAMA, DownloadError
from umwelten.infra.progress import Progress
from umwelten.infra.services import Launch, Service
from umwelten.infra.settings import settings
from umwelten.infra.threads import start_thread

log = logging.getLogger(__name__)

CONTEXT_TOKENS = 8192
SILENCE_SECONDS = 300


@dataclass(frozen=True)
class Weights:
    """A Hugging Face model that Ollama can import."""

    repository: str
    gigabytes: float
    quantize: str | None


IMPORTS = {
    "smollm2-1.7b": Weights("HuggingFaceTB/SmolLM2-1.7B-Instruct", 3.4, "q4_K_M"),
    "smollm2-135m": Weights("HuggingFaceTB/SmolLM2-135M-Instruct", 0.3, None),
}


def _models_folder() -> Path:
    return settings().cache / "models"


def environment(folder: Path, port: int) -> dict[str, str]:
    """For a server on loopback that has the models in our cache."""
    return {
        "HOME": str(folder),  # it would otherwise leave a key in the user's own ~/.ollama
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_MODELS": str(_models_folder()),
        "OLLAMA_CONTEXT_LENGTH": str(CONTEXT_TOKENS),
        "OLLAMA_KEEP_ALIVE": "10m",
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_NOPRUNE": "1",  # the folder is shared, and another home may be downloading into it
    }


def _launch(folder: Path, ports: Sequence[int]) -> Launch:
    return Launch([str(OLLAMA.fetch()), "serve"], environment(folder, ports[0]))


EMBEDDED_OLLAMA = Service("ollama", 1, _launch)


def ollama_url() -> str:
    """The embedded server's address, once it is up."""
    return f"http://127.0.0.1:{EMBEDDED_OLLAMA.ensure()[0]}"


def installed() -> list[str]:
    """Those under plain names, read from the cache without starting a server."""
    tags = sorted((_models_folder() / "manifests").glob("*/library/*/*"))
    own = (each for each in tags if each.parts[-4].endswith(".ollama.ai"))
    return [f"{each.parent.name}:{each.name}".removesuffix(":latest") for each in own]


def is_installed(model: str) -> bool:
    return _post("show", model=model).is_success


def install(model: str, size: str | None = None) -> None:
    """Download a model unless it is there, saying so first."""
    if is_installed(model):
        return
    with lock_file(_models_folder().with_suffix(".lock")):
        if is_installed(model):
            return
        if model in IMPORTS:
            _import(model, IMPORTS[model])
        else:
            about = f" (about {size})" if size else ""
            log.warning("Downloading the model %s%s with Ollama into %s", model, about, _models_folder())
            _pull(model)


def _post(route: str, **body: object) -> httpx2.Response:
    try:
        return httpx2.post(f"{ollama_url()}/api/{route}", json=body, timeout=60, trust_env=False)
    except httpx2.HTTPError as error:
        raise ServiceError(f"The embedded Ollama does not answer ({error}); see {EMBEDDED_OLLAMA.log_file}") from None


def _pull(model: str) -> None:
    body = {"model": model, "insecure": model.startswith("http://")}
    layers: dict[str, tuple[int, int]] = {}
    cause = "the download ended early"
    try:
        with (
            httpx2.stream(
                "POST", f"{ollama_url()}/api/pull", json=body, timeout=SILENCE_SECONDS, trust_env=False
            ) as reply,
            Progress(model) as progress,
        ):
            for update in map(json.loads, filter(None, reply.iter_lines())):
                if update.get("status") == "success":
                    size = sum(total for _, total in layers.values())
                    progress.update(size, size)  # Ollama samples its progress, and may not report a layer's end
                    return
                cause = update.get("error", cause)
                if "total" in update:
                    layers[update["digest"]] = (update.get("completed", 0), update["total"])
                    progress.update(*map(sum, zip(*layers.values(), strict=True)))
    except httpx2.HTTPError as error:
        cause = str(error) or "it stalled"
    raise DownloadError(f"{model} could not be downloaded: {one_line(cause, 200)}")


def _import(model: str, weights: Weights) -> None:
    folder = settings().cache / "downloads" / model
    folder.mkdir(parents=True, exist_ok=True)
    needed = weights.gigabytes * 3.5  # the download, Ollama's copy of it, and two converted forms
    if shutil.disk_usage(folder).free < needed * 1e9:
        raise ServiceError(f"Importing {model} needs {needed:.0f} GB free in {settings().cache} for a few minutes")
    log.warning("Downloading %s (about %g GB) from Hugging Face into %s", weights.repository, weights.gigabytes, folder)
    _download(weights, folder)
    log.warning("Converting it for Ollama, which can take a few minutes.")
    template = Path(__file__).with_name("smollm2.gotmpl").read_text()
    (folder / "Modelfile").write_text(f'FROM .\nTEMPLATE """{template}"""\nPARAMETER stop <|im_end|>\n')
    command = [str(OLLAMA.fetch()), "create", model, *(["--quantize", weights.quantize] if weights.quantize else [])]
    variables = {"PATH": os.environ.get("PATH", ""), "HOME": str(EMBEDDED_OLLAMA.folder), "OLLAMA_HOST": ollama_url()}
    shown = None if sys.stderr.isatty() else subprocess.PIPE
    created = subprocess.run(command, cwd=folder, env=variables, stdout=subprocess.DEVNULL, stderr=shown, text=True)
    if created.returncode:
        cause = (created.stderr or "see above").strip().splitlines()[-1].rpartition("Error:")[2]
        raise ServiceError(f"Ollama could not import {weights.repository}: {one_line(cause, 200)}")
    shutil.rmtree(folder)
    _delete_unused_blobs()


def _download(weights: Weights, folder: Path) -> None:
    """Fetch the weights with Hugging Face's client, which resumes a download that was cut off."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    wanted = [
        "model.safetensors",
        "config.json",
        "generation_config.json",
        "tokenizer*.json",
        "special_tokens_map.json",
    ]
    download = start_thread(lambda: snapshot_download(weights.repository, local_dir=folder, allow_patterns=wanted))
    with Progress(weights.repository) as progress:
        while not download.done():
            time.sleep(0.2)
            progress.update(_bytes_under(folder), int(weights.gigabytes * 1e9))
    if error := download.exception():
        raise DownloadError(f"{weights.repository} could not be downloaded: {one_line(error, 200)}")


def _bytes_under(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with contextlib.suppress(OSError):
            total += path.stat().st_size
    return total


def _delete_unused_blobs() -> None:
    """An import leaves gigabytes of intermediate files behind."""
    manifests = "".join(path.read_text() for path in (_models_folder() / "manifests").rglob("*") if path.is_file())
    for blob in (_models_folder() / "blobs").iterdir():
        if "partial" not in blob.name and blob.name.replace("-", ":") not in manifests:
            blob.unlink()
