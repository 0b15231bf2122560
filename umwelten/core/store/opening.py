"""Opening a store: bring its tables up to date, and notice when it is a copy."""

import asyncio
import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection, inspect, text
from sqlalchemy.schema import CreateSchema

from umwelten.core.store import tables
from umwelten.core.store.rows import JOBS, OWNERS, STEPS, STORE
from umwelten.infra.database import Database
from umwelten.infra.errors import ConfigError, ServiceError

REVISION = "0005"
"""The newest migration. A new store, and one that has it, open without importing Alembic, which is slow."""
MIGRATIONS = Path(__file__).with_name("migrations")
FILE_NAME = "store.db"


@dataclass(frozen=True)
class Store:
    database: Database
    identity: str
    path: Path | None
    inode: int | None

    @property
    def is_gone(self) -> bool:
        """Its file was deleted or replaced, so that no other process would see what is written here."""
        return self.path is not None and _inode_of(self.path) != self.inode

    def check_there(self) -> None:
        if self.is_gone:
            raise ServiceError(
                f"The store at {self.path} was deleted or replaced while in use; start this process again"
            )

    async def until_there(self, look_seconds: float) -> None:
        """A folder that was moved or unmounted may come back."""
        while self.is_gone:
            await asyncio.sleep(look_seconds)


def open_sqlite(folder: Path) -> Store:
    path = folder.resolve() / FILE_NAME
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        database = Database.sqlite(path)
    except OSError as error:
        raise ConfigError(f"The store at {path} cannot be created: {error.strerror}") from None
    return _open(database, path)


def open_postgresql(url: str, schema: str) -> Store:
    return _open(Database.postgresql(url, schema), None)


def _open(database: Database, path: Path | None) -> Store:
    with database.transaction("write") as tx:
        if database.schema:
            tx.execute(text("SELECT pg_advisory_xact_lock(hashtext(:name))"), {"name": database.schema})
            if not inspect(tx).has_schema(database.schema):
                tx.execute(CreateSchema(database.schema))
            tx.execute(text("SELECT set_config('search_path', :name, true)"), {"name": database.schema})
        _migrate(tx, database)
        return Store(database, _identify(tx, path), path, _inode_of(path) if path else None)


def _inode_of(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None


def _migrate(tx: Connection, database: Database) -> None:
    found = None
    if inspect(tx).has_table("alembic_version", database.schema):
        found = tx.execute(text("SELECT version_num FROM alembic_version")).scalar()
    if found == REVISION:
        return
    if found and found > REVISION:
        raise ConfigError(f"The store at {database.name} was written by a newer Umwelten; upgrade to open it")
    if found is None:
        tables.Row.metadata.create_all(tx, checkfirst=False)
        tx.execute(text("CREATE TABLE IF NOT EXISTS alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)"))
        tx.execute(text("INSERT INTO alembic_version VALUES (:revision)"), {"revision": REVISION})
    else:
        upgrade(tx)


def upgrade(tx: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": tx})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")


def _identify(tx: Connection, path: Path | None) -> str:
    place = path and os.fsencode(path).decode(errors="backslashreplace")
    known = STORE.find(tx, 1)
    if known and known.path == place:
        return known.identity
    identity = secrets.token_hex(6)
    if known is None:
        STORE.insert(tx, {"id": 1, "identity": identity, "path": place})
        return identity
    # The original may be finishing these very jobs, and a `once` tool must not run in both places.
    # The workflow ids change so that a job which is named here leaves the original's workflow alone.
    STORE.update(tx, 1, identity=identity, path=place)
    hold = JOBS.table.update().where(JOBS.c.is_open)
    tx.execute(hold.values(is_held=True, owner=None, workflow_id=JOBS.c.id + f".{identity}"))
    tx.execute(OWNERS.table.delete())
    # The programs that a step started belong to the original, and are not this store's to end.
    tx.execute(STEPS.table.update().where(STEPS.c.state == "running").values(processes=None))
    return identity
