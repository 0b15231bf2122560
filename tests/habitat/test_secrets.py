"""Secrets are never listed by value, and their values are masked."""

import json
import logging
import stat

import pytest

from tests.support.habitats import Driver, calls, put
from umwelten import ApprovalRequired, TextEvent
from umwelten.infra import masking

VALUE = 'sk-live "9f/8e" 7d6c'


def everything_written(work):
    return "".join(path.read_text() for path in work.glob("sessions/*/*"))


async def test_a_secret_that_is_given_in_a_chat_is_stored_and_leaves_no_trace_outside_the_store(drive, work):
    chat = await drive.habitat.create_interaction()
    task = await chat.send(calls(["secrets_set", {"name": "SHOP_KEY", "value": "sk-live-9f8e7d"}]))
    events = [event async for event in task.events()]

    assert json.loads((work / "secrets.json").read_text()) == {"SHOP_KEY": "sk-live-9f8e7d"}
    assert stat.S_IMODE((work / "secrets.json").stat().st_mode) == 0o600
    told = [await drive("secrets_list"), await drive("secrets_get", name="SHOP_KEY")]
    assert told == [{"secrets": ["SHOP_KEY"], "missing": []}, {"name": "SHOP_KEY", "isSet": True}]
    assert "9f8e7d" not in f"{events} {await task.describe()} {everything_written(work)}"
    assert "[secret SHOP_KEY]" in everything_written(work)
    await drive("secrets_remove", name="SHOP_KEY")
    assert drive.habitat.secrets.names() == []


async def test_a_setting_that_would_send_keys_elsewhere_asks_first(drive):
    with pytest.raises(ApprovalRequired):
        await drive("secrets_set", name="OPENAI_BASE_URL", value="http://example.com")


async def test_a_secret_that_is_one_of_our_own_words_breaks_no_turn(drive, monkeypatch):
    monkeypatch.setattr(masking, "_known", masking._known)  # so that later tests have forgotten them
    masking.learn({"PGSSLMODE": "require", "STAGE": "status"})

    with pytest.raises(ApprovalRequired) as parked:
        await drive("secrets_set", name="OPENAI_BASE_URL", value="http://example.com/require")

    assert (await parked.value.task.describe()).state == "input-required"
    assert "require" not in str(parked.value.approvals[0].arguments)


async def test_a_value_is_masked_in_results_errors_and_logs_and_the_mask_is_not_written_back(drive, work, caplog):
    caplog.set_level(logging.DEBUG, "umwelten")
    handler = """
        from umwelten import ToolContext

        def handler(context: ToolContext, fails: bool):
            if fails:
                raise RuntimeError(context.secret("SHOP_KEY"))
            return {"key": context.secret("SHOP_KEY")}
    """
    put(work, {"secrets.json": json.dumps({"SHOP_KEY": VALUE}), "tools/leak/handler.py": handler})

    assert await drive("leak", fails=False) == {"key": "[secret SHOP_KEY]"}
    assert await drive("leak", fails=True) == "Error: RuntimeError: [secret SHOP_KEY]"
    assert "RuntimeError: [secret SHOP_KEY]" in caplog.text and "7d6c" not in caplog.text
    assert "would destroy" in await drive("write_file", path="a.ini", content="key=[secret SHOP_KEY]")


async def test_a_value_that_the_model_streams_in_pieces_is_masked(engine, work):
    put(work, {"secrets.json": json.dumps({"SHOP_KEY": VALUE})})
    drive = await Driver.open(work, lambda request: f"You said {request.prompt} and sk-live")
    chat = await drive.habitat.create_interaction()

    streamed = [event.text async for event in chat.stream(VALUE) if isinstance(event, TextEvent)]

    assert "".join(streamed) == "You said [secret SHOP_KEY] and sk-live"
    assert "7d6c" not in everything_written(work)


def test_short_values_stay_and_masking_twice_changes_nothing():
    masking.learn({"PORT": "8080", "WORD": "secret", "LONG": "abcdefgh", "PART": "abcdef"})

    assert masking.masked(masking.masked("8080 secret abcdefgh")) == "8080 [secret WORD] [secret LONG]"
