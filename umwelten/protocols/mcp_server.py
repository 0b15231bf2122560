"""How to reach an MCP server, as an entry of `mcpServers` says it. This does not import the SDK, which is slow."""

import re
from collections.abc import Callable
from typing import Any, Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, model_validator

from umwelten.infra.errors import ConfigError

_TRANSPORTS = {"stdio": "stdio", "local": "stdio", "sse": "sse"} | dict.fromkeys(
    ("http", "streamablehttp", "remote"), "http"
)
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")


class OAuthOptions(BaseModel):
    model_config = ConfigDict(frozen=True)

    scopes: list[str] | None = None
    callback_port: int = Field(3339, ge=0, le=65535, validation_alias=AliasChoices("callback_port", "callbackPort"))


class McpServer(BaseModel):
    """Keys that only other clients know are ignored."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = Field({}, repr=False)
    cwd: str | None = None
    url: str | None = Field(None, validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, str] = Field({}, repr=False)
    type: str | None = Field(None, validation_alias=AliasChoices("type", "transport"))
    oauth: OAuthOptions = OAuthOptions()
    disabled: bool = False
    enabled: bool = True
    connect_seconds: float = Field(30, gt=0, validation_alias="connectSeconds")
    call_seconds: float = Field(600, gt=0, validation_alias="callSeconds")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.type and re.sub(r"[-_]", "", self.type.lower()) not in _TRANSPORTS:
            raise ValueError(f'the transport is stdio, http or sse, not "{self.type}"')
        if not (self.command if self.transport == "stdio" else self.url):
            raise ValueError("it needs a command or a url" if self.transport == "stdio" else "it needs a url")
        return self

    @property
    def transport(self) -> str:
        if self.type:
            return _TRANSPORTS[re.sub(r"[-_]", "", self.type.lower())]
        return "stdio" if self.command or not self.url else "sse" if self.url.rstrip("/").endswith("/sse") else "http"

    def expanded(self, lookup: Callable[[str], str | None]) -> Self:
        """With `${NAME}` and `${NAME:-default}` filled in."""

        def value_of(variable: re.Match[str]) -> str:
            if (value := lookup(variable[1]) or variable[2]) is None:
                raise ConfigError(f"it needs the secret {variable[1]}, which is not set")
            return value

        def filled(given: Any) -> Any:
            if isinstance(given, dict):
                return {name: filled(each) for name, each in given.items()}
            return list(map(filled, given)) if isinstance(given, list) else given and _VARIABLE.sub(value_of, given)

        names = ("command", "args", "env", "cwd", "url", "headers")
        return self.model_copy(update={name: filled(getattr(self, name)) for name in names})
