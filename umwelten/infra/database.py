"""Transactions on SQLite or PostgreSQL, run so that no event loop waits for a lock, a sync or the network."""

import asyncio
import contextlib
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Concatenate, Literal, ParamSpec, Self, TypeVar, cast

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url, text

from umwelten.infra.errors import ConfigError, ServiceError, one_line
from umwelten.infra.extras import require_extra
from umwelten.infra.threads import on_our_loop

P = ParamSpec("P")
T = TypeVar("T")
Work = Callable[Concatenate[Connection, P], T]
Mode = Literal["read", "write", "jot"]

THREADS = 8
BUSY_SECONDS = 30


class DatabaseError(ServiceError):
    """The database refused or failed. The message has the cause but none of the statement's values."""


class _TryAgain(DatabaseError):
    """Another transaction was in the way, and this one has changed nothing."""


class Database:
    def __init__(self, engine: Engine, name: str, schema: str | None = None) -> None:
        self.name = name
        self.schema = schema
        self._engine = engine
        self._idle: list[Connection] = []
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="umwelten-database")
        # SQLite has one writer. Queueing for it here is fair and prompt; its own busy handler sleeps.
        self._writer = None if schema else threading.Lock()
        self._queues: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = weakref.WeakKeyDictionary()
        # Apart from the other threads, which may all be waiting for the very commit that this one makes.
        self._syncer = ThreadPoolExecutor(1, thread_name_prefix="umwelten-sync")

    @classmethod
    def sqlite(cls, path: Path) -> Self:
        if not path.exists():  # opening and closing an existing file would drop this process's locks on it
            path.touch(mode=0o600)
        engine = create_engine(
            URL.create("sqlite", database=str(path)),
            connect_args={"timeout": BUSY_SECONDS, "isolation_level": None},
            pool_size=THREADS,
            max_overflow=-1,
            pool_use_lifo=True,  # a connection loses its page cache whenever another one writes
            hide_parameters=True,
        )
        event.listen(engine, "connect", _prepare_sqlite)
        return cls(engine, str(path))

    @classmethod
    def postgresql(cls, url: str, schema: str, variable: str = "UMWELTEN_DATABASE_URL") -> Self:
        """One schema of the database at `url`."""
        try:
            parsed = make_url(url)
        except (exc.ArgumentError, ValueError):
            parsed = None
        if parsed is None or parsed.get_backend_name() not in ("postgres", "postgresql"):
            raise ConfigError(f"{variable} must look like postgresql://user:password@host/database")
        require_extra("postgres", "PostgreSQL")
        engine = create_engine(
            parsed.set(drivername="postgresql+psycopg"),
            connect_args={"connect_timeout": 10},
            pool_size=THREADS // 2,
            pool_pre_ping=True,
            hide_parameters=True,
            execution_options={"schema_translate_map": {None: schema}},
        )
        return cls(engine, str(parsed.set(query={})), schema)

    @contextlib.contextmanager
    def transaction(self, mode: Mode, *, wait: bool = True) -> Iterator[Connection]:
        """A blocking transaction that commits unless its body raises."""
        writer = None if mode == "read" else self._writer
        if writer and not writer.acquire(blocking=wait):
            raise _TryAgain
        try:
            with self._connection() as tx, tx.begin():
                if self.schema is None:
                    _begin_sqlite(tx, mode, wait)
                yield tx
        except (exc.DBAPIError, exc.TimeoutError, sqlite3.Error) as error:  # a timeout is the pool's
            original = getattr(error, "orig", error)
            cause = str(original).partition("\n")[0]
            is_deadlock = getattr(original, "sqlstate", None) == "40P01"
            is_busy = not wait and getattr(original, "sqlite_errorname", "").startswith("SQLITE_BUSY")
            kind = _TryAgain if is_deadlock or is_busy else DatabaseError
            raise kind(f"The store at {self.name} failed: {one_line(cause, 200)}") from None
        finally:
            if writer:
                writer.release()

    @contextlib.contextmanager
    def _connection(self) -> Iterator[Connection]:
        """SQLite's stay checked out, because the pool's bookkeeping takes longer than most transactions."""
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._engine.connect()
        try:
            yield connection
        except BaseException:
            connection.close()
            raise
        if self.schema is None and len(self._idle) < THREADS:
            self._idle.append(connection)
        else:
            connection.close()

    async def read(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run("read", lambda tx: work(tx, *args, **kwargs))

    async def glance(self, work: Callable[[Connection], T]) -> T:
        """A read of a few rows, which is too short to hold up even the program's own loop."""
        if self.schema is None:
            with contextlib.suppress(_TryAgain):
                return await self._run_here("read", work)
        return await self._run_on_a_thread("read", work)

    async def write(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Commit, and wait for the disk."""
        return await self._run("write", lambda tx: work(tx, *args, **kwargs))

    async def jot(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Commit something that is free to do again. It outlives any crash, but a power cut may undo it."""
        return await self._run("jot", lambda tx: work(tx, *args, **kwargs))

    async def _run(self, mode: Mode, work: Callable[[Connection], T]) -> T:
        if self.schema is not None or not on_our_loop():
            return await self._run_on_a_thread(mode, work)
        # A loop's writers go one at a time. If all went to threads whenever one had to, they would never come back.
        loop = asyncio.get_running_loop()
        queue = self._queues.get(loop) or self._queues.setdefault(loop, asyncio.Lock())
        async with contextlib.nullcontext() if mode == "read" else queue:
            try:
                return await self._run_here(mode, work)
            except _TryAgain:
                return await self._run_on_a_thread(mode, work)

    async def _run_here(self, mode: Mode, work: Callable[[Connection], T]) -> T:
        """Local statements take less time than handing them to a thread and back. Only a sync goes to one."""
        with contextlib.ExitStack() as begun:
            result = work(begun.enter_context(self.transaction(mode, wait=False)))
            if mode == "write":
                commit = begun.pop_all().close
                try:
                    syncing = self._syncer.submit(commit)
                except RuntimeError:  # at exit, when no thread takes work any more
                    commit()
                else:
                    await asyncio.shield(asyncio.wrap_future(syncing))
        return result

    async def _run_on_a_thread(self, mode: Mode, work: Callable[[Connection], T]) -> T:
        def transact() -> T:
            while True:
                with contextlib.suppress(_TryAgain), self.transaction(mode) as tx:
                    return work(tx)

        return await asyncio.wrap_future(self._threads.submit(transact))

    def close(self) -> None:
        """Drop the connections. A later transaction opens new ones."""
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().close()
        self._engine.dispose()


def is_postgresql(tx: Connection) -> bool:
    return tx.dialect.name == "postgresql"


def database_time(tx: Connection) -> float:
    """Seconds since the epoch by the database's clock, on which all of its machines agree."""
    if is_postgresql(tx):
        return float(tx.execute(text("SELECT extract(epoch FROM clock_timestamp())")).scalar_one())
    return time.time()


def _begin_sqlite(tx: Connection, mode: Mode, wait: bool) -> None:
    connection = cast("sqlite3.Connection", tx.connection.driver_connection)
    wanted: dict[str, object] = {"busy_timeout": BUSY_SECONDS * 1000 if wait else 0}
    if mode != "read":
        wanted["synchronous"] = "FULL" if mode == "write" else "NORMAL"
    for name, value in wanted.items():
        if tx.info.get(name) != value:
            connection.execute(f"PRAGMA {name}={value}")
            tx.info[name] = value
    # With the lock taken first, a writer waits its turn rather than fails.
    connection.execute("BEGIN" if mode == "read" else "BEGIN IMMEDIATE")


def _prepare_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    # The switch to WAL does not wait for a busy file, and two processes may create the store at once.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    connection.execute("PRAGMA foreign_keys=ON")
