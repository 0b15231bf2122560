"""Encrypting a secret where it rests. A sealed value names its key, which is kept away from the file."""

import base64
import functools
import hashlib
import os
import re
import secrets
from pathlib import Path

from umwelten.infra.errors import ConfigError
from umwelten.infra.files import write_atomically
from umwelten.infra.settings import settings

KEY_VARIABLE = "GAIA_VAULT_KEY"
SHORTEST_KEY_CHARS = 32
_SEALED = re.compile(r"sealed:([0-9a-f]{12}):(.*)", re.DOTALL)


def new_key() -> tuple[str, Path | None]:
    """The id of the key in the variable, or of one that is made now, with the file that it is in."""
    if given := os.environ.get(KEY_VARIABLE, "").strip():
        if len(given) < SHORTEST_KEY_CHARS:
            raise ConfigError(f"{KEY_VARIABLE} needs {SHORTEST_KEY_CHARS} random characters: try openssl rand -hex 32")
        return _id_of(given), None
    file = _file_of(key_id := _id_of(key := secrets.token_hex(32)))
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(file, f"{key}\n", mode=0o600)
    except OSError as error:
        raise ConfigError(f"A key cannot be saved in {file.parent}: {error.strerror}; set {KEY_VARIABLE}") from None
    return key_id, file


def is_sealed(value: str) -> bool:
    return bool(_SEALED.fullmatch(value))


def seal(value: str, key_id: str) -> str:
    from cryptography.fernet import Fernet

    return f"sealed:{key_id}:{Fernet(_key(key_id)).encrypt(value.encode(errors='replace')).decode()}"


def unseal(value: str, what: str) -> str:
    """A value that is not sealed is given as it is."""
    if not (found := _SEALED.fullmatch(value)):
        return value
    if (plain := _decrypted(found[2], _key(found[1]))) is None:
        raise ConfigError(f"The encrypted value of {what} is damaged; set it again")
    return plain


@functools.lru_cache(4096)
def _decrypted(token: str, key: bytes) -> str | None:
    from cryptography.fernet import Fernet, InvalidToken

    try:
        return Fernet(key).decrypt(token.encode()).decode()
    except InvalidToken:
        return None


def _key(key_id: str) -> bytes:
    key, file = os.environ.get(KEY_VARIABLE, "").strip(), _file_of(key_id)
    if _id_of(key) != key_id and os.access(file, os.R_OK):
        key = file.read_text(errors="replace").strip()
    if _id_of(key) != key_id:
        raise ConfigError(f"The secrets are encrypted with a key that is neither in {KEY_VARIABLE} nor in {file}")
    return base64.urlsafe_b64encode(hashlib.sha256(f"key {key}".encode()).digest())


def _id_of(key: str) -> str:
    return hashlib.sha256(f"id {key}".encode(errors="replace")).hexdigest()[:12]


def _file_of(key_id: str) -> Path:
    return settings().home / "keys" / f"{key_id}.key"
