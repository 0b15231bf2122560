"""Turns on the full screen: what shows while they run, and what keys do to them."""

import re

from tests.support.habitats import configure, put
from tests.support.waiting import eventually
from tests.tui.person import PAUSE, PausingModel, sitting
from umwelten.testing import Call, Reply, ScriptedModel


def bash(command):
    return Call("bash", {"command": command})


async def test_a_turn_shows_its_tool_calls_and_streams_its_answer_as_markdown(folder):
    put(folder, {"notes.md": "I like quenelles.\nAnd walking."})
    looks = [Call("read_file", {"path": "notes.md"}), Call("read_file", {"path": "gone.md"})]
    model = PausingModel([Reply(reasoning="Notes first.", calls=looks), f"Go to **Lyon**{PAUSE} in May."])
    async with sitting(folder, model) as person:
        await person.sees("travel", "scripted:model", "This is a new session")
        person.press(*"Where to?", "ctrl+j", *"Be brief.", "enter")

        await person.sees("Go to Lyon", "Writing", without=["in May", "new session"])
        model.go_on()
        screen = await person.sees_the_end("Go to Lyon in May.", "20 tokens in, 10 out")

        assert model.requests[0].prompt == "Where to?\nBe brief."
        assert screen.count("Go to Lyon") == 1
        for line in ("Reasoning  Notes first.", "✓ read_file  notes.md", "✗ read_file  gone.md", "No such file"):
            assert line in screen
        assert "quenelles" not in screen
        await person.click("✓ read_file")
        await person.sees("path: notes.md", "quenelles", without=["path: gone.md"])
        person.press("ctrl+o")
        await person.sees("path: notes.md", "path: gone.md")
        person.press("shift+tab")
        await eventually(lambda: person.app.focused is not person.app.chat.query_one("Composer"))
        person.press("enter", *"and then")
        await person.sees("path: notes.md", "│ and then", without=["path: gone.md"])


async def test_what_is_being_read_stays_in_place_while_the_answer_grows_and_can_be_copied(folder):
    model = PausingModel(["".join(f"Stop {number}.\n\n" for number in range(20)) + f"So{PAUSE} far.\n\nThe end."])
    async with sitting(folder, model, size=(60, 20)) as person:
        person.send("List the stops.")
        await person.sees("Stop 19.", "So")
        person.press("pageup")
        before = re.findall(r"Stop \d+", await person.sees("Stop 10.", without=["Stop 19."]))
        model.go_on()
        assert re.findall(r"Stop \d+", await person.sees_the_end("Stop 10.")) == before

        await person.select("Stop 10")
        person.press("ctrl+c")
        assert await eventually(lambda: person.app.clipboard) == "Stop 10"
        person.press("ctrl+end")
        await person.sees("The end.")


async def test_a_stream_that_breaks_off_is_replaced_by_the_next_attempt(folder):
    model = PausingModel([Reply(f"Marseille{PAUSE}", drop=True), f"Lyon{PAUSE} it is."])
    async with sitting(folder, model) as person:
        person.send("Where to?")
        await person.sees("Marseille")
        model.go_on()
        await person.sees("Lyon", without=["Marseille"])
        model.go_on()
        await person.sees_the_end("Lyon it is.", without=["Marseille"])


async def test_each_call_is_approved_or_denied_by_a_key_of_its_own(folder):
    model = ScriptedModel([[bash("echo one\ntouch first"), bash("touch second")], "Half done."])
    async with sitting(folder, model) as person:
        person.send("Make both.")
        await person.sees("1 more after this", "│ echo one", "│ touch first")
        await person.decide("│ touch first", "ctrl+y", "ctrl+y")
        await person.decide("command: touch second", "ctrl+n")
        await person.sees_the_end("Half done.", "✓ bash", "✗ bash", without=["needs approval"])

    assert (folder / "first").exists()
    assert not (folder / "second").exists()
    assert "did not approve" in model.requests[1].results[1]


async def test_the_call_of_a_sub_agent_is_asked_about_under_its_name(folder, tmp_path):
    project = put(tmp_path / "shop", {"README.md": "A shop."})
    configure(folder, agents=[{"id": "shop", "name": "Shop", "projectPath": str(project)}])
    ask = Call("agent_ask", {"agentId": "shop", "message": "Open up."})
    async with sitting(folder, ScriptedModel([ask, bash("touch open"), "Opened.", "The shop is open."])) as person:
        person.send("Open the shop.")
        await person.decide("shop's bash needs approval", "ctrl+y")
        await person.sees_the_end("✓ agent_ask", "The shop is open.", "40 tokens in, 20 out")

    assert (project / "open").exists()


