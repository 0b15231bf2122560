"""One turn, with only its answer on stdout."""

import contextlib
import json
import os
import sys
from collections.abc import Awaitable, Callable
from typing import TextIO

from rich.console import Console

from umwelten.channels.terminal.markdown import print_markdown
from umwelten.channels.terminal.turns import finish_adopted, follow
from umwelten.channels.terminal.view import print_footer
from umwelten.core.errors import TaskCanceled, TaskError
from umwelten.core.handle import TaskHandle
from umwelten.core.interaction import Interaction
from umwelten.core.response import ModelResponse
from umwelten.infra.errors import ServiceError, UmweltenError

Opener = Callable[[], Awaitable[Interaction]]
Adopter = Callable[[], Awaitable[list[TaskHandle]]]
"""Gives the Tasks that have been taken over from dead processes since it was last called."""


async def one_shot(open_chat: Opener, adopt: Adopter, prompt: str, *, as_json: bool = False) -> None:
    answers, notes = Console(file=reserve_stdout()), Console(stderr=True)
    adopted: list[TaskHandle] = []
    with contextlib.suppress(ServiceError):  # the turn meets the same trouble, after storing its message
        adopted = await adopt()
    try:
        turn = (await open_chat()).send(prompt)
        response = await (follow_to_json(turn, answers, notes) if as_json else follow(turn, notes, show_text=False))
    except UmweltenError as error:
        if not isinstance(error, TaskCanceled):
            await finish_adopted(adopted, notes)
        raise
    if not as_json:
        print_markdown(answers, response.content)
    print_footer(notes, response, with_spend=notes.is_terminal)
    await finish_adopted(adopted + await adopt(), notes)


async def follow_to_json(
    starting: TaskHandle | Awaitable[TaskHandle], answers: Console, notes: Console, *, with_object: bool = False
) -> ModelResponse:
    """Follow a Task, and print it as `tasks show --json` does, also if it fails, parks or is canceled."""
    started: list[TaskHandle] = []

    async def start() -> TaskHandle:  # inside `follow`, where Ctrl-C cancels
        started.append(starting if isinstance(starting, TaskHandle) else await starting)
        return started[0]

    async def show(parsed: object) -> None:
        for task in started:
            facts = (await task.describe()).model_dump(mode="json") | ({"object": parsed} if with_object else {})
            print(json.dumps(facts, indent=2), file=answers.file, flush=True)

    try:
        response = await follow(start(), notes, show_text=False)
    except TaskError:
        await show(None)
        raise
    await show(response.object)
    return response


def reserve_stdout() -> TextIO:
    """The real stdout. From here on, whatever a tool or its child prints goes to stderr instead."""
    sys.stdout.flush()
    reserved = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding=sys.stdout.encoding, errors="replace")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return reserved
