"""`umwelten habitat telegram` and `discord`."""

from collections.abc import Awaitable, Callable
from typing import Annotated

import typer

from umwelten.cli import common, flags
from umwelten.cli.habitat import SkipOnboard, open_habitat
from umwelten.habitat.chats import PLATFORMS
from umwelten.habitat.habitat import Habitat
from umwelten.infra.processes import stop_signal
from umwelten.infra.threads import run_on_our_loop

commands = common.command_group()


@commands.command()
def telegram(
    token: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The bot's token. [default: TELEGRAM_BOT_TOKEN]")
    ] = None,
    work_dir: flags.WorkDir = None,
    provider: flags.ProviderName = None,
    model: flags.ModelName = None,
    sessions_dir: flags.SessionsDir = None,
    env_prefix: flags.EnvPrefix = "HABITAT",
    skip_onboard: SkipOnboard = False,
) -> None:
    """Answer as a Telegram bot, and fire the Habitat's schedules, until stopped.

    It answers only those whom `umwelten habitat pairing` has let in.
    """
    _run("telegram", lambda: open_habitat(work_dir, provider, model, sessions_dir, env_prefix, skip_onboard), token)


@commands.command()
def discord(
    token: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The bot's token. [default: DISCORD_BOT_TOKEN]")
    ] = None,
    discord_guild: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Register the commands in this server only. [default: DISCORD_GUILD_ID]"),
    ] = None,
    work_dir: flags.WorkDir = None,
    provider: flags.ProviderName = None,
    model: flags.ModelName = None,
    sessions_dir: flags.SessionsDir = None,
    env_prefix: flags.EnvPrefix = "HABITAT",
    skip_onboard: SkipOnboard = False,
) -> None:
    """Answer as a Discord bot, and fire the Habitat's schedules, until stopped.

    It answers only those whom `umwelten habitat pairing` has let in.
    """
    _run(
        "discord",
        lambda: open_habitat(work_dir, provider, model, sessions_dir, env_prefix, skip_onboard),
        token,
        discord_guild,
    )


def _run(platform: str, opening: Callable[[], Awaitable[Habitat]], token: str | None, guild: str | None = None) -> None:
    from umwelten.channels.bots.running import run_bot

    PLATFORMS[platform].check_installed()

    async def work() -> None:
        await run_bot(await opening(), platform, stop_signal(), common.report, token=token, guild=guild)

    run_on_our_loop(work())
