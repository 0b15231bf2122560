"""A Seat: what a terminal needs in order to talk to a Habitat."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from umwelten.channels.terminal.commands import Command
from umwelten.channels.terminal.one_shot import Opener
from umwelten.habitat.habitat import Habitat


@dataclass(frozen=True)
class Seat:
    habitat: Habitat
    open_chat: Opener
    move_to: Callable[[str], None]
    """Makes a session the one that `open_chat` gives, and that the commands are about."""
    commands: Mapping[str, Command]
