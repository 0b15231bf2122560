"""Clients, Applications and Suppliers, as the operator admits and changes them."""

import hashlib
import re
import secrets
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from sqlalchemy import Connection, Row, Table, bindparam, select

from umwelten.exchange import ledger
from umwelten.exchange.store import lock_books
from umwelten.exchange.tables import APPLICATIONS, CLIENTS, CONNECTIONS, SUPPLIERS
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.routes import is_loopback

KEY_PREFIX = "sk-mycel-"
MOST_NAME_CHARS = 200
_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_NOUNS = {CLIENTS: "Client", APPLICATIONS: "Application", SUPPLIERS: "Supplier"}
_BY_KEY = {table: table.select().where(table.c.key_hash == bindparam("hash")) for table in _NOUNS}
_BY_ID = {table: table.select().where(table.c.id == bindparam("wanted")) for table in _NOUNS}

Party = Row[Any]


def is_a_name(text: object) -> bool:
    return isinstance(text, str) and len(text.strip()) > 0 and len(text) <= MOST_NAME_CHARS and text.isprintable()


def checked_name(what: str, text: str) -> str:
    if not is_a_name(text):
        raise InputError(f"{what} is 1 to {MOST_NAME_CHARS} printable characters, not {one_line(ascii(text), 60)}")
    return text.strip()


def hash_of(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def with_key(tx: Connection, table: Table, key: str) -> Party | None:
    return tx.execute(_BY_KEY[table], {"hash": hash_of(key)}).first()


def find(tx: Connection, table: Table, party_id: object) -> Party | None:
    is_an_id = isinstance(party_id, str) and _ID.fullmatch(party_id)
    return tx.execute(_BY_ID[table], {"wanted": party_id}).first() if is_an_id else None


def get(tx: Connection, table: Table, party_id: str) -> Party:
    if found := find(tx, table, party_id):
        return found
    noun = _NOUNS[table]
    raise InputError(f'There is no {noun} "{one_line(party_id, 70)}"; `umwelten mycel {noun.lower()} list` lists them')


def all_of(tx: Connection, table: Table) -> Sequence[Party]:
    return tx.execute(table.select().order_by(table.c.id)).all()


def create_client(tx: Connection, client_id: str, name: str | None, credit_limit: int) -> None:
    limits = {"credit_limit": credit_limit, "highest_limit": credit_limit}
    _create(tx, CLIENTS, client_id, name=checked_name("A name", name or client_id), **limits)


def create_application(
    tx: Connection, application_id: str, client_id: str, jwks_url: str | None, guarantees: list[str], models: list[str]
) -> str | None:
    """Gives its key, unless it signs tokens instead."""
    get(tx, CLIENTS, client_id)
    fields = {"jwks_url": jwks_url and checked_url("The JWKS", jwks_url, is_secure=True), "guarantees": guarantees}
    _create(tx, APPLICATIONS, application_id, client_id=client_id, models=models, **fields)
    return None if jwks_url else rotate(tx, APPLICATIONS, application_id)


def register_supplier(
    tx: Connection,
    supplier_id: str,
    kind: str,
    name: str | None,
    base_url: str | None,
    credential_env: str | None,
    granted: list[str],
) -> str:
    if kind not in ("vendor", "agent"):
        raise InputError(f'A Supplier\'s kind is vendor or agent, not "{one_line(kind, 40)}"')
    if (kind == "vendor") != bool(base_url) or (kind == "agent" and credential_env):
        raise InputError("A vendor needs --base-url. An agent dials in, and has neither that nor --credential-env")
    reach = {
        "base_url": base_url and checked_url("The base URL", base_url),
        "credential_env": checked_variable(credential_env),
    }
    named = checked_name("A name", name or supplier_id)
    _create(tx, SUPPLIERS, supplier_id, kind=kind, name=named, key_hash=secrets.token_hex(), granted=granted, **reach)
    return rotate(tx, SUPPLIERS, supplier_id)


def rotate(tx: Connection, table: Table, party_id: str) -> str:
    """A new key, of which only the hash is kept."""
    key = KEY_PREFIX + secrets.token_urlsafe(32)
    change(tx, table, party_id, key_hash=hash_of(key))
    return key


def change(tx: Connection, table: Table, party_id: str, **values: Any) -> None:
    lock_books(tx)
    found = get(tx, table, party_id)
    if "credit_limit" in values:
        values["highest_limit"] = max(values["credit_limit"], found.highest_limit)
    tx.execute(table.update().where(table.c.id == party_id).values(values))


def accounts_for(tx: Connection, owner: str, is_application: bool, subject: str | None) -> tuple[str, str]:
    """Where a grant comes from, and the account that it goes to. An End User's comes out of its Client's Balance."""
    if subject is not None:
        source = ledger.CLIENT + get(tx, APPLICATIONS, owner).client_id
        return source, ledger.user_account(owner, checked_name("An End User", subject))
    table, prefix = (APPLICATIONS, ledger.APPLICATION) if is_application else (CLIENTS, ledger.CLIENT)
    return ledger.CASH, prefix + get(tx, table, owner).id


def note_connection(tx: Connection, supplier_id: str, event: str, reason: str | None = None) -> None:
    tx.execute(CONNECTIONS.insert().values(supplier_id=supplier_id, event=event, reason=reason, at=time.time()))


def connections(tx: Connection, supplier_id: str | None, limit: int) -> Sequence[Row[Any]]:
    query = select(CONNECTIONS).order_by(CONNECTIONS.c.id.desc()).limit(limit)
    return tx.execute(
        query.where(CONNECTIONS.c.supplier_id == get(tx, SUPPLIERS, supplier_id).id) if supplier_id else query
    ).all()


def checked_url(what: str, url: str, *, is_secure: bool = False) -> str:
    try:
        parts = urlsplit(url := url.strip())
        is_fit = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        is_fit = False
    if not is_fit or parts.username:
        raise InputError(f"{what} must be an http or https URL without a password in it")
    if is_secure and parts.scheme == "http" and not is_loopback(url):
        raise InputError(f"{what} must be at an https URL, or anybody on the way could sign for the Application")
    return url.rstrip("/")


def checked_variable(name: str | None) -> str | None:
    if name and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,99}", name):
        raise InputError(
            "--credential-env takes the name of a variable, such as OPENAI_API_KEY, and not the key itself"
        )
    return name


def _create(tx: Connection, table: Table, party_id: str, **values: Any) -> None:
    if not _ID.fullmatch(party_id):
        raise InputError(f'An id is 1 to 64 letters, digits, _, . or -, not "{one_line(party_id, 70)}"')
    lock_books(tx)
    if find(tx, table, party_id):
        raise InputError(f"The {_NOUNS[table]} {party_id} exists already")
    tx.execute(table.insert().values(id=party_id, enabled=True, **values))
