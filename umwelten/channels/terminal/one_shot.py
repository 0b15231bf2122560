"""One turn, with only its answer on stdout."""

import contextlib
import os
import sys
from collections.abc import Awaitable, Callable
from typing import TextIO

from rich.console import Console

from umwelten.channels.terminal.markdown import print_markdown
from umwelten.channels.terminal.turns import finish_adopted, follow
from umwelten.channels.terminal.view import print_footer
from umwelten.core.errors import TaskCanceled
from umwelten.core.handle import TaskHandle
from umwelten.core.interaction import Interaction
from umwelten.infra.errors import ServiceError, UmweltenError

Opener = Callable[[], Awaitable[Interaction]]
Adopter = Callable[[], Awaitable[list[TaskHandle]]]
"""Gives the Tasks that have been taken over from dead processes since it was last called."""


async def one_shot(open_chat: Opener, adopt: Adopter, prompt: str) -> None:
    answers, notes = Console(file=reserve_stdout()), Console(stderr=True)
    adopted: list[TaskHandle] = []
    with contextlib.suppress(ServiceError):  # the turn meets the same trouble, after storing its message
        adopted = await adopt()
    try:
        response = await follow((await open_chat()).send(prompt), notes, show_text=False)
    except UmweltenError as error:
        if not isinstance(error, TaskCanceled):
            await finish_adopted(adopted, notes)
        raise
    print_markdown(answers, response.content)
    print_footer(notes, response, with_spend=notes.is_terminal)
    await finish_adopted(adopted + await adopt(), notes)


def reserve_stdout() -> TextIO:
    """The real stdout. From here on, whatever a tool or its child prints goes to stderr instead."""
    sys.stdout.flush()
    reserved = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding=sys.stdout.encoding, errors="replace")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return reserved
