"""What Gaia's routes share: the fleet, and who is asking it."""

from dataclasses import dataclass
from typing import Annotated

import httpx2
from fastapi import Depends, Request

from umwelten.api.common.identity import User
from umwelten.api.common.refusals import Refusal
from umwelten.gaia.asks import Asker
from umwelten.gaia.credentials import Credentials
from umwelten.gaia.directory import Directory
from umwelten.gaia.fleet import Fleet
from umwelten.gaia.member import Member


class Office:
    def __init__(self, fleet: Fleet) -> None:
        self.fleet, self.grounds, self.directory = fleet, fleet.grounds, Directory(fleet)
        # A turn may be silent for long, and connections to a container that has gone are not worth keeping.
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
        self.http = httpx2.AsyncClient(trust_env=False, timeout=httpx2.Timeout(None, connect=10), limits=limits)


@dataclass(frozen=True)
class _Caller:
    office: Office
    user: User
    habitat: Member | None
    """Set if the caller is one of the fleet, known by its key."""

    @property
    def fleet(self) -> Fleet:
        return self.office.fleet

    @property
    def asker(self) -> Asker:
        return Asker(self.user.id, self.user.is_operator, self.user.name, self.user.email)

    @property
    def credentials(self) -> Credentials:
        return Credentials(self.fleet, self.user.id)


async def _caller_of(request: Request) -> _Caller:
    return _Caller(request.app.state.office, request.state.user, getattr(request.state, "habitat", None))


async def _operator_of(request: Request) -> _Caller:
    if not request.state.user.is_operator:
        raise Refusal(403, "Only an operator may manage the fleet")
    return await _caller_of(request)


Caller = Annotated[_Caller, Depends(_caller_of)]
Operator = Annotated[_Caller, Depends(_operator_of)]
