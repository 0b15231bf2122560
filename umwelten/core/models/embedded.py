"""The embedded model, for a machine that has no other."""

import contextlib
import logging
from collections.abc import AsyncGenerator
from typing import Any

from umwelten.core.context import Caps
from umwelten.core.models.direct import DirectRunner
from umwelten.core.models.failures import ProviderError
from umwelten.core.models.prices import Price
from umwelten.core.models.runner import Chunk, ModelRequest
from umwelten.infra import ollama
from umwelten.infra.errors import ServiceError
from umwelten.infra.programs import DownloadError
from umwelten.infra.settings import settings
from umwelten.infra.threads import in_thread

log = logging.getLogger(__name__)

# Trained for tool calls, answers without a thinking phase (minutes, on a CPU), and Apache-licensed.
PREFERRED = "qwen3:4b-instruct"
PREFERRED_SIZE = "2.5 GB"
FALLBACK = "smollm2-1.7b"


class EmbeddedRunner(DirectRunner):
    # Two cores read a few dozen tokens a second.
    caps = Caps(user_message=8000, tool_result=2000)
    price = Price(0, 0)
    context_window = ollama.CONTEXT_TOKENS

    def body(self, request: ModelRequest) -> dict[str, Any]:
        return {"temperature": 0} | super().body(request)  # a small model that samples breaks its tool calls

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Chunk, None]:
        try:
            await in_thread(lambda: install(self.details.name))
            self.url = settings().embedded_url or f"{await in_thread(ollama.ollama_url)}/v1"
        except ServiceError as error:
            raise ProviderError(str(error), 404 if isinstance(error, DownloadError) else None) from None
        async with contextlib.aclosing(super().stream(request)) as chunks:
            async for chunk in chunks:
                yield chunk


def install(model: str) -> None:
    if not settings().embedded_url:
        ollama.install(model, PREFERRED_SIZE if model == PREFERRED else None)


def install_default() -> str:
    """The name of the best embedded model that is here or can be had."""
    preferred = settings().embedded_model or PREFERRED
    if ollama.is_installed(preferred) or preferred in ollama.IMPORTS or not ollama.is_installed(FALLBACK):
        try:
            install(preferred)
            return preferred
        except DownloadError as error:
            log.warning("%s", error)
            install(FALLBACK)
    log.warning(
        "Using the fallback model %s, which is only good for a first look. For real work, set a provider's key, "
        "or try the better embedded one again with -m embedded:%s",
        FALLBACK,
        preferred,
    )
    return FALLBACK
