"""The litellm path. This is the only module that imports litellm, which takes seconds, and only on first use."""

import os
import re
import sys
import warnings
from collections.abc import AsyncGenerator, Iterator, Mapping
from types import ModuleType
from typing import Any

from umwelten.core.models.endpoint import Endpoint
from umwelten.core.models.failures import ProviderError, provider_message
from umwelten.core.models.runner import Chunk, ModelRequest
from umwelten.core.models.wire import request_body
from umwelten.infra.errors import ConfigError
from umwelten.infra.settings import settings
from umwelten.infra.threads import in_thread

# Without these, importing litellm goes to the network and loads whichever .env it finds.
_QUIET_IMPORT = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_LOG": "CRITICAL",
}
_TRANSPORT_ERRORS = ("Connect", "Timeout", "Protocol", "ReadError", "Payload")
# These have profiles, roles and sign-ins besides keys.
_OWN_SIGN_IN = ("bedrock", "sagemaker", "vertex_ai", "azure", "github_copilot", "chatgpt")
_WRAPPING = re.compile(r"^(litellm\.\w+: |\w+Error: )*(\w+Exception - )?")
_litellm: ModuleType | None = None


class LitellmRunner(Endpoint):
    async def stream(self, request: ModelRequest) -> AsyncGenerator[Chunk, None]:
        litellm = _litellm or await in_thread(_import_litellm)
        body = request_body(f"{self.provider.litellm_name}/{self.details.name}", request, self.dialect)
        key = self.key or await in_thread(lambda: self._own_key(litellm, body["model"]))
        stream = None
        try:
            stream = await litellm.acompletion(
                **body,
                api_key=key,
                api_base=self.url,
                timeout=settings().model_timeout_seconds,
                num_retries=0,
                max_retries=0,
                drop_params=True,
            )
            async for chunk in stream:
                yield _as_the_provider_sent_it(chunk.model_dump(exclude_none=True, warnings=False), stream)
        except Exception as error:
            raise _provider_error(error) from None
        finally:
            if stream is not None:
                await stream.aclose()

    def _own_key(self, litellm: ModuleType, model: str) -> str | None:
        """Left without a key, litellm would send some providers OPENAI_API_KEY, so those get a dummy."""
        if str(self.provider.litellm_name).startswith(_OWN_SIGN_IN):
            return None
        try:
            found = litellm.get_llm_provider(model, api_base=self.url)[2]
            missing = litellm.validate_environment(model, api_base=self.url)["missing_keys"]
        except Exception as error:
            raise _provider_error(error) from None
        if missing and not found:
            raise ConfigError(f"{self.details} needs {' and '.join(missing)} in the environment or in .env")
        return found or ("none" if self.provider.litellm_name in litellm.openai_compatible_providers else None)


def _import_litellm() -> ModuleType:
    global _litellm
    if "litellm" not in sys.modules:
        for name, value in _QUIET_IMPORT.items():
            os.environ.setdefault(name, value)
    # Pydantic would remark on litellm's type definitions, in the middle of a conversation.
    warnings.filterwarnings("ignore", ".* using the `ReadOnly` qualifier", UserWarning)
    import litellm

    litellm.suppress_debug_info = True  # it would print advice on stdout
    _litellm = litellm
    return litellm


def _as_the_provider_sent_it(chunk: dict[str, Any], stream: Any) -> Chunk:
    """Take out what litellm makes up when a provider is silent: a finish reason, usage and a cost."""
    if not (stream.received_finish_reason or stream.intermittent_finish_reason):
        for choice in chunk.get("choices", ()):
            choice.pop("finish_reason", None)
    if usage := chunk.pop("usage", None):
        reported = (getattr(each, "usage", None) for each in reversed(stream.chunks))
        if any(each and each.total_tokens for each in reported):
            chunk["usage"] = usage | {"cost": None}
    return chunk


def _provider_error(error: Exception) -> ProviderError:
    """The failure underneath litellm's, which reports even a refused connection as HTTP 500."""
    causes = list(_causes(error))
    for cause in reversed(causes):
        kind = type(cause)
        if not kind.__module__.startswith("litellm") and any(word in kind.__name__ for word in _TRANSPORT_ERRORS):
            return ProviderError(f"the connection failed ({provider_message(str(cause)) or 'timed out'})")
    headers: Mapping[str, str] | None = getattr(error, "litellm_response_headers", None)
    for cause in reversed(causes):
        response = getattr(cause, "response", None)
        headers = headers or getattr(response, "headers", None)
    status = getattr(error, "status_code", None)
    return ProviderError(
        _WRAPPING.sub("", provider_message(str(error))), status if isinstance(status, int) else None, headers
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen: set[int] = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
