"""secrets.json: names and values, readable by its owner alone. Whatever is read here is masked from then on."""

import hashlib
import re
from pathlib import Path

from umwelten.infra import masking
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.json_files import editing_json, read_json_object

MAX_SECRET_CHARS = 100_000
# A colon puts a user's id after the name of a secret that is theirs.
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,127}(:[!-~]{1,200})?")


def own_name(name: str, user_id: str) -> str:
    """What that user's own secret of this name is kept under."""
    fits = re.fullmatch(r"[!-~]{1,200}", user_id)
    return f"{name}:{user_id if fits else hashlib.sha256(user_id.encode()).hexdigest()}"


class Vault:
    def __init__(self, path: Path) -> None:
        self.path = path

    def names(self) -> list[str]:
        return sorted(self.read())

    def get(self, name: str) -> str | None:
        return self.read().get(name)

    def set(self, name: str, value: str) -> None:
        if not _NAME.fullmatch(name):
            raise InputError("A secret's name is letters, digits and _, such as GITHUB_TOKEN")
        if not (isinstance(value, str) and value.strip()) or len(value) > MAX_SECRET_CHARS or "\0" in value:
            raise InputError(f"The value of {one_line(name)} must be text of 1 to {MAX_SECRET_CHARS:,} characters")
        masking.learn({name: value})
        with editing_json(self.path, mode=0o600) as found:
            found[name] = value

    def remove(self, name: str) -> bool:
        """False if there was none of that name."""
        with editing_json(self.path, mode=0o600) as found:
            return found.pop(name, None) is not None

    def read(self) -> dict[str, str]:
        found = {name: str(value) for name, value in read_json_object(self.path).items() if value is not None}
        masking.learn(found)
        return found
