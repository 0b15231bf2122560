"""Access to a table's rows by key, with each statement built once: building one costs more than running it."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar, cast

from sqlalchemy import Connection, Executable, Table, bindparam
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import NoResultFound

from umwelten.core.store import tables
from umwelten.core.store.prepared import Prepared
from umwelten.infra.database import is_postgresql

R = TypeVar("R", bound=tables.Row)


class Rows(Generic[R]):
    """Rows come back as plain tuples with the attributes of `R`; there is no ORM session to keep in step."""

    def __init__(self, model: type[R]) -> None:
        self.table: Table = model.metadata.tables[str(model.__tablename__)]
        self.c = self.table.c
        self._key_names = [f"key_{column.name}" for column in self.table.primary_key]
        by_key = [column == bindparam(f"key_{column.name}") for column in self.table.primary_key]
        self._select = Prepared(self.table.select().where(*by_key))
        self._update = Prepared(self.table.update().where(*by_key))
        self._insert = Prepared(self.table.insert())
        self._insert_new = {
            True: postgresql.insert(self.table).on_conflict_do_nothing(),
            False: sqlite.insert(self.table).on_conflict_do_nothing(),
        }

    def find(self, tx: Connection, *key: object) -> R | None:
        return next(iter(self._select.rows(tx, self._key(key))), None)

    def get(self, tx: Connection, *key: object) -> R:
        row = self.find(tx, *key)
        if row is None:
            raise NoResultFound(f"The table {self.table.name} has no such row")
        return row

    def query(self, tx: Connection, statement: Executable | Prepared, **values: object) -> Sequence[R]:
        if isinstance(statement, Prepared):
            return statement.rows(tx, values)
        return cast("Sequence[R]", tx.execute(statement, values).all())

    def insert(self, tx: Connection, *rows: Mapping[str, Any]) -> None:
        if rows:
            self._insert.change(tx, *rows)

    def insert_if_new(self, tx: Connection, **values: object) -> bool:
        options = {"preserve_rowcount": True}
        return tx.execute(self._insert_new[is_postgresql(tx)], values, execution_options=options).rowcount > 0

    def update(self, tx: Connection, /, *key: object, **values: object) -> bool:
        return self._update.change(tx, self._key(key) | values) > 0

    def _key(self, key: Sequence[object]) -> dict[str, object]:
        return dict(zip(self._key_names, key, strict=True))


STORE = Rows(tables.StoreRow)
OWNERS = Rows(tables.OwnerRow)
JOBS = Rows(tables.JobRow)
SESSIONS = Rows(tables.SessionRow)
TASKS = Rows(tables.TaskRow)
INBOX = Rows(tables.InboxRow)
MESSAGES = Rows(tables.MessageRow)
STEPS = Rows(tables.StepRow)
EVENTS = Rows(tables.EventRow)
BUDGET_MEMBERS = Rows(tables.BudgetMemberRow)
DIALOGUES = Rows(tables.DialogueRow)
ARTIFACTS = Rows(tables.ArtifactRow)
WEBHOOKS = Rows(tables.WebhookRow)
REPLIES = Rows(tables.ReplyRow)
MEMBERS = Rows(tables.MemberRow)
ASKS = Rows(tables.AskRow)
BATCHES = Rows(tables.BatchRow)
BATCH_ITEMS = Rows(tables.BatchItemRow)
MODEL_CALLS = Rows(tables.ModelCallRow)
RECORDS = Rows(tables.RecordRow)
