"""The chat platforms that a Habitat can send to, and what a process needs in order to do so."""

import re
import sys
from dataclasses import dataclass

from umwelten.core.reply import ChatAddress
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.extras import has_extra, require_extra


@dataclass(frozen=True)
class Platform:
    name: str
    """Also that of its extra."""
    ids: str
    """The pattern of a chat's id."""
    tokens: str
    """The pattern of a bot's token."""
    token_source: str
    base_url: str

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
        return has_extra(self.name)

    def check_installed(self) -> None:
        where = ", on Python 3.14 or older," if self.name == "telegram" and sys.version_info >= (3, 15) else ""
        require_extra(self.name, f"The {self.title} bot{where}")


PLATFORMS = {
    "telegram": Platform(
        "telegram",
        ids=r"-?[0-9]{1,19}(:[0-9]{1,19})?",
        tokens=r"[0-9]+:[\w-]+",
        token_source="@BotFather",
        base_url="https://api.telegram.org",
    ),
    "discord": Platform(
        "discord",
        ids=r"[0-9]{1,20}",
        tokens=r"[\w.-]+",
        token_source="the Bot page of Discord's developer portal",
        base_url="https://discord.com/api/v10",
    ),
}


def address_of(channel: str) -> ChatAddress:
    name, _, chat = (each.strip() for each in channel.lower().partition(":"))
    if name not in PLATFORMS or not re.fullmatch(PLATFORMS[name].ids, chat):
        raise InputError(
            f'"{one_line(channel, 60)}" is not an id such as telegram:42 or discord:42; /status in a chat shows them'
        )
    return ChatAddress(channel=f"{name}:{chat}")
