"""secrets.json: names and values, readable by its owner alone. Whatever is read here is masked from then on."""

import hashlib
import re
from pathlib import Path

from umwelten.infra import masking
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.json_files import editing_json, read_json_object
from umwelten.infra.sealing import is_sealed, seal, unseal

MAX_SECRET_CHARS = 100_000
# A colon puts a user's id after the name of a secret that is theirs.
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,127}(:[!-~]{1,200})?")


def own_name(name: str, user_id: str) -> str:
    """What that user's own secret of this name is kept under."""
    fits = re.fullmatch(r"[!-~]{1,200}", user_id)
    return f"{name}:{user_id if fits else hashlib.sha256(user_id.encode()).hexdigest()}"


class Vault:
    def __init__(self, path: Path, key_name: Path | None = None) -> None:
        """If the file `key_name` exists, it has the id of the key with which values are encrypted."""
        self.path = path
        self._key_name = key_name

    def names(self) -> list[str]:
        return sorted(name for name, value in read_json_object(self.path).items() if value is not None)

    def get(self, name: str) -> str | None:
        return self.read().get(name)

    def set(self, name: str, value: str) -> None:
        if not _NAME.fullmatch(name):
            raise InputError("A secret's name is letters, digits and _, such as GITHUB_TOKEN")
        if not (isinstance(value, str) and value.strip()) or len(value) > MAX_SECRET_CHARS or "\0" in value:
            raise InputError(f"The value of {one_line(name)} must be text of 1 to {MAX_SECRET_CHARS:,} characters")
        masking.learn({name: value})
        with editing_json(self.path, mode=0o600) as found:
            found[name] = self._as_stored(value)

    def remove(self, name: str) -> bool:
        """False if there was none of that name."""
        with editing_json(self.path, mode=0o600) as found:
            return found.pop(name, None) is not None

    def read(self) -> dict[str, str]:
        stored = read_json_object(self.path)
        found = {name: unseal(str(value), name) for name, value in stored.items() if value is not None}
        masking.learn(found)
        return found

    def _seal_all(self) -> None:
        """Encrypt what was written into the file by hand."""
        with editing_json(self.path, mode=0o600) as found:
            plain = {name: str(value) for name, value in found.items() if value is not None}
            found |= {name: self._as_stored(value) for name, value in plain.items() if not is_sealed(value)}

    def _as_stored(self, value: str) -> str:
        return seal(value, self._key_name.read_text().strip()) if self._key_name and self._key_name.exists() else value
