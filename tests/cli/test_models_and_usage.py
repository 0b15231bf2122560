"""`models` and `usage`."""

import json
import shlex
import sqlite3

import pytest
import yaml

from tests.support.stand_in import Response, stand_in
from umwelten.core.models.providers import PROVIDERS

OFFERED = [
    {
        "id": "dear",
        "created": 1700000000,
        "context_length": 9000,
        "pricing": {"prompt": "0.00001", "completion": "0.00003"},
    },
    {
        "id": "gratis",
        "pricing": {"prompt": "0", "completion": "0"},
        "architecture": {"input_modalities": ["text", "image"]},
    },
    {"id": "odd [red]", "created": "soon", "pricing": {"prompt": "-1", "completion": "-1"}},
]


@pytest.fixture
def models(machine):
    """Local runtimes that list nothing, and Mycel with three models."""
    url, _ = machine.enter_context(
        stand_in(lambda r: Response({"data": OFFERED if r.headers["authorization"] else []}))
    )
    machine.env |= {each.url_variable: url for each in PROVIDERS.values() if each.local}
    machine.env |= {"MYCEL_URL": url, "MYCEL_API_KEY": "key"}
    return lambda *arguments: json.loads(machine.run("models", *arguments, "--json").out)


def names(found):
    return [each["name"] for each in found]


def test_a_providers_own_list_is_filtered_and_sorted_with_the_unknown_last(machine, models):
    assert names(models("-p", "mycel", "--sort", "cost", "--desc")) == ["dear", "gratis", "odd [red]"]
    assert (
        names(models("-p", "mycel", "--free")) == names(models("-p", "mycel", "--architecture", "image")) == ["gratis"]
    )
    assert names(models("costs", "-p", "mycel")) == ["gratis", "dear"]
    [dear] = models("--id", "mycel:dear")
    assert (dear["price"]["completion"], dear["context_window"], dear["added"]) == (30, 9000, "2023-11-14")
    assert machine.run("models", "-s", "ODD mycel").out.splitlines()[1].split() == ["mycel:odd", "[red]", "?", "?", "?"]


def test_litellms_table_needs_no_key_and_models_json_overrules_it(machine, models):
    machine.write("../.umwelten/models.json", '{"anthropic:claude-haiku-4-5": {"contextWindow": 5000}}')

    [haiku] = models("--id", "claude-haiku-4-5")

    assert (haiku["price"]["prompt"], haiku["price"]["cache_read"], haiku["context_window"]) == (1, 0.1, 5000)
    assert models("-p", "groq")
    machine.write("../.umwelten/models.json", '{"vllm:m": {"promt": 1}}')
    assert "vllm:m.promt is not a known key" in machine.run("models", expect=1).err


def test_a_llama_swap_configuration_names_each_model_once(machine):
    for name in (
        "a b/Big-Q4-00001-of-00002.gguf",
        "a b/Big-Q4-00002-of-00002.gguf",
        "a b/mmproj-F16.gguf",
        "small.gguf",
    ):
        machine.write(name, "")

    found = yaml.safe_load(machine.run("models", "llamaswap-config", "--scan", machine.work).out)["models"]

    assert list(found) == ["big-q4", "small"]
    big = shlex.split(found["big-q4"]["cmd"])
    assert (big[2], big[3], big[-1]) == (str(machine.work / "a b/Big-Q4-00001-of-00002.gguf"), "--mmproj", "${PORT}")


@pytest.mark.full
def test_usage_adds_up_both_stores_and_never_takes_an_unknown_price_for_zero(machine):
    machine.model(lambda _: "Hi.")
    machine.write("../.umwelten/models.json", '{"vllm:model": {"prompt": 1000, "completion": 2000}}')
    assert "Nothing has been used" in machine.run("usage").err
    machine.run("habitat", "--user", "kim", "--session", "a", "Hello.")
    with sqlite3.connect(machine.work / ".umwelten/store/store.db") as store:
        store.execute("UPDATE steps SET started_at = 1700000000")
    machine.run("run", "--user", "kim", "--session", "b", "Hello.")
    machine.run("run", "--user", "sam", "--session", "b", "-m", "vllm:other", "Hello.")

    def usage(*flags):
        return json.loads(machine.run("usage", "--json", *flags, env={"TZ": "UTC"}).out)

    everything = usage()
    assert [(row["user"], row["requests"], row["cost"]) for row in everything["user"]] == [
        ("kim", 2, 0.04),
        ("sam", 1, None),
    ]
    assert [(row["session"], row["cost"], row["known_cost"]) for row in everything["session"]] == [
        ("b", None, 0.02),
        ("a", 0.02, 0.02),
    ]
    assert ([row["model"] for row in everything["model"]], everything["day"][-1]["day"]) == (
        ["vllm:model", "vllm:other"],
        "2023-11-14",
    )
    assert (usage("--since", "2d")["total"]["total"], usage("--until", "2023-11-14")["total"]["total"]) == (30, 15)
    assert (
        usage("-w", machine.work, "--by", "user,model")["user,model"][0].items()
        >= {"user": "kim", "requests": 1}.items()
    )
    assert "$0.04 + ?" in machine.run("usage", "--by", "day").out
