"""One turn, with only its answer on stdout."""

import contextlib
import os
import sys
from typing import TextIO

from rich.console import Console

from umwelten.channels.terminal.markdown import print_markdown
from umwelten.channels.terminal.turns import finish_adopted, follow
from umwelten.channels.terminal.view import print_footer
from umwelten.core.errors import TaskCanceled
from umwelten.core.handle import TaskHandle
from umwelten.habitat.habitat import Habitat
from umwelten.infra.errors import ServiceError, UmweltenError


async def one_shot(habitat: Habitat, prompt: str, session_id: str | None, user_id: str | None) -> None:
    answers, notes = Console(file=reserve_stdout()), Console(stderr=True)
    adopted: list[TaskHandle] = []
    with contextlib.suppress(ServiceError):  # the turn meets the same trouble, after storing its message
        adopted = await habitat.resume()
    try:
        chat = await habitat.create_interaction(session_id, user_id=user_id, channel="cli")
        response = await follow(chat.send(prompt), notes, show_text=False)
    except UmweltenError as error:
        if not isinstance(error, TaskCanceled):
            await finish_adopted(adopted, notes)
        raise
    print_markdown(answers, response.content)
    print_footer(notes, response, with_spend=notes.is_terminal)
    await finish_adopted(adopted + await habitat.resume(), notes)


def reserve_stdout() -> TextIO:
    """The real stdout. From here on, whatever a tool or its child prints goes to stderr instead."""
    sys.stdout.flush()
    reserved = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding=sys.stdout.encoding, errors="replace")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return reserved
