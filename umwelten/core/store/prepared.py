"""The statements that every step runs, compiled by SQLAlchemy once and from then on given straight to SQLite.

Setting up each execution took several times longer than SQLite's part. PostgreSQL goes the usual way, since its
schema is put in at execution and the network is the larger cost.
"""

import sqlite3
from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from sqlalchemy import ColumnDefault, Connection, Insert, Select, Update
from sqlalchemy.dialects import sqlite

from umwelten.infra.database import is_postgresql

Statement = Select[*tuple[Any, ...]] | Insert | Update
Values = Mapping[str, Any]

_DIALECT = sqlite.dialect()


class Prepared:
    """For a statement whose SQL does not depend on its values, as that of an `IN` list does."""

    def __init__(self, statement: Statement) -> None:
        self._statement = statement
        self._compiled: dict[tuple[str, ...], _Compiled] = {}

    def rows(self, tx: Connection, values: Values) -> Sequence[Any]:
        if is_postgresql(tx):
            return tx.execute(self._statement, values).all()
        compiled = self._for(values)
        return [compiled.row(each) for each in compiled.execute(tx, values)]

    def change(self, tx: Connection, *rows: Values) -> int:
        """Run it once for each. Gives how many rows an update has changed."""
        if is_postgresql(tx):
            return tx.execute(self._statement, rows).rowcount
        return sum(self._for(values).execute(tx, values).rowcount for values in rows)

    def _for(self, values: Values) -> "_Compiled":
        names = tuple(values)
        if names not in self._compiled:
            self._compiled[names] = _Compiled(self._statement, names)
        return self._compiled[names]


class _Compiled:
    def __init__(self, statement: Statement, names: Sequence[str]) -> None:
        compiled = statement.compile(dialect=_DIALECT, column_keys=list(names))
        self._sql = str(compiled)
        binds = {name: compiled.binds[name] for name in compiled.positiontup or ()}
        self._unless_given = {name: bind.effective_value for name, bind in binds.items() if not bind.required}
        self._unless_given |= {each.name: cast("ColumnDefault", each.default).arg for each in compiled.insert_prefetch}
        self._parameters = [(name, binds[name].type.bind_processor(_DIALECT)) for name in compiled.positiontup or ()]
        columns = list(statement.selected_columns) if isinstance(statement, Select) else []
        readers = (column.type.result_processor(_DIALECT, None) for column in columns)
        self._readers: list[tuple[int, Callable[[Any], Any]]] = [(at, read) for at, read in enumerate(readers) if read]
        self._row: Any = namedtuple("Row", [str(column.key) for column in columns], rename=True)  # type: ignore[misc]

    def execute(self, tx: Connection, values: Values) -> sqlite3.Cursor:
        given = {**self._unless_given, **values}
        bound = [write(given[name]) if write else given[name] for name, write in self._parameters]
        return cast("sqlite3.Connection", tx.connection.driver_connection).execute(self._sql, bound)

    def row(self, stored: Sequence[Any]) -> Any:
        values = list(stored)
        for at, read in self._readers:
            if values[at] is not None:
                values[at] = read(values[at])
        return self._row._make(values)
