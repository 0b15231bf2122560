"""A stand-in for Telegram's Bot API, which keeps to the limits in its documentation."""

import asyncio
import contextlib
import html
import json
import math
import re
import time

from aiohttp import web

from tests.bots.service import File, Sent, Service, units
from tests.support.waiting import until

ME = {"id": 7001, "is_bot": True, "first_name": "Helper", "username": "helper_bot"}
TAGS = {"b", "i", "u", "s", "a", "code", "pre", "blockquote"}
# "One message a second", after a short burst; 20 a minute in a group; 30 a second in all.
BURST = 5


class Refusal(Exception):
    pass


def refusal(status, description, **parameters):
    body = {"ok": False, "error_code": status, "description": description}
    return web.json_response(body | ({"parameters": parameters} if parameters else {}), status=status)


def read_html(raw):
    """The text, the part of it in which Telegram looks for mentions, and the number of entities."""
    text, live, opened, count = "", "", [], 0
    for piece in re.split(r"(<[^<>]*>)", raw):
        if tag := re.fullmatch(r'<(/?)([a-z]+)( (href|class)="[^"]*")?>', piece):
            is_in_code = opened[-1:] == ["code"] or (opened[-1:] == ["pre"] and tag[2] != "code")
            if tag[2] not in TAGS or (opened[-1:] != [tag[2]] if tag[1] else is_in_code or tag[2] in opened):
                raise Refusal(f"can't parse entities: unexpected tag {piece}")
            opened, count = (opened[:-1], count) if tag[1] else ([*opened, tag[2]], count + 1)
            live += " @mention " if "tg://" in piece else ""
        elif re.search(r"[<>]|&(?!(lt|gt|amp|quot|#\w+);)", piece):
            raise Refusal("can't parse entities: unsupported start tag")
        else:
            text += html.unescape(piece)
            live += " " if {"code", "pre"} & set(opened) else html.unescape(piece)
    if opened:
        raise Refusal("can't parse entities: can't find end tag")
    return text, live, count


def mentions(text):
    return re.findall(r"(?<![\w/])@\w{4,}", text)


