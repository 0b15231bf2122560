"""A person at the full-screen chat, who knows only what the screen shows."""

import asyncio
import contextlib
import threading

from textual import events

from tests.support.waiting import eventually
from umwelten import Habitat
from umwelten.channels.tui.app import ChatApp
from umwelten.channels.tui.question import Question
from umwelten.cli.habitat_visit import Visit
from umwelten.testing import ScriptedModel

PAUSE = " <pause>"


class PausingModel(ScriptedModel):
    """At each PAUSE in a reply, it waits for `go_on`."""

    def __init__(self, script, **options):
        super().__init__(script, **options)
        self._permits = threading.Semaphore(0)

    def go_on(self):
        self._permits.release()

    async def stream(self, request):
        async for chunk in super().stream(request):
            if chunk["choices"] and PAUSE in chunk["choices"][0]["delta"].values():
                await eventually(lambda: self._permits.acquire(blocking=False), "the test to let the model go on")
            else:
                yield chunk


class Person:
    def __init__(self, pilot, habitat):
        self.pilot, self.app, self.habitat = pilot, pilot.app, habitat

    @property
    def session(self):
        return self.app.chat.session_id

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def screen(self):
        return "\n".join(strip.text.rstrip() for strip in self.strips)

    async def sees(self, *texts, without=()):
        """The screen, once it has all of the texts and none of those in `without`."""

        async def look():
            await asyncio.sleep(0.02)
            if self.app._batch_count:  # a terminal is sent nothing of a half-made change
                return None
            screen = self.screen
            return all(each in screen for each in texts) and not any(each in screen for each in without) and screen

        try:
            return await eventually(look)
        except AssertionError:
            raise AssertionError(f"wanted {texts} without {without} on:\n{self.screen}") from None

    async def sees_the_end(self, *texts, without=()):
        """The same, when no turn is running."""
        return await self.sees(*texts, without=[*without, "Esc stop", "Sending"])

    def press(self, *keys):
        """As fast as a terminal can send them. The pilot's own would wait for the app to be idle after each."""
        for key in keys:
            self.app.post_message(events.Key({" ": "space"}.get(key, key), key if len(key) == 1 else None))

    def paste(self, text):
        self.app.post_message(events.Paste(text))

    def send(self, text):
        self.paste(text)
        self.press("enter")

    async def click(self, text):
        await self.pilot.click(offset=await self._place_of(text))

    async def select(self, text):
        x, y = await self._place_of(text)
        await self.pilot.mouse_down(offset=(x, y))
        await self.pilot.hover(offset=(x + len(text) - 1, y))
        await self.pilot.mouse_up(offset=(x + len(text) - 1, y))

    async def _place_of(self, text):
        lines = (await self.sees(text)).split("\n")
        y = next(y for y, line in enumerate(lines) if text in line)
        return lines[y].index(text), y

    async def decide(self, text, *keys):
        """Read the call that has the text, for as long as the screen wants it to be read, and press the keys."""
        await self.sees("needs approval", text)
        await eventually(lambda: self.app.chat.query_one(Question).answerable, "the call to be answerable")
        self.press(*keys)


@contextlib.asynccontextmanager
async def sitting(folder, model, *, session=None, size=(100, 35)):
    habitat = await Habitat.create(folder, model=model)
    app = ChatApp(await Visit.to(habitat, session, "ada", None, None, None).seat())
    async with app.run_test(size=size, notifications=True) as pilot:
        person = Person(pilot, habitat)
        await eventually(lambda: person.session, "the session to open")
        yield person
