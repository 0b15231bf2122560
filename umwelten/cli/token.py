"""`umwelten token`."""

import re
from typing import Annotated

import typer

from umwelten.api.common.identity import checked_user_id
from umwelten.cli import checks, common, flags
from umwelten.infra.errors import one_line
from umwelten.infra.tokens import OwnKey

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}

commands = common.command_group()


@commands.command()
def token(
    user: Annotated[str | None, typer.Argument(metavar="USER", help="The user's id.")] = None,
    work_dir: flags.WorkDir = None,
    operator: Annotated[bool, typer.Option("--operator", help="They see everything and can run code.")] = False,
    expires: Annotated[str, typer.Option(metavar="TIME", help="How long it lasts, such as 15m, 12h or 365d.")] = "30d",
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="What the agent calls them.")] = None,
    email: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Their email address.")] = None,
    rotate: Annotated[bool, typer.Option("--rotate", help="Make a new key, which voids all earlier tokens.")] = False,
    public_key: Annotated[bool, typer.Option("--public-key", help="Print the key that checks the tokens.")] = False,
    env_prefix: flags.EnvPrefix = "HABITAT",
) -> None:
    """Print a JWT for a user of this Habitat.

    The first one makes the Habitat's signing key. From then on its server, also a running one, needs a token.
    """
    if user is None and not (rotate or public_key):
        raise checks.UsageError("Name the user, as in `umwelten token ada`")
    user_id = None if user is None else checked_user_id(user)
    if not (lasts := re.fullmatch(r"0*([1-9][0-9]{0,4})([smhd])", expires.strip().lower())):
        raise checks.UsageError(f'--expires is a number with s, m, h or d after it, not "{one_line(expires, 40)}"')
    directory = checks.existing_directory(work_dir, env_prefix)
    key = OwnKey(directory.token_key)
    if rotate or not key.path.exists():
        directory.make_store_folder()
        key.create(replace=rotate)
        common.report(f"{directory.root} has a new signing key. Its server needs a token that is made from now on.")
    if public_key:
        print(key.public_pem(), end="")
    if user_id:
        claims = {"name": name, "email": email, "operator": operator}
        print(
            key.issue(
                user_id, int(lasts[1]) * _SECONDS[lasts[2]], {each: value for each, value in claims.items() if value}
            )
        )
