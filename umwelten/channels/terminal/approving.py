"""Showing a call that waits for approval, and asking the person at the terminal."""

import asyncio
import json
import re
import shlex
import sys
import termios
from pathlib import Path

from rich.console import Console
from rich.text import Text

from umwelten.channels.terminal.text import escaped
from umwelten.core.handle import TaskHandle, settle
from umwelten.core.task import Approval

LOOK_SECONDS = 0.3

_UNCLEAR = re.compile(r"(y|yes)\b.|(ok|okay|sure|yeah|yep|go)\b", re.IGNORECASE)


def described(approval: Approval, standing: str = "needs approval") -> str:
    """With all of its arguments."""
    arguments = json.dumps(approval.arguments, ensure_ascii=False)
    if len(arguments) > 100:
        arguments = json.dumps(approval.arguments, ensure_ascii=False, indent=2)
    why = f" ({' '.join(approval.reason.split())})" if approval.reason else ""
    whose = f"{approval.agent}'s " if approval.agent else ""
    return escaped(f"{whose}{approval.tool} {standing}{why}: {arguments}")


def with_commands(approval: Approval, work_dir: Path | None) -> str:
    """`--step` ties the decision to the call that was shown, whatever the Task has come to since."""
    where = f" -w {shlex.quote(str(work_dir))}" if work_dir else ""
    return (
        f"{described(approval)}\n  umwelten tasks approve {approval.task_id} --step {approval.step}{where}   (or deny)"
    )


async def ask_about(task: TaskHandle, approval: Approval, console: Console) -> None:
    """Raises ApprovalRequired if there is nobody to ask, or they leave the question open."""
    if not sys.stdin.isatty():
        return await settle(task, approval, None)

    async def is_pending() -> bool:
        return approval in (await task.describe()).approvals

    if not await is_pending():
        return None
    console.print(Text(described(approval), "bold yellow"), soft_wrap=True)
    asking = asyncio.ensure_future(_verdict())
    while not (await asyncio.wait([asking], timeout=LOOK_SECONDS))[0]:
        if not await is_pending():
            asking.cancel()
            await asyncio.wait([asking])
            return console.print(Text("That was decided elsewhere.", "dim"))
    verdict = asking.result()
    if isinstance(verdict, KeyboardInterrupt):
        return await task.cancel()
    return await settle(task, approval, None if isinstance(verdict, EOFError) else lambda _: verdict)


async def _verdict() -> bool | str | KeyboardInterrupt | EOFError:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.input.typeahead import clear_typeahead

    session: PromptSession[str] = PromptSession("Run it? y, n, or why not: ")
    # What was typed before the call was shown is no answer to it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    clear_typeahead(session.input)
    try:
        # "Yes, but…" is neither a yes nor a reason for a no.
        while not (typed := (await session.prompt_async()).strip()) or _UNCLEAR.match(typed):
            session.message = "Only y runs it; n or a reason does not: "
    except (KeyboardInterrupt, EOFError) as leaving:
        return leaving
    return {"y": True, "yes": True, "n": False, "no": False}.get(typed.lower(), typed)
