"""The fleet's signing key, and the short-lived tokens with which a caller is known to one habitat alone."""

import hmac
from pathlib import Path

from umwelten.gaia.asks import Asker
from umwelten.gaia.member import Member
from umwelten.infra import masking
from umwelten.infra.sealing import unseal
from umwelten.infra.tokens import Issuer, OwnKey

SECONDS = 300


class Passes:
    def __init__(self, fleet_id: str, key_file: Path) -> None:
        self._key = OwnKey(key_file)
        self._key.create(replace=False)
        self.public_pem = self._key.public_pem()
        self.to_gaia = Issuer(self._key, f"gaia:{fleet_id}", OwnKey.NAME)
        """Checks those with which Gaia's own tools call its proxy."""

    def audience_of(self, member: Member) -> str:
        """A later habitat of the same id is another audience."""
        return f"gaia:{member.job_id}"

    def issue(self, asker: Asker, member: Member | None, seconds: float = SECONDS) -> str:
        """For that habitat, or else for Gaia."""
        claims = {"operator": asker.is_operator, "name": asker.name, "email": asker.email}
        audience = self.audience_of(member) if member else self.to_gaia.audience
        return self._key.issue(asker.id, seconds, {name: value for name, value in claims.items() if value}, audience)


def key_of(member: Member) -> str:
    masking.learn({f"the key of {member.id}": (key := unseal(member.key, f"the key of {member.id}"))})
    return key


def derived_from_key(member: Member, purpose: str) -> str:
    return hmac.new(key_of(member).encode(), purpose.encode(errors="replace"), "sha256").hexdigest()[:32]
