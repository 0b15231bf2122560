"""A model at a provider, with the key and address by which it is reached."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from umwelten.core.context import Caps
from umwelten.core.models.failures import ProviderError
from umwelten.core.models.listed import litellm_models, with_own
from umwelten.core.models.prices import Facts
from umwelten.core.models.providers import Provider
from umwelten.core.models.runner import ModelDetails, ModelRunner
from umwelten.core.models.wire import Dialect
from umwelten.infra.threads import in_thread

_PDF_READERS = ("openai", "azure", "anthropic", "gemini", "vertex_ai", "bedrock", "openrouter")
# Claude's prompts are cached only where a request asks for it.
_CLAUDE_HOSTS = ("anthropic", "vertex_ai", "bedrock", "azure_ai", "openrouter")


@dataclass
class Endpoint(ModelRunner):
    """What the direct runner and the litellm runner share."""

    provider: Provider
    details: ModelDetails
    url: str | None = field(repr=False)
    key: str | None = field(repr=False)

    def __post_init__(self) -> None:
        if self.provider.litellm_name in _PDF_READERS:
            self.caps = Caps(reads_pdf=True)
        if self.url:
            parts = urlsplit(self.url)
            self.base_url = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()

    @property
    def dialect(self) -> Dialect:
        host = self.provider.litellm_name
        is_claude = host == "anthropic" or (host in _CLAUDE_HOSTS and "claude" in self.details.name.lower())
        return Dialect(marks_cache=is_claude, schema_with_tools=host in ("openai", "azure"))

    async def facts(self) -> Facts:
        listing = None
        if self.provider.litellm_name:
            table = litellm_models() if litellm_models.cache_info().currsize else await in_thread(litellm_models)
            listing = table.get(self.provider.litellm_name, {}).get(self.details.name)
        return with_own(self.details, listing.facts if listing else await super().facts())

    def explain(self, error: ProviderError) -> str:
        remedy = ""
        if error.status in (401, 403) and self.provider.key_variables:
            remedy = f"; check {self.provider.key_variables[0]}"
        elif error.status is None and self.provider.local:
            remedy = f"; is it running? {self.provider.url_variable} sets the address"
        line = super().explain(error).rstrip(".") + remedy
        # Some providers quote the key that they refuse.
        return line.replace(self.key, "[key]") if self.key and len(self.key) > 7 else line
