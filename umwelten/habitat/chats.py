"""The chat platforms that a Habitat can send to, and what a process needs in order to do so."""

import importlib.util
import re
from dataclasses import dataclass

from umwelten.core.reply import ChatAddress
from umwelten.infra.errors import InputError, one_line


@dataclass(frozen=True)
class Platform:
    name: str
    library: str
    """The module that the extra of the same name installs."""
    ids: str
    """The pattern of a chat's id."""
    token_source: str

    @property
    def title(self) -> str:
        return self.name.title()

    @property
    def token_variable(self) -> str:
        return f"{self.name.upper()}_BOT_TOKEN"

    @property
    def url_variable(self) -> str:
        return f"{self.name.upper()}_BASE_URL"

    def is_installed(self) -> bool:
        return importlib.util.find_spec(self.library) is not None


PLATFORMS = {
    "telegram": Platform("telegram", "aiogram", r"-?[0-9]{1,19}(:[0-9]{1,19})?", "@BotFather"),
    "discord": Platform("discord", "discord", r"[0-9]{1,20}", "Bot in Discord's developer portal"),
}


def address_of(channel: str) -> ChatAddress:
    name, _, chat = channel.partition(":")
    if name not in PLATFORMS or not re.fullmatch(PLATFORMS[name].ids, chat):
        raise InputError(
            f'"{one_line(channel, 60)}" is not an id such as telegram:42 or discord:42; /status in a chat shows them'
        )
    return ChatAddress(channel=channel)
