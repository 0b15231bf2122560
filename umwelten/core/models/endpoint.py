"""A model at a provider, with the key and address by which it is reached."""

import ipaddress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from umwelten.core.models.failures import ProviderError
from umwelten.core.models.prices import listed_rates
from umwelten.core.models.providers import Provider
from umwelten.core.models.runner import ModelDetails, ModelRunner, Rates
from umwelten.infra.threads import in_thread


@dataclass
class Endpoint(ModelRunner):
    """What the direct runner and the litellm runner share."""

    provider: Provider
    details: ModelDetails
    url: str | None = field(repr=False)
    key: str | None = field(repr=False)

    def __post_init__(self) -> None:
        if self.url:
            parts = urlsplit(self.url)
            self.base_url = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()

    async def rates(self, prompt_tokens: int) -> Rates | None:
        if not (prefix := self.provider.litellm_name):
            return None
        return await in_thread(lambda: listed_rates(prefix, self.details.name, prompt_tokens))

    def explain(self, error: ProviderError) -> str:
        remedy = ""
        if error.status in (401, 403) and self.provider.key_variables:
            remedy = f"; check {self.provider.key_variables[0]}"
        elif error.status is None and self.provider.local:
            remedy = f"; is it running? {self.provider.url_variable} sets the address"
        line = super().explain(error).rstrip(".") + remedy
        # Some providers quote the key that they refuse.
        return line.replace(self.key, "[key]") if self.key and len(self.key) > 7 else line


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback or ipaddress.ip_address(host).is_unspecified
    except ValueError:
        return host == "localhost"
