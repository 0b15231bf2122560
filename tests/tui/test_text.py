"""Whatever a model, a tool or a user writes stays text on the full screen."""

import re

from tests.support.habitats import put
from tests.tui.person import sitting
from umwelten.testing import Call, Reply, ScriptedModel

MARKUP = "[/][red]r[/red][@click=app.quit]q[/]"
ESCAPES = "\x1b]0;t\x07\x1b[2J\x9b1m\r\x08\u202e"
HOSTILE = MARKUP + ESCAPES


def assert_inert(person):
    for segment in (segment for strip in person.strips for segment in strip):
        assert not re.search(r"[\x00-\x1f\x7f-\x9f\u202e]", segment.text), repr(segment.text)
        assert not (segment.style and (segment.style.link or "@click" in segment.style.meta))


async def test_markup_and_terminal_escapes_take_no_effect_anywhere(folder):
    put(folder, {"page.txt": f"file{HOSTILE}"})
    links = "[link](http://127.0.0.1/a) <http://127.0.0.1/%1b[2J> &#27;[2J &#13; <b>tag</b>"
    calls = [Call("read_file", {"path": "page.txt"}), Call(f"name{HOSTILE}", f"broken{HOSTILE}")]
    first = Reply(f"said{HOSTILE} {links}\n\n```\ncode{HOSTILE}\n```", calls, f"thought{HOSTILE}")
    asks = Call("bash", {"command": f"echo asked{HOSTILE}"})
    model = ScriptedModel([first, asks, Reply(f"refused{HOSTILE}", status=400)])
    async with sitting(folder, model, session="[red]id[red]", size=(140, 60)) as person:
        person.send(f"typed{HOSTILE}")
        await person.sees(f"asked{MARKUP}" + r"\u001b]0;t\u0007\u001b[2J\u009b1m\r\b\u202e")
        assert_inert(person)
        await person.decide("asked", "ctrl+n")
        await person.sees_the_end(f"refused{MARKUP}")
        assert_inert(person)

        person.press("ctrl+o")
        everywhere = [f"{each}{MARKUP}" for each in ("typed", "thought", "said", "code", "file", "broken")]
        await person.sees(*everywhere, "[red]id[red]", "link (http://127.0.0.1/a)", "<b>tag</b>")
        assert_inert(person)

        person.press("ctrl+s")
        await person.sees("Sessions", f"│ typed{MARKUP}", "messages · [red]id[red]")
        assert_inert(person)


async def test_a_secret_is_masked_in_what_was_sent_and_in_what_is_asked(folder):
    put(folder, {"secrets.json": '{"RAIL_KEY": "swordfish-1234-5678"}'})
    model = ScriptedModel([Call("bash", {"command": "book swordfish-1234-5678"})])
    async with sitting(folder, model) as person:
        person.send("Use swordfish-1234-5678.")
        await person.sees("Use [secret RAIL_KEY].", "command: book [secret RAIL_KEY]", without=["swordfish"])
