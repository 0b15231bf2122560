"""`umwelten habitat chat`."""

import asyncio
import os
import sys
import uuid
from typing import Annotated

import typer

from umwelten.channels.terminal.lines import input_lines
from umwelten.channels.terminal.remote import Outcome, RemoteChat
from umwelten.cli import checks, common, flags
from umwelten.core.messages import checked_text
from umwelten.protocols.a2a_client import RemoteAgent

commands = common.command_group()


@commands.command()
def chat(
    prompt: Annotated[list[str] | None, typer.Argument(metavar="PROMPT", help="Leave it out for a REPL.")] = None,
    url: Annotated[str, typer.Option("--url", metavar="URL", help="Where the agent is.")] = "http://127.0.0.1:7430",
    token: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The bearer token to send. [default: HABITAT_CHAT_TOKEN]")
    ] = None,
    one_shot: Annotated[str | None, typer.Option(metavar="PROMPT", help="The same as PROMPT.")] = None,
    session: flags.Session = None,
    task: flags.FollowedTask = None,
) -> None:
    """Talk to a Habitat's server, or to any A2A agent.

    A Task is followed through dropped connections and restarts of the server. Ctrl-C cancels it.
    """
    if prompt and one_shot is not None:
        raise checks.UsageError("Give the message once: as PROMPT or with --one-shot")
    message = checked_text(" ".join(prompt or [one_shot or ""])) if prompt or one_shot is not None else None

    async def talk() -> Outcome:
        async with RemoteAgent(url, token or os.environ.get("HABITAT_CHAT_TOKEN")) as agent:
            await agent.connect()
            is_repl = message is None and task is None
            remote = RemoteChat(agent, session or str(uuid.uuid4()), task, common.report, streams=is_repl)
            if not is_repl:
                return await remote.turn(message)
            if sys.stdin.isatty():
                common.report(f"Talking to {agent.name}, in the session {remote.context_id}. /exit leaves.")
            went_well = True
            async for line in input_lines():
                if line in ("/exit", "/quit"):
                    break
                went_well &= await remote.turn(line) in ("answered", "parked") or sys.stdin.isatty()
            return "answered" if went_well else "failed"

    raise typer.Exit(common.CODE_OF_OUTCOME[asyncio.run(talk())])
