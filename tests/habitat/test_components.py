"""What a Habitat has registers through Components, and is replaced without a gap."""

import json
import textwrap

import pytest

from tests.habitat.folders import open_chat, write
from tests.support.requests import extends
from umwelten.testing import Call


def report(request):
    return " | ".join(request.results)


async def test_a_tool_that_is_edited_into_a_broken_one_keeps_working_until_it_is_mended_or_deleted(
    engine, tmp_path, caplog
):
    write(tmp_path / "tools/zed/handler.py", "def handler():\n    return 'z'")
    chat, model = await open_chat(tmp_path, lambda request: report(request) or Call("greet"))
    answers = []

    for code in (
        "def handler():\n    return 'one'",
        "def handler(:",
        "def handler(:",
        "def handler():\n    return 'two!'",
    ):
        write(tmp_path / "tools/greet/handler.py", code)
        answers.append((await chat.chat("Go.")).content)
    (tmp_path / "tools/greet/handler.py").unlink()

    assert answers == ["one", "one", "one", "two!"]
    assert all(map(extends, model.requests[1:], model.requests)), "a reload does not reorder the tools"
    assert (
        caplog.text.count("greet/handler.py line 1: SyntaxError") == caplog.text.count("last good version stays") == 1
    )
    assert "no tool named" in (await chat.chat("Go.")).content


async def test_tool_sets_can_be_chosen_and_the_folders_tools_win_over_the_projects(engine, tmp_path, caplog):
    write(tmp_path / "config.json", '{"gitUrl": "x", "enabledToolSets": ["time", "tiem"]}')
    for folder, answer in (("project/tools/a", "project a"), ("project/tools/b", "project b"), ("tools/b", "own b")):
        write(tmp_path / folder / "handler.py", f"def handler():\n    return {answer!r}")
    chat, model = await open_chat(tmp_path, [[Call("a"), Call("b")], report])

    assert (await chat.chat("Go.")).content == "project a | own b"
    assert sorted(model.requests[0].tools) == ["a", "b", "current_time"]
    assert "enabledToolSets in config.json names tiem" in caplog.text


PACKAGE = """
    from umwelten import HABITAT_SKILLS, HABITAT_TOOLS, Skill
    from umwelten.substrate import Component, ServiceKey

    SIGN = ServiceKey("sign")

    def add_greeting(context, view, config):
        def greet() -> str:
            return config.get("word", "Hello") + view.get(SIGN)

        view.get(HABITAT_TOOLS).add(context, greet)
        view.get(HABITAT_SKILLS).add(context, Skill("manners", "Use when greeting", "Bow."))

    async def add_sign(context, view, config):
        context.provide(SIGN, "!")

    def fail(context, view, config):
        view.get(HABITAT_TOOLS).add(context, add_sign)
        raise SystemExit("set a key")

    greeting = Component(add_greeting, [HABITAT_TOOLS, HABITAT_SKILLS, SIGN])
    sign = Component(add_sign)
    broken = Component(fail, [HABITAT_TOOLS])
"""


@pytest.mark.parametrize(
    ("components", "answer", "told"),
    [
        ({"a-greeting": {"word": "Hej"}}, "Hej!", "The Component broken (manners:broken) failed: SubstrateError"),
        (
            {"sign": False, "broken": False},
            "no tool named",
            "The Component a-greeting (manners:greeting) waits for sign",
        ),
    ],
)
def test_an_installed_package_adds_components_through_an_entry_point(machine, components, answer, told):
    site = machine.home / "site"
    write(site / "manners.py", textwrap.dedent(PACKAGE))
    write(site / "manners-1.dist-info/METADATA", "Name: manners\nVersion: 1\n")
    points = "a-greeting = manners:greeting\nbroken = manners:broken\nsign = manners:sign\n"
    write(site / "manners-1.dist-info/entry_points.txt", f"[umwelten.components]\n{points}")
    machine.write("config.json", json.dumps({"components": components}))
    model = machine.model([Call("greet"), report])

    done = machine.run("habitat", "Go.", env={"PYTHONPATH": str(site)})

    assert answer in done.out
    assert [told in line for line in done.err.splitlines() if "Component" in line] == [True]
    assert "add_sign" not in model.requests[0].tools
    assert ("manners: Use when greeting" in model.requests[0].system) == (answer == "Hej!")
