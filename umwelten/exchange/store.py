"""Opening the Exchange's database, and the lock under which money moves."""

from pathlib import Path

from sqlalchemy import Connection, inspect, select, text
from sqlalchemy.schema import CreateSchema

from umwelten.exchange.tables import FORMAT, METADATA, VERSION
from umwelten.infra.database import Database, is_postgresql
from umwelten.infra.errors import ConfigError
from umwelten.infra.settings import settings

SCHEMA = "mycel"
_LOCK = text("SELECT pg_advisory_xact_lock(hashtext('mycel ledger'))")
_REFUSAL = "the ledger is append-only"
_SQLITE_GUARDS = [
    f"CREATE TRIGGER entries_no_{change} BEFORE {change} ON entries BEGIN SELECT RAISE(ABORT, '{_REFUSAL}'); END"
    for change in ("update", "delete")
]
_POSTGRESQL_GUARDS = [
    f"CREATE FUNCTION {SCHEMA}.refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE '{_REFUSAL}'; END $$",
    f"CREATE TRIGGER entries_no_change BEFORE UPDATE OR DELETE OR TRUNCATE ON {SCHEMA}.entries "
    f"EXECUTE FUNCTION {SCHEMA}.refuse()",
]


def open_store(place: str | None, *, creates: bool = True) -> Database:
    """A PostgreSQL URL, or the path of an SQLite file. By default that is in UMWELTEN_HOME."""
    if place and "://" in place and not place.startswith("sqlite:///"):
        database = Database.postgresql(place, SCHEMA, "MYCEL_DATABASE_URL")
    else:
        named = Path(place.removeprefix("sqlite:///")).expanduser() if place else settings().home / "mycel" / "mycel.db"
        if not (creates or named.exists()):
            raise ConfigError(f"There is no Exchange at {named}; `umwelten mycel client create` begins one")
        try:
            named.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            database = Database.sqlite(named.absolute())
        except OSError as error:
            raise ConfigError(f"The Exchange's database at {named} cannot be created: {error.strerror}") from None
    with database.transaction("write") as tx:
        _prepare(tx, database)
    return database


def lock_books(tx: Connection) -> None:
    """Until the transaction ends. On SQLite a transaction that writes is alone anyway."""
    if is_postgresql(tx):
        tx.execute(_LOCK)


def _prepare(tx: Connection, database: Database) -> None:
    lock_books(tx)
    found = inspect(tx)
    if found.has_table(FORMAT.name, database.schema):
        if tx.execute(select(FORMAT.c.version)).scalar_one() > VERSION:
            raise ConfigError(f"The Exchange at {database.name} was written by a newer Umwelten; upgrade to open it")
        return
    if database.schema and not found.has_schema(database.schema):
        tx.execute(CreateSchema(database.schema))
    elif found.get_table_names(database.schema):
        raise ConfigError(f"{database.name} holds something else than an Exchange")
    METADATA.create_all(tx, checkfirst=False)
    for guard in _POSTGRESQL_GUARDS if database.schema else _SQLITE_GUARDS:
        tx.execute(text(guard))
    tx.execute(FORMAT.insert().values(version=VERSION))