class Telegram(Service):
    name, first_id, token, most_units = "telegram", 1000, "7001:AAE-stand-in_token-for-tests", 4096
    most_bytes_in, most_bytes_out = 20 * 2**20, 50 * 2**20
    mention = "@helper_bot"

    def __init__(self):
        super().__init__()
        self.updates, self.confirmed, self.menu, self.has_webhook = [], 0, {}, False
        self._files, self._answers, self._times, self._allowance = {}, {}, [], {}
        self._news = asyncio.Event()

    @property
    def url(self):
        return self.origin

    def routes(self):
        return [web.post("/bot{token}/{method}", self._method), web.get("/file/bot{token}/{path}", self._download)]

    def private_chat(self, person):
        return person

    def new_group(self):
        return -self.new_id()

    def say(self, person, text, chat=None, *, files=(), answering=None, name="Ada", **fields):
        """Several files are an album. Gives the first update."""
        album = {"media_group_id": str(self.new_id())} if len(files) > 1 else {}
        answered = {"reply_to_message": self._message(answering)} if answering else {}
        updates = []
        for file in files or [None]:
            words = {"caption" if file else "text": text} if text and not updates else {}
            message = self._header(self.new_id(), chat or person) | {"from": self._user(person, name)}
            updates.append(self.deliver({"message": message | words | self._media(file) | album | answered | fields}))
        return updates[0]

    def deliver(self, update):
        update = update | {"update_id": self.new_id()}
        self.updates.append(update)
        self._background.loop.call_soon_threadsafe(self._news.set)
        return update

    def id_of(self, update):
        return update["message"]["message_id"]

    def press(self, person, sent, data, *, wait=True):
        """Gives what only the presser is told."""
        query = {"id": str(self.new_id()), "from": self._user(person), "chat_instance": "1", "data": data}
        self.deliver({"callback_query": query | {"message": self._message(sent)}})
        return until(lambda: self._answers.get(query["id"]), "the answer to a press").get("text") if wait else None

    def pause(self, seconds):
        return refusal(429, f"Too Many Requests: retry after {seconds}", retry_after=seconds)

    def outage(self):
        return web.Response(status=502, text="<html>Bad Gateway</html>")

    def blocked(self):
        return refusal(403, "Forbidden: bot was blocked by the user")

    def _user(self, person, name="Ada"):
        return {"id": person, "is_bot": False, "first_name": name}

    def _header(self, message_id, chat):
        chat = int(str(chat).partition(":")[0])
        kind = "private" if chat > 0 else "supergroup"
        return {"message_id": message_id, "date": int(time.time()), "chat": {"id": chat, "type": kind}}

    def _message(self, sent):
        return self._header(sent.id, sent.chat) | {"from": ME, "text": sent.text}

    def _media(self, file):
        if file is None:
            return {}
        self._files[key := str(self.new_id())] = file
        facts = {"file_id": key, "file_unique_id": key, "file_size": file.size or len(file.data or b"")}
        if file.kind == "photo":
            small = {"file_id": "thumbnail", "file_unique_id": "thumbnail", "width": 1, "height": 1}
            return {"photo": [small, facts | {"width": 8, "height": 8}]}
        named = {"duration": 1} if file.kind == "voice" else {"file_name": file.name}
        return {file.kind: facts | named | {"mime_type": file.media_type}}

    async def _download(self, request):
        data = self._files[request.match_info["path"]].data
        return web.Response(status=500) if data is None else web.Response(body=data)

    async def _method(self, request):
        if request.match_info["token"] != self.token:
            return refusal(401, "Unauthorized")
        try:
            result = await getattr(self, f"_{request.match_info['method']}")(await request.post())
        except Refusal as error:
            return refusal(400, f"Bad Request: {error}")
        return result if isinstance(result, web.Response) else web.json_response({"ok": True, "result": result})

    async def _getMe(self, _):
        return ME

    async def _setMyCommands(self, form):
        menu = {each["command"]: each["description"] for each in json.loads(form["commands"])}
        if not all(re.fullmatch("[a-z0-9_]{1,32}", each) for each in menu):
            raise Refusal("BOT_COMMAND_INVALID")
        self.menu = menu
        return True

    async def _getUpdates(self, form):
        if self.has_webhook:
            return refusal(409, "Conflict: can't use getUpdates method while webhook is active")
        self.confirmed = max(self.confirmed, int(form.get("offset", 0)))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(int(form.get("timeout", 0))):
                while not any(each["update_id"] >= self.confirmed for each in self.updates):
                    await self._news.wait()
                    self._news.clear()
        return [each for each in self.updates if each["update_id"] >= self.confirmed][:100]

    async def _getFile(self, form):
        if (self._files[form["file_id"]].size or 0) > self.most_bytes_in:
            raise Refusal("file is too big")
        return {"file_id": form["file_id"], "file_unique_id": form["file_id"], "file_path": form["file_id"]}

    async def _sendChatAction(self, form):
        self.typing.append(_chat_of(form))
        return True

    async def _setMessageReaction(self, form):
        self.reactions[int(form["message_id"])] = [each["emoji"] for each in json.loads(form.get("reaction", "[]"))]
        return True

    async def _answerCallbackQuery(self, form):
        if len(form.get("text", "")) > 200:
            raise Refusal("MESSAGE_TOO_LONG")
        self._answers[form["callback_query_id"]] = dict(form)
        return True

    async def _deleteMessage(self, form):
        if not (sent := self._find(form["message_id"])):
            raise Refusal("message to delete not found")
        sent.is_deleted = True
        return True

    async def _sendMessage(self, form):
        if (stopped := await self._admit(form)) is not None:
            return stopped
        return self._add(form, *self._read(form))

    async def _editMessageText(self, form):
        if (stopped := await self._admit(form)) is not None:
            return stopped
        if not (sent := self._find(form["message_id"])):
            raise Refusal("message to edit not found")
        if (now := self._read(form)) == (sent.text, sent.raw, sent.buttons):
            raise Refusal("message is not modified")
        sent.text, sent.raw, sent.buttons = now
        return self._message(sent)

    async def _sendDocument(self, form, kind="document"):
        if (stopped := await self._admit(form)) is not None:
            return stopped
        given = form[form[kind].removeprefix("attach://")]
        with given.file:
            data = given.file.read()
        if len(data) > (self.most_bytes_out if kind == "document" else 10 * 2**20):
            return refusal(413, "Request Entity Too Large")
        if kind == "photo" and not data.startswith((b"\x89PNG", b"\xff\xd8")):
            raise Refusal("IMAGE_PROCESS_FAILED")
        return self._add(form, "", "", {}, File(given.filename, data, kind=kind))

    async def _sendPhoto(self, form):
        return await self._sendDocument(form, "photo")

    def _add(self, form, *content):
        answers = json.loads(form.get("reply_parameters", "{}")).get("message_id")
        is_silent = form.get("disable_notification") == "true"
        self.sent.append(sent := Sent(self.new_id(), _chat_of(form), *content, answers=answers, is_silent=is_silent))
        return self._message(sent)

    def _read(self, form):
        raw = form.get("text", "")
        text, live, _ = read_html(raw) if form.get("parse_mode") == "HTML" else (raw, raw, 0)
        rows = json.loads(form.get("reply_markup", "{}")).get("inline_keyboard", [])
        buttons = {each["text"]: each["callback_data"] for row in rows for each in row}
        if not 0 < units(text.strip()) <= self.most_units:
            raise Refusal("message is too long" if text.strip() else "message text is empty")
        if any(len(each.encode()) > 64 for each in buttons.values()):
            raise Refusal("BUTTON_DATA_INVALID")
        self.pings += mentions(live)
        return text, raw, buttons

    async def _admit(self, form):
        if (stopped := await self._interference(_chat_of(form), form.get("text", ""))) is not None:
            return stopped
        chat, now = int(form["chat_id"]), time.monotonic()
        left, then = self._allowance.get(chat, (BURST, now))
        left = min(BURST, left + now - then)
        in_the_group = [when for when, each in self._times if each == chat < 0 and when > now - 60]
        if left < 1 or len(in_the_group) >= 20 or sum(when > now - 1 for when, _ in self._times) >= 30:
            self.too_fast.append(str(chat))
            return self.pause(math.ceil(in_the_group[0] + 60 - now) if len(in_the_group) >= 20 else 1)
        self._allowance[chat] = left - 1, now
        self._times.append((now, chat))
        return None


def _chat_of(form):
    return ":".join(filter(None, [form["chat_id"], form.get("message_thread_id")]))