async def test_a_message_denies_a_waiting_call_and_a_typed_yes_decides_nothing(folder):
    model = ScriptedModel([bash("touch made"), "As you wish."])
    async with sitting(folder, model) as person:
        person.send("Make it.")
        await person.sees("needs approval")
        person.send("yes")
        await person.sees("That was not sent", "needs approval")
        person.send("Leave it.")
        await person.sees_the_end("As you wish.", without=["needs approval"])

    assert not (folder / "made").exists()
    assert [each["content"] for each in model.requests[1].messages if each["role"] == "user"] == [
        "Make it.",
        "Leave it.",
    ]


async def test_a_long_call_says_how_much_is_unread_and_goes_when_it_is_decided_elsewhere(folder):
    model = ScriptedModel([bash("echo harmless" + "\n" * 15 + "touch hidden"), "Not done."])
    async with sitting(folder, model, size=(60, 20)) as person:
        person.send("Go.")
        await person.sees("│ echo harmless", "10 more lines: PgDn", without=["│ touch hidden"])
        person.press("pagedown", "pagedown")
        await person.sees("│ touch hidden", without=["more line"])

        [task] = await (await person.habitat.create_interaction(session_id=person.session)).resume()
        await task.deny()
        await person.sees_the_end("Not done.", without=["needs approval"])


async def test_a_message_steers_the_running_turn_and_escape_stops_it(folder):
    model = PausingModel([Reply(f"By car{PAUSE}", calls=[Call("current_time")]), f"By train{PAUSE} never", "Fresh."])
    async with sitting(folder, model) as person:
        person.send("How do I get there?")
        await person.sees("By car")
        person.send("No cars.")
        await person.sees("No cars.", "Add to this turn")
        model.go_on()
        screen = await person.sees("By train")
        assert model.requests[1].prompt == "No cars."
        assert screen.count("No cars.") == 1

        person.press("escape")
        await person.sees_the_end("By train", "Stopped.", without=["never"])
        person.send("Again.")
        await person.sees_the_end("Fresh.")
        assert [task.state for task in await person.habitat.tasks()] == ["completed", "canceled"]


async def test_a_model_without_its_key_is_named_once_and_the_message_is_kept(folder):
    async with sitting(folder, "openrouter:some/model") as person:
        person.send("Hello?")
        await person.sees_the_end("Hello?", "OPENROUTER_API_KEY")
        person.send("/history")
        screen = await person.sees("1 user: Hello?")

    assert screen.count("OPENROUTER_API_KEY") == 1


async def test_a_refused_line_goes_back_into_the_box_and_a_broken_folder_loses_no_message(folder):
    model = ScriptedModel(["Back again."])
    async with sitting(folder, model) as person:
        person.send("/attach " + "x" * 300)
        await person.sees("too long", "│ /attach")
        person.press("ctrl+c")

        put(folder, {"config.json": "{"})
        person.send("Are you there?")
        await person.sees_the_end("Are you there?", "config.json")
        put(folder, {"config.json": "{}"})
        person.send("And now?")
        screen = await person.sees_the_end("Back again.")

    assert screen.count("config.json") == 1
    assert [each["content"] for each in model.requests[0].messages[1:]] == ["Are you there?", "And now?"]


async def test_the_box_completes_commands_recalls_lines_and_takes_a_huge_paste(folder):
    put(folder, {"skills/pack/SKILL.md": "---\nname: pack\ndescription: Pack a bag.\n---\nList socks for $ARGUMENTS."})
    model = ScriptedModel(["Socks.", "Read."])
    async with sitting(folder, model) as person:
        person.press(*"/pa")
        await person.sees("Pack a bag.")
        person.press("tab", *"Oslo", "enter")
        await person.sees_the_end("Socks.")
        assert "List socks for Oslo." in model.requests[0].prompt

        person.press("up")
        await person.sees("│ /pack Oslo")
        person.press("down")
        person.paste("a line\r" * 5000 + "the end")
        await person.sees("│ [paste 1: 35,007 characters]")
        person.press("enter")
        await person.sees_the_end("Read.", "more characters")
        assert model.requests[1].prompt == "a line\n" * 5000 + "the end"

        person.send("/tols")
        await person.sees("There is no command /tols")
        person.press("f1")
        await person.sees("Keys and commands", "/sessions [ID]")
        person.press("ctrl+q")
        await eventually(lambda: person.app.return_code == 0)
