"""The store's tables, its migrations, and what it does when it is not well."""

import sqlite3
import threading

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import create_engine, text
from sqlmodel import SQLModel

from tests.support.postgresql import free_port
from umwelten import ApprovalRequired, ConfigError, Habitat, Interaction, ServiceError, Stimulus, tool
from umwelten.core.host import plain_host
from umwelten.core.store import opening, steps, tables, turns
from umwelten.infra.database import Database, DatabaseError
from umwelten.testing import Call, ScriptedModel


async def test_the_migrations_make_exactly_the_tables_that_the_code_uses(engine, either_store, tmp_path):
    database = (await plain_host()).database

    def differences(tx):
        if database.schema:
            tx.execute(text("CREATE SCHEMA migrated; SET LOCAL search_path TO migrated"))
            tx = tx.execution_options(schema_translate_map={None: "migrated"})
        opening.upgrade(tx)
        found = compare_metadata(MigrationContext.configure(tx), tables.Row.metadata)
        if database.schema:
            tx.execute(text("DROP SCHEMA migrated CASCADE"))
        return found

    assert await (database if database.schema else Database.sqlite(tmp_path / "empty.db")).write(differences) == []
    assert ScriptDirectory(str(opening.MIGRATIONS)).get_heads() == [opening.REVISION]


def test_our_tables_stay_out_of_the_users_sqlmodel_metadata():
    assert "tasks" in tables.Row.metadata.tables
    assert not SQLModel.metadata.tables


def test_a_store_of_a_newer_release_is_refused_and_left_alone(tmp_path):
    opening.open_sqlite(tmp_path).database.close()
    with sqlite3.connect(tmp_path / "store.db") as store:
        store.execute("UPDATE alembic_version SET version_num = '9999'")

    with pytest.raises(ConfigError, match="newer Umwelten"):
        opening.open_sqlite(tmp_path)

    assert store.execute("SELECT version_num FROM alembic_version").fetchall() == [("9999",)]


def test_a_file_that_is_no_database_is_named_and_not_overwritten(tmp_path):
    (tmp_path / "store.db").write_text("my notes " * 100)

    with pytest.raises(ServiceError, match=r"store\.db failed: file is not a database"):
        opening.open_sqlite(tmp_path)

    assert (tmp_path / "store.db").read_text() == "my notes " * 100


def test_running_out_of_connections_is_an_outage_like_any_other(tmp_path):
    engine = create_engine(f"sqlite:///{tmp_path}/a.db", pool_size=1, max_overflow=0, pool_timeout=0.01)

    with engine.connect(), pytest.raises(DatabaseError, match="timed out"), Database(engine, "a").transaction("jot"):
        pass


def test_an_unreachable_database_is_named_without_its_password():
    with pytest.raises(ServiceError, match=r"ada:\*\*\*@127.0.0.1") as failure:
        opening.open_postgresql(f"postgresql://ada:hunter2@127.0.0.1:{free_port()}/db", "umwelten")

    assert "hunter2" not in str(failure.value)


@pytest.mark.full
async def test_habitats_that_share_a_database_do_not_share_sessions(engine, either_store, tmp_path):
    model = ScriptedModel(lambda request: str(len(request.messages)))
    answers = []

    for name in ("one", "two", "one"):
        chat = await (await Habitat.create(tmp_path / name, model=model)).create_interaction("same")
        answers.append((await chat.chat("Hi.")).content)

    assert answers == ["2", "2", "4"]


async def test_habitats_of_one_name_that_get_the_same_message_id_do_not_wait_for_each_other(engine, tmp_path):
    release = threading.Event()
    slow, quick = (
        ScriptedModel(lambda _: release.wait(60) and "Slow."),
        ScriptedModel([Call("current_time", {}), "Quick."]),
    )
    tasks = []
    for place, model in (("a", slow), ("b", quick)):
        chat = await (await Habitat.create(tmp_path / place / "shop", model=model)).create_interaction("same")
        tasks.append(await chat.send("Hi.", message_id="morning"))

    assert tasks[0].id == tasks[1].id
    assert (await tasks[1].result()).content == "Quick."
    assert (await tasks[0].describe()).state == "working"
    release.set()
    assert ((await tasks[0].result()).content, len(slow.requests)) == ("Slow.", 1)


async def test_a_store_that_was_replaced_under_its_process_takes_no_message(engine, tmp_path):
    habitat = await Habitat.create(tmp_path, model=ScriptedModel(["Hello."]))
    chat, store = await habitat.create_interaction(), habitat._host.store.path
    store.parent.rename(tmp_path / "backup")
    opening.open_sqlite(store.parent).database.close()

    with pytest.raises(ServiceError, match="deleted or replaced"):
        await chat.chat("Hi.")


async def test_a_result_that_the_store_cannot_take_yet_is_held_and_not_lost(engine, monkeypatch):
    runs, refusals, real = [], [DatabaseError("disk full")] * 2, turns.finish_tool

    def pay() -> str:
        runs.append(1)
        return "paid"

    def finish_tool(*arguments):
        if refusals:
            raise refusals.pop()
        return real(*arguments)

    monkeypatch.setattr(turns, "finish_tool", finish_tool)
    chat = Interaction(ScriptedModel([Call("pay"), lambda r: r.results[0]]), Stimulus(tools=[pay]))

    assert (await chat.chat("Go.")).content == "paid"
    assert (runs, refusals) == ([1], [])


async def test_a_call_is_given_up_by_its_crashes_and_not_by_how_often_it_was_resumed(engine):
    @tool(effect="idempotent", needs_approval=True)
    def pay() -> str:
        return "paid"

    with pytest.raises(ApprovalRequired) as parked:
        await Interaction(ScriptedModel([Call("pay")]), Stimulus(tools=[pay])).chat("Go.")
    task_id, database = parked.value.task.id, (await plain_host()).database

    def claims_after_crashes(tx):
        step = steps.unfinished(tx, task_id)[0]
        steps.STEPS.update(tx, task_id, step.number, state="pending", attempts=20)
        claims = 0
        while steps.claim(tx, task_id, step.number, "me", ()) != "settled":  # its own claim counts as a dead one
            claims += 1
        return claims

    assert await database.write(claims_after_crashes) == steps.MAX_INTERRUPTIONS
    await parked.value.task.cancel()
