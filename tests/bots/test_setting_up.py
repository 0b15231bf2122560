"""Tokens, extras and the list of who is paired, as people give them."""

import json
import re
import sys

import pytest
from typer.testing import CliRunner

from tests.bots.running import SERVICES, Bot, furnish
from tests.support.habitats import configure, put, saved_config
from tests.support.postgresql import free_port
from umwelten import ConfigError, ServiceError
from umwelten.channels.bots.connecting import access_to
from umwelten.cli.habitat_bots import commands
from umwelten.cli.habitat_pairing import pairing
from umwelten.habitat.routing import broken_routes
from umwelten.habitat.schedules import read_schedules
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import InputError


def directory_at(path):
    return WorkDirectory.locate(path, None, "HABITAT", path)


@pytest.mark.parametrize(("name", "library"), [("telegram", "aiogram"), ("discord", "discord")])
def test_a_missing_extra_is_named_with_its_command(tmp_path, monkeypatch, name, library):
    monkeypatch.setitem(sys.modules, library, None)

    with pytest.raises(ConfigError, match=re.escape(f"pip install 'umwelten[{name}]'")):
        CliRunner().invoke(commands, [name, "-w", str(tmp_path / "new")], catch_exceptions=False)

    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("name", "pasted", "token"),
    [("telegram", ' "bot12:a-B" \r\n', "12:a-B"), ("discord", "Bot a.b.c\n", "a.b.c"), ("discord", "bot.b", "bot.b")],
)
def test_a_token_is_taken_as_it_is_pasted(tmp_path, name, pasted, token):
    assert access_to(name, directory_at(tmp_path), pasted).token == token


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ("", "secrets set TELEGRAM_BOT_TOKEN"),
        ("TELEGRAM_BOT_TOKEN=@helper_bot", "not a Telegram bot's token"),
        ("TELEGRAM_BOT_TOKEN=1:a\nTELEGRAM_BASE_URL=localhost:8081", "TELEGRAM_BASE_URL must be a URL"),
    ],
)
def test_a_setting_that_is_missing_or_malformed_is_named(tmp_path, env, cause):
    with pytest.raises(ConfigError, match=cause):
        access_to("telegram", directory_at(put(tmp_path, {".env": env})))


@pytest.mark.parametrize("kind", SERVICES, ids=lambda kind: kind.name)
def test_a_wrong_token_and_a_service_that_is_down_are_told_apart_without_the_token(tmp_path, temporal_program, kind):
    with kind() as service, pytest.raises(ConfigError, match="does not know this token"):
        Bot(service, furnish(tmp_path, service), token=f"{service.token}x").__enter__()

    service.origin = f"http://127.0.0.1:{free_port()}"
    with pytest.raises(ServiceError, match=f"{service.origin}.* cannot be reached") as failure:
        Bot(service, furnish(tmp_path, service)).__enter__()
    assert service.token not in str(failure.value)


def test_people_are_paired_and_revoked_by_id_and_the_rest_of_the_file_stays(tmp_path):
    configure(tmp_path, mine=1, bots={"users": [" Telegram:7 ", "discord:8"]})

    def run(*words):
        return CliRunner().invoke(pairing, [*words, "-w", str(tmp_path)], catch_exceptions=False).stdout

    run("approve", "telegram:7", "--operator")
    run("revoke", "discord:8")

    with pytest.raises(InputError, match='Nobody is waiting with the code "ABCD-EFGH"'):
        run("approve", "ABCD-EFGH")
    listed = json.loads(run("list", "--json"))
    assert [(each["id"], each["standing"]) for each in listed] == [("telegram:7", "operator")]
    assert saved_config(tmp_path) == {"mine": 1, "bots": {"users": [], "operators": ["telegram:7"]}}


def test_an_id_that_names_no_chat_is_reported_wherever_it_is_written(tmp_path):
    directory = directory_at(tmp_path)
    keys = ["42", "Discord:42", "telegram:@tea", "discord: 42"]
    put(tmp_path, {"routing.json": json.dumps({"channels": dict.fromkeys([*keys, "telegram:-1:7", "web:a"], "main")})})
    configure(tmp_path, schedules=[{"name": "tea", "cron": "@daily", "prompt": "Tea?", "deliverTo": "#general"}])

    assert [problem.split('"')[1] for problem in broken_routes(directory)] == keys
    assert '"#general" is not an id such as telegram:42' in read_schedules(directory).problems[0]
    configure(tmp_path, bots={"users": ["@ada"]})
    with pytest.raises(ConfigError, match=r'config.json line 3: bots.users: "@ada" is not an id'):
        directory.config()
