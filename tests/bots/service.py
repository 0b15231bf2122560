"""What the stand-ins for Telegram and Discord share: a loopback server, and the chats as their people see them."""

import asyncio
import io
import itertools
from dataclasses import dataclass, field

from aiohttp import web
from PIL import Image

from tests.support.waiting import until
from umwelten.infra.threads import BackgroundLoop


def units(text):
    return len(text.encode("utf-16-le")) // 2


def png():
    Image.new("RGB", (8, 8), "red").save(image := io.BytesIO(), "PNG")
    return image.getvalue()


@dataclass
class File:
    name: str
    data: bytes
    media_type: str | None = None
    size: int | None = None
    """What the service says, if that is not the length of `data`."""
    kind: str = "document"


@dataclass
class Sent:
    """A message of the bot's."""

    id: int
    chat: str
    text: str
    """As it reads on the screen."""
    raw: str = ""
    buttons: dict = field(default_factory=dict)
    file: File | None = None
    answers: int | None = None
    is_silent: bool = False
    is_deleted: bool = False


class Service:
    def __init__(self):
        self.sent, self.pings, self.typing, self.too_fast = [], [], [], []
        self.reactions = {}
        self.interfere = lambda chat, text: None
        """Called before a message is accepted. It may give a response, or an awaitable of one or of None."""
        self._ids = itertools.count(self.first_id)
        self._background = BackgroundLoop(f"stand-in-{self.name}")

    def __enter__(self):
        self.origin = self._call(self._start())
        return self

    def __exit__(self, *_):
        self._call(self._runner.cleanup())
        self._background.loop.call_soon_threadsafe(self._background.loop.stop)

    @property
    def environment(self):
        return {f"{self.name.upper()}_BASE_URL": self.url, f"{self.name.upper()}_BOT_TOKEN": self.token}

    def new_id(self):
        return next(self._ids)

    def shown_in(self, chat):
        """Without the message that shows the work."""
        return [each for each in self.sent if each.chat == str(chat) and not each.is_deleted and not is_progress(each)]

    def texts_in(self, chat):
        return [each.text for each in self.shown_in(chat)]

    def wait_for(self, chat, words=""):
        def found():
            return next((each for each in self.shown_in(chat) if words in each.text), None)

        try:
            return until(found)
        except AssertionError:
            raise AssertionError(f"{words!r} is not in {self.texts_in(chat)}") from None

    def progress_in(self, chat):
        return next((each for each in self.sent if each.chat == str(chat) and is_progress(each)), None)

    def _call(self, work):
        return self._background.submit(work).result(60)

    async def _start(self):
        app = web.Application(client_max_size=60 * 2**20)
        app.add_routes(self.routes())
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _interference(self, chat, text):
        found = self.interfere(str(chat), text)
        return await found if asyncio.iscoroutine(found) else found

    def _find(self, message_id):
        return next((each for each in self.sent if each.id == int(message_id) and not each.is_deleted), None)


def is_progress(sent):
    return "Stop" in sent.buttons
