"""The providers that Umwelten knows, and where each is called."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from umwelten.core.models.listed import litellm_providers
from umwelten.infra.errors import ConfigError

EMBEDDED = "embedded"


@dataclass(frozen=True)
class Provider:
    name: str
    default_url: str | None
    """None for those that go through litellm, which knows their addresses."""
    url_variable: str | None = None
    key_variables: tuple[str, ...] = ()
    local: bool = False
    """A runtime on the user's own machine or network. It needs no key."""
    litellm_name: str | None = None
    """What litellm and its price table call this provider."""
    default_model: str | None = None
    """Used when nothing but this provider's key is configured."""
    thinking: bool = True
    finds_own_key: bool = False
    """litellm knows better than we do where this provider's credentials may be."""

    def key(self, environ: Mapping[str, str]) -> str | None:
        for variable in self.key_variables:
            if key := environ.get(variable, "").strip():
                if not (key.isascii() and key.isprintable()):
                    raise ConfigError(f"{variable} holds a character that no key has; copy the key again")
                return key
        return None

    def configured_url(self, environ: Mapping[str, str]) -> str | None:
        url = environ.get(self.url_variable or "", "").strip().rstrip("/")
        if not url:
            return None
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            if parts.scheme not in ("http", "https") or not parts.hostname or " " in parts.netloc:
                raise ValueError
            if self.name == "ollama" and parts.port is None and "://" not in url:
                parts = parts._replace(netloc=f"{parts.netloc}:11434")  # as Ollama reads OLLAMA_HOST
            _ = parts.port
        except ValueError:
            raise ConfigError(f"{self.url_variable} must be a URL such as http://localhost:8000/v1") from None
        if self.default_url and not parts.path:
            parts = parts._replace(path="/v1")
        return parts.geturl()


def _hosted(
    name: str,
    url: str | None,
    key: str,
    litellm_name: str | None = None,
    default_model: str | None = None,
    url_variable: str | None = None,
) -> Provider:
    return Provider(name, url, url_variable, tuple(key.split()), False, litellm_name, default_model)


def _local(name: str, port: int, url_variable: str, *keys: str, thinking: bool = True) -> Provider:
    return Provider(name, f"http://localhost:{port}/v1", url_variable, keys, local=True, thinking=thinking)


_OPEN_MODEL = "openai/gpt-oss-120b"

# With no model configured, keys and running runtimes are looked for in this order.
_ALL = (
    _hosted("anthropic", None, "ANTHROPIC_API_KEY", "anthropic", "claude-sonnet-5-5", "ANTHROPIC_BASE_URL"),
    _hosted("openai", None, "OPENAI_API_KEY", "openai", "gpt-5.4-mini", "OPENAI_BASE_URL"),
    _hosted(
        "google",
        None,
        "GOOGLE_GENERATIVE_AI_API_KEY GEMINI_API_KEY",
        "gemini",
        "gemini-flash-latest",
        "GOOGLE_GENERATIVE_AI_BASE_URL",
    ),
    _hosted("openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "openrouter", "openrouter/auto"),
    _hosted(
        "fireworks",
        "https://api.fireworks.ai/inference/v1",
        "FIREWORKS_API_KEY",
        "fireworks_ai",
        "accounts/fireworks/models/gpt-oss-120b",
    ),
    _hosted("togetherai", "https://api.together.xyz/v1", "TOGETHER_API_KEY", "together_ai", _OPEN_MODEL),
    _hosted("deepinfra", "https://api.deepinfra.com/v1/openai", "DEEPINFRA_API_KEY", "deepinfra", _OPEN_MODEL),
    _hosted("nvidia", "https://integrate.api.nvidia.com/v1", "NVIDIA_API_KEY", "nvidia_nim", _OPEN_MODEL),
    _hosted("minimax", "https://api.minimax.io/v1", "MINIMAX_API_KEY", "minimax", "MiniMax-M3", "MINIMAX_BASE_URL"),
    # No default model: GITHUB_TOKEN is mostly set for other work, and the last two are catalogues.
    _hosted("github-models", "https://models.github.ai/inference", "GITHUB_TOKEN"),
    _hosted("lunaroute", "https://gw.lunaroute.com/v1", "LUNAROUTE_API_KEY", url_variable="LUNAROUTE_BASE_URL"),
    _hosted("mycel", "http://localhost:7438/v1", "MYCEL_API_KEY", url_variable="MYCEL_URL"),
    _local("ollama", 11434, "OLLAMA_HOST"),
    _local("lmstudio", 1234, "LMSTUDIO_BASE_URL"),
    _local("vllm", 8000, "VLLM_BASE_URL", "VLLM_API_KEY"),
    _local("llamaswap", 8080, "LLAMASWAP_HOST"),
    _local("llamaswap-nothink", 8080, "LLAMASWAP_HOST", thinking=False),
    _local("llamabarn", 2276, "LLAMABARN_HOST"),
    _local("llamabarn-nothink", 2276, "LLAMABARN_HOST", thinking=False),
    Provider(EMBEDDED, None),
)
PROVIDERS = {provider.name: provider for provider in _ALL}


def known_provider(name: str) -> Provider | None:
    """One of ours, or else any of litellm's, under litellm's name for it."""
    name = name.strip().lower()
    if name in PROVIDERS or name not in litellm_providers():
        return PROVIDERS.get(name)
    stem = name.upper().replace("-", "_")
    return Provider(name, None, f"{stem}_API_BASE", (f"{stem}_API_KEY",), litellm_name=name, finds_own_key=True)


def find_provider(name: str) -> Provider:
    if found := known_provider(name):
        return found
    close = difflib.get_close_matches(name, [*PROVIDERS, *sorted(litellm_providers())], n=1, cutoff=0.75)
    guess = f" (did you mean {close[0]}?)" if close else ""
    known = ", ".join(sorted(PROVIDERS))
    raise ConfigError(f'Unknown provider "{name}"{guess}. The known ones are {known}, and any that litellm knows.')
