"""Who may talk to the bots. The paired are listed in config.json, and those who wait with a code in the store."""

import re
import secrets
import shlex
from dataclasses import asdict, dataclass, replace
from typing import Literal

from sqlalchemy import Connection

from umwelten.core.store import records
from umwelten.habitat.chats import address_of
from umwelten.habitat.host import HabitatHost
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.json_files import editing_json

CODE_SECONDS = 3600
MOST_WAITING = 100
# Nothing that reads as another sign.
_SIGNS = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"
_WAITING, _NAMES, _TO_GREET = "pairing", "paired-name", "paired-news"

Role = Literal["operator", "user"]


@dataclass(frozen=True)
class Person:
    id: str
    name: str
    standing: Role | Literal["waiting"]
    code: str | None = None
    channel: str | None = None
    """Where they asked to be let in."""


class Pairing:
    """A code only names a request, so whoever overhears one gains nothing. Every method blocks."""

    def __init__(self, host: HabitatHost) -> None:
        self._directory, self._database = host.directory, host.database

    def role_of(self, person: str, *chats: str | None) -> Role | None:
        """None for a stranger. `chats` are the one they speak in and its parent."""
        listed = self._directory.config().bots
        if person in listed.operators:
            return "operator"
        return "user" if person in listed.users or set(chats) & set(listed.open_chats) else None

    def code_for(self, person: str, name: str, channel: str) -> str | None:
        """The same for as long as it lasts. None while too many others are waiting."""
        with self._database.transaction("write") as tx:
            waiting = _waiting(tx)
            if known := next((each for each in waiting if each.id == person), None):
                return known.code
            if len(waiting) >= MOST_WAITING:
                return None
            code = "-".join("".join(secrets.choice(_SIGNS) for _ in range(4)) for _ in range(2))
            records.put(tx, _WAITING, person, asdict(Person(person, name, "waiting", code, channel)), CODE_SECONDS)
            return code

    def command_for(self, code: str) -> str:
        """The first to be let in is most likely the owner."""
        role = "" if self._directory.config().bots.operators else " (with --operator, if that is you)"
        return f"umwelten habitat pairing approve {code} -w {shlex.quote(str(self._directory.root))}{role}"

    def people(self) -> list[Person]:
        listed = self._directory.config().bots
        roles: dict[str, Role] = dict.fromkeys(listed.users, "user")
        roles |= dict.fromkeys(listed.operators, "operator")
        with self._database.transaction("read") as tx:
            paired = [Person(each, records.get(tx, _NAMES, each) or "", role) for each, role in roles.items()]
            return paired + [each for each in _waiting(tx) if each.id not in roles]

    def approve(self, code_or_id: str, *, as_operator: bool = False) -> str:
        """Gives a sentence that says what was done. Nobody loses rights by this."""
        person = self._find(code_or_id.strip())
        role: Role = "operator" if as_operator or person.standing == "operator" else "user"
        self._list_as(person.id, role)
        with self._database.transaction("write") as tx:
            if records.take(tx, _WAITING, person.id):
                records.put(tx, _NAMES, person.id, person.name)
                records.put(tx, _TO_GREET, person.id, asdict(replace(person, standing=role)), CODE_SECONDS)
        return f"{_called(person)} is paired as {'an operator' if role == 'operator' else 'a user'}."

    def revoke(self, person_id: str) -> str:
        person_id = address_of(person_id).channel
        person = next((each for each in self.people() if each.id == person_id), None)
        if person is None:
            raise InputError(f"{person_id} is not paired; `umwelten habitat pairing list` shows who is")
        self._list_as(person.id, None)
        with self._database.transaction("write") as tx:
            for kind in (_WAITING, _NAMES, _TO_GREET):
                records.take(tx, kind, person.id)
        return f"{_called(person)} is a stranger again."

    def take_newly_paired(self, platform: str) -> list[Person]:
        """Those who have not been told yet. Each is given once."""
        with self._database.transaction("read") as tx:
            found = [Person(**each) for each in records.all_of(tx, _TO_GREET, MOST_WAITING)]
        if not (ours := [each for each in found if each.id.startswith(f"{platform}:")]):
            return []
        with self._database.transaction("write") as tx:
            return [each for each in ours if records.take(tx, _TO_GREET, each.id)]

    def _find(self, given: str) -> Person:
        people = self.people()
        if ":" in given:
            person_id = address_of(given).channel
            return next((each for each in people if each.id == person_id), Person(person_id, "", "waiting"))
        for each in people:
            if each.code and _bare(each.code) == _bare(given):
                return each
        raise InputError(
            f'Nobody is waiting with the code "{one_line(given, 40)}". One lasts an hour; writing again gives another'
        )

    def _list_as(self, person: str, role: Role | None) -> None:
        self._directory.config()  # a broken file is reported, and left alone
        with editing_json(self._directory.config_file) as config:
            bots = config["bots"] = config.get("bots") or {}
            for key in ("operators", "users"):
                others = [each for each in bots.get(key) or [] if address_of(each).channel != person]
                if key == f"{role}s" or key in bots:
                    bots[key] = others + ([person] if key == f"{role}s" else [])


def _waiting(tx: Connection) -> list[Person]:
    return [Person(**each) for each in records.all_of(tx, _WAITING, MOST_WAITING)]


def _bare(code: str) -> str:
    return re.sub(r"\W", "", code).upper()


def _called(person: Person) -> str:
    return f"{person.name} ({person.id})" if person.name else person.id
