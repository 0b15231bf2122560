"""Going between sessions on the full screen, and coming back to them."""

import re

from tests.support.waiting import eventually
from tests.tui.person import PAUSE, PausingModel, sitting
from umwelten import Habitat
from umwelten.core.messages import Message
from umwelten.core.store import sessions
from umwelten.testing import Call, ScriptedModel


def said(request):
    return [each["content"] for each in request.messages if each["role"] == "user"]


async def test_a_turn_goes_on_while_another_session_is_open_and_is_found_again_in_the_list(folder):
    model = PausingModel([f"Lyon has{PAUSE} bouchons.", "Oslo has fjords.", "And silk."])
    async with sitting(folder, model, session="france") as person:
        person.send("Tell me of Lyon.")
        await person.sees("Lyon has")
        person.press("ctrl+t")
        await person.sees("This is a new session", without=["Lyon", "Esc stop"])
        person.send("Tell me of Oslo.")
        await person.sees_the_end("Oslo has fjords.")

        person.press("ctrl+s")
        await person.sees("Sessions", "running · ", "this one · ")
        person.press(*"lyon")
        await person.sees("running · ", without=["this one · "])
        person.press("enter")
        await person.sees("Lyon has", "Writing", without=["Oslo", "Sessions"])
        model.go_on()
        await person.sees_the_end("Lyon has bouchons.")
        person.send("More.")
        await person.sees_the_end("And silk.", "20 tokens in, 10 out")

    assert list(map(said, model.requests[1:])) == [["Tell me of Oslo."], ["Tell me of Lyon.", "More."]]


async def test_a_call_that_was_left_waiting_is_pointed_out_and_asked_about_again(folder):
    model = ScriptedModel([Call("bash", {"command": "echo ran >> runs"}), "It ran."])
    async with sitting(folder, model, session="left") as person:
        person.send("Run it.")
        await person.sees("needs approval")
    await person.habitat.close()

    async with sitting(folder, model) as person:
        await person.sees("Another session waits for approval")
        person.send("/sessions left")
        await person.decide("echo ran", "ctrl+y")
        await person.sees_the_end("Run it.", "It ran.")

    assert (folder / "runs").read_text() == "ran\n"


async def test_a_message_that_is_sent_in_the_moment_of_leaving_is_kept(folder):
    async with sitting(folder, ScriptedModel(["Noted."])) as person:
        person.press(*"Last words.", "enter", "ctrl+q")
        await eventually(lambda: person.app.return_code == 0)

    assert [task.prompt for task in await person.habitat.tasks()] == ["Last words."]


async def test_a_turn_from_elsewhere_shows_and_a_fork_leaves_it_behind(folder):
    model = ScriptedModel(["First answer.", "Second answer.", "Forked answer."])
    async with sitting(folder, model, session="shared") as person:
        other = await person.habitat.create_interaction(session_id="shared")
        await other.chat("First question.")
        await other.chat("Second question.")
        await person.sees_the_end("First question.", "First answer.", "Second question.", "Second answer.")

        person.send("/fork 2")
        await person.sees("First answer.", "This is now session", without=["Second"])
        person.send("Another question.")
        await person.sees_the_end("Forked answer.")

    assert said(model.requests[2]) == ["First question.", "Another question."]


async def test_a_long_session_opens_at_its_end_and_pages_back_without_a_gap(folder):
    model = ScriptedModel(["The newest."])
    chat = await (await Habitat.create(folder, model=model)).create_interaction(session_id="long")
    with chat._host_now().database.transaction("write") as tx:
        for number in range(2000):
            message = Message(role="assistant" if number % 2 else "user", content=f"Message {number}.")
            sessions.add_message(tx, "long", "cli", message)

    def numbers():
        return [int(each) for each in re.findall(r"Message (\d+)\.", person.screen)]

    async with sitting(folder, model, session="long") as person:
        await person.sees("Message 1999.")
        assert len(person.app.chat.query("Transcript > *")) < 50
        seen = set(numbers())
        while (top := min(seen)) > 1920:
            person.press("pageup")
            await eventually(lambda: min(numbers()) < top, "the page before")
            await person.sees(without=["earlier messages"])
            seen.update(numbers())
        assert seen == set(range(top, 2000))

        person.send("And now?")
        await person.sees_the_end("Message 1999.", "The newest.")
