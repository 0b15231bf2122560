"""A stand-in for Discord's REST API and gateway, which keeps to the limits in its documentation."""

import contextlib
import itertools
import json
import re
import time

from aiohttp import web

from tests.bots.service import File, Sent, Service, units
from tests.support.waiting import until

BOT, GUILD, OWNER = 900, 901, 902
TEXT, PRIVATE, THREAD = 0, 1, 11
MANAGE_CHANNELS, ADMINISTRATOR = 1 << 4, 1 << 3
MESSAGE_CONTENT = 1 << 15
MOST_A_SECOND = 50
THEN = "2026-01-01T00:00:00+00:00"


def reply(body, status=200, **headers):
    return web.Response(body=json.dumps(body), status=status, headers={"content-type": "application/json", **headers})


def refusal(status, code, message):
    return reply({"code": code, "message": message}, status)


def user(person, name="Ada"):
    return {"id": str(person), "username": name, "discriminator": "0", "avatar": None, "bot": person == BOT}


class Discord(Service):
    name, first_id, token, most_units = "discord", 10**17, "OTAw.stand-in.token_for-tests", 2000
    most_bytes_in, most_bytes_out = 25 * 2**20, 10 * 2**20
    mention = f"<@{BOT}>"

    def __init__(self):
        super().__init__()
        self.channels, self.commands, self.pins, self.without_threads = {}, {}, [], set()
        self.allows_content = True
        self._history, self._files, self._nonces, self._buckets, self._interactions = [], {}, {}, {}, {}
        self._socket, self._sequence, self._missed, self._latest = None, itertools.count(1), None, []

    @property
    def url(self):
        return f"{self.origin}/api/v10"

    def routes(self):
        return [
            web.get("/gateway", self._gateway),
            web.get("/attachments/{id}", self._download),
            web.route("*", "/api/v10/{path:.*}", self._rest),
        ]

    def private_chat(self, person):
        chat = person + 10**16
        self.channels.setdefault(chat, {"id": str(chat), "type": PRIVATE, "recipients": [user(person)]})
        return chat

    def new_group(self):
        return self._call(self._new_channel("general"))

    def say(self, person, text, chat=None, *, files=(), answering=None, name="Ada"):
        chat = chat or self.private_chat(person)
        message = self._message(self.new_id(), chat, user(person, name), text)
        message["attachments"] = [self._attachment(each) for each in files]
        message["mentions"] = [user(int(each), f"user{each}") for each in re.findall(r"<@(\d+)>", text)]
        if answering:
            message["message_reference"] = {"message_id": str(answering.id), "channel_id": str(chat)}
            message |= {"type": 19, "referenced_message": self._message(answering.id, chat, user(BOT), answering.text)}
        self._history.append(message)
        return self.deliver(message)

    def deliver(self, message):
        self._call(self._dispatch("MESSAGE_CREATE", message))
        return message

    def id_of(self, message):
        return int(message["id"])

    def press(self, person, sent, data):
        """Gives a function for what only the presser is told, since Discord needs no word on a press that worked."""
        shown = {"message": self._message(sent.id, sent.chat, user(BOT), sent.text)}
        return self._interact(person, int(sent.chat), 3, {"custom_id": data, "component_type": 2}, 0, shown)

    def command(self, person, chat, name, permissions=0, **options):
        given = [{"name": key, "type": 3, "value": value} for key, value in options.items()]
        assert name in [each["name"] for listed in self.commands.values() for each in listed]
        told = self._interact(person, chat, 2, {"id": "1", "name": name, "type": 1, "options": given}, permissions)
        return until(told, f"the reply to /{name}")

    def suggestions(self, person, chat, name, typed):
        given = [{"name": "agent_id", "type": 3, "value": typed, "focused": True}]
        self._interact(person, chat, 4, {"id": "1", "name": name, "type": 1, "options": given}, 0)
        return [each["value"] for each in [*self._interactions.values()][-1]["first"]["data"]["choices"]]

    def forget_the_session(self):
        """Until the bot has identified anew, it is sent nothing."""
        socket, self._socket = self._socket, None
        return lambda: self._call(socket.send_json({"op": 9, "d": False}))

    def hang_up(self):
        """Events are kept until the bot resumes its session."""
        socket, self._socket, self._missed = self._socket, None, []
        return lambda: self._call(socket.close(code=4000))

    def pause(self, seconds, *, is_global=False):
        body = {"message": "You are being rate limited.", "retry_after": seconds, "global": is_global}
        return reply(body, 429, Via="1.1 google")

    def outage(self):
        return web.Response(status=503, text="upstream connect error")

    def blocked(self):
        return refusal(403, 50007, "Cannot send messages to this user")

    def _interact(self, person, chat, kind, data, permissions, more=None):
        state = self._interactions[token := str(self.new_id())] = {"told": []}
        member = {"user": user(person), "roles": [], "flags": 0, "permissions": str(permissions)}
        who = {"member": member, "guild_id": str(GUILD)} if self._guild_of(chat) else {"user": user(person)}
        basics = {"id": token, "token": token, "application_id": str(BOT), "version": 1, "type": kind, "data": data}
        where = {"channel": self.channels[chat], "channel_id": str(chat), "attachment_size_limit": self.most_bytes_out}
        self._call(self._dispatch("INTERACTION_CREATE", basics | who | where | (more or {})))
        until(lambda: "first" in state, "the interaction to be acknowledged")
        return lambda: "\n".join(state["told"])

    def _guild_of(self, chat):
        return {} if self.channels[int(chat)]["type"] == PRIVATE else {"guild_id": str(GUILD)}

    def _message(self, message_id, chat, author, content):
        empty = {key: [] for key in ("attachments", "embeds", "mentions", "mention_roles")}
        flags = {"type": 0, "tts": False, "pinned": False, "mention_everyone": False, "edited_timestamp": None}
        facts = {"id": str(message_id), "channel_id": str(chat), "author": author, "content": content}
        return empty | flags | facts | {"timestamp": THEN} | self._guild_of(chat)

    def _attachment(self, file):
        self._files[key := str(self.new_id())] = file
        facts = {"id": key, "filename": file.name, "size": file.size or len(file.data or b"")}
        url = f"{self.origin}/attachments/{key}"
        return facts | {"url": url, "proxy_url": url, "content_type": file.media_type}

    async def _download(self, request):
        data = self._files[request.match_info["id"]].data
        return web.Response(status=500) if data is None else web.Response(body=data)

    async def _new_channel(self, name):
        chat = self.new_id()
        self.channels[chat] = {"id": str(chat), "type": TEXT, "name": name, "position": 0, "guild_id": str(GUILD)}
        await self._dispatch("CHANNEL_CREATE", self.channels[chat])
        return chat

    async def _dispatch(self, event, data):
        if self._missed is not None:
            self._missed.append((event, data))
        elif self._socket is not None and not self._socket.closed:
            with contextlib.suppress(ConnectionResetError):  # the bot has been killed
                await self._socket.send_json({"op": 0, "t": event, "s": next(self._sequence), "d": data})

    async def _gateway(self, request):
        await (socket := web.WebSocketResponse()).prepare(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": 41250}})
        async for frame in socket:
            match frame.json():
                case {"op": 1}:
                    await socket.send_json({"op": 11})
                case {"op": 2, "d": {"intents": intents}} if intents & MESSAGE_CONTENT and not self.allows_content:
                    await socket.close(code=4014)
                case {"op": 6}:
                    self._socket, missed, self._missed = socket, self._missed or [], None
                    for event in (*missed, ("RESUMED", {})):
                        await self._dispatch(*event)
                case {"op": 2}:
                    self._socket = socket
                    session = {
                        "session_id": "s",
                        "resume_gateway_url": self._gateway_url(),
                        "user": user(BOT, "Helper"),
                    }
                    await self._dispatch("READY", session | {"guilds": [{"id": str(GUILD), "unavailable": True}]})
                    listed = {
                        key: [each for each in self.channels.values() if each["type"] == kind]
                        for key, kind in (("channels", TEXT), ("threads", THREAD))
                    }
                    await self._dispatch("GUILD_CREATE", {"id": str(GUILD), "name": "Home", **listed})
        return socket

    def _gateway_url(self):
        return f"{self.origin.replace('http', 'ws')}/gateway"

    async def _rest(self, request):
        method, path = request.method, request.match_info["path"].split("/")
        if path[0] not in ("interactions", "webhooks") and request.headers.get("authorization") != f"Bot {self.token}":
            return refusal(401, 0, "401: Unauthorized")
        if path[0] not in ("interactions", "webhooks"):
            self._latest = [*(each for each in self._latest if each > time.monotonic() - 1), time.monotonic()]
            if len(self._latest) > MOST_A_SECOND:
                return self.pause(1, is_global=True)
        body, file = await _body_of(request)
        match method, *path:
            case "GET", "users", "@me":
                return reply(user(BOT, "Helper"))
            case "GET", "oauth2", "applications", "@me":
                blank = dict.fromkeys(["name", "description", "icon", "bot_public", "bot_require_code_grant"], "")
                return reply(blank | {"id": str(BOT), "owner": user(OWNER), "verify_key": ""})
            case "GET", "gateway", "bot":
                return reply({"url": self._gateway_url(), "shards": 1, "session_start_limit": {}})
            case "PUT", "applications", _, *scope, "commands":
                if not all(re.fullmatch(r"[\w-]{1,32}", it["name"]) and len(it["description"]) <= 100 for it in body):
                    return refusal(400, 50035, "Invalid Form Body")
                self.commands["/".join(scope)] = body
                return reply([each | {"id": "1", "application_id": str(BOT)} for each in body])
            case "POST", "interactions", _, token, "callback" if "first" in self._interactions[token]:
                return refusal(400, 40060, "Interaction has already been acknowledged.")
            case "POST", "webhooks", _, token if "first" not in self._interactions[token]:
                return refusal(404, 10015, "Unknown Webhook")
            case "POST", "webhooks", _, _ if units(body["content"]) > self.most_units:
                return refusal(400, 50035, "Invalid Form Body")
            case "POST", "interactions", _, token, "callback":
                self._interactions[token]["first"] = body
                return reply({"interaction": {"id": token}})
            case "POST", "webhooks", _, token:
                assert body["flags"] & 64, "a reply to an interaction is for its user alone"
                self._interactions[token]["told"].append(as_shown(body["content"]))
                self.pings += _pings(body["content"], body)
                return reply(self._message(self.new_id(), next(iter(self.channels)), user(BOT), body["content"]))
            case "POST", "guilds", _, "channels":
                return reply(self.channels[await self._new_channel(body["name"])])
            case _, "channels", chat, *_ if int(chat) not in self.channels:
                return refusal(404, 10003, "Unknown Channel")
            case _, "channels", chat, *rest:
                return await self._in_a_channel(request, int(chat), rest, body, file)
        return refusal(404, 0, "404: Not Found")

    async def _in_a_channel(self, request, chat, path, body, file):
        match request.method, *path:
            case ["GET"]:
                return reply(self.channels[chat])
            case "GET", "messages":
                said = [each for each in reversed(self._history) if each["channel_id"] == str(chat)]
                return reply(said[: int(request.query["limit"])])
            case "POST", "messages":
                return await self._write(chat, None, body, file)
            case "POST", "typing":
                self.typing.append(str(chat))
            case "POST", "messages", message, "threads":
                return await self._open_thread(chat, int(message), body["name"])
            case method, "messages", message, "reactions", emoji, "@me":
                self.reactions[int(message)] = [emoji] if method == "PUT" else []
            case _, "messages", *_, message if not self._find(message):
                return refusal(404, 10008, "Unknown Message")
            case "PUT", "messages", "pins", message:
                self.pins.append(int(message))
            case "PATCH", "messages", message:
                return await self._write(chat, self._find(message), body, file)
            case "DELETE", "messages", message:
                self._find(message).is_deleted = True
            case _:
                return refusal(404, 0, "404: Not Found")
        return web.Response(status=204)

    async def _open_thread(self, chat, message, name):
        if chat in self.without_threads:
            return refusal(403, 50013, "Missing Permissions")
        if message in self.channels:
            return refusal(400, 160004, "A thread has already been created for this message")
        if not 1 <= len(name) <= 100:
            return refusal(400, 50035, "Invalid Form Body")
        ids = {"id": str(message), "guild_id": str(GUILD), "parent_id": str(chat), "owner_id": str(BOT)}
        state = {"archived": False, "auto_archive_duration": 1440, "archive_timestamp": THEN}
        facts = {"type": THREAD, "name": name, "message_count": 0, "member_count": 1, "thread_metadata": state}
        self.channels[message] = ids | facts
        await self._dispatch("THREAD_CREATE", self.channels[message])
        return reply(self.channels[message])

    async def _write(self, chat, sent, body, file):
        """Five in five seconds, as the headers of each reply say."""
        raw = body.get("content") or ""
        if (stopped := await self._interference(chat, raw)) is not None:
            return stopped
        now, bucket = time.monotonic(), "edit" if sent else "post"
        used, ends = self._buckets.get((chat, bucket), (0, 0))
        used, ends = self._buckets[chat, bucket] = (used + 1, ends) if now < ends else (1, now + 5)
        if used > 5:
            self.too_fast.append(str(chat))
            return self.pause(ends - now)
        if units(raw) > self.most_units or not (raw.strip() or file) or len(body.get("nonce", "")) > 25:
            return refusal(400, 50035, "Invalid Form Body")
        if file and len(file.data) > self.most_bytes_out:
            return refusal(413, 40005, "Request entity too large")
        rows = body.get("components") or []
        buttons = {each["label"]: each["custom_id"] for row in rows for each in row["components"]}
        if any(len(label) > 80 or len(data) > 100 for label, data in buttons.items()):
            return refusal(400, 50035, "Invalid Form Body")
        self.pings += _pings(raw, body)
        text = as_shown(raw)
        if sent:
            sent.text, sent.raw, sent.buttons = text, raw, buttons
        elif not (sent := body.get("enforce_nonce") and self._nonces.get(body["nonce"])):
            answers = int(body.get("message_reference", {}).get("message_id", 0)) or None
            sent = Sent(self.new_id(), str(chat), text, raw, buttons, file, answers, bool(body.get("flags", 0) & 4096))
            self.sent.append(sent)
            self._nonces[body.get("nonce")] = sent
            self._history.append(self._message(sent.id, chat, user(BOT), raw))
            await self._dispatch("MESSAGE_CREATE", self._history[-1])
        limits = {"Bucket": bucket, "Limit": 5, "Remaining": 5 - used, "Reset-After": ends - now + 0.01}
        headers = {f"X-RateLimit-{name}": str(value) for name, value in limits.items()}
        return reply(self._message(sent.id, chat, user(BOT), raw), **headers)


def as_shown(raw):
    return raw if "```" in raw else re.sub(r"\\(\W|_)", r"\1", raw)


def _pings(content, body):
    allowed = body.get("allowed_mentions", {"parse": ["everyone", "users", "roles"], "replied_user": True})
    patterns = {"everyone": "@everyone|@here", "users": r"<@!?\d+>", "roles": r"<@&\d+>"}
    found = [each for kind in allowed.get("parse", []) for each in re.findall(patterns[kind], content)]
    return found + (["the author"] if allowed.get("replied_user") and "message_reference" in body else [])


async def _body_of(request):
    if request.content_type != "multipart/form-data":
        return await request.json() if request.can_read_body else {}, None
    form = await request.post()
    with form["files[0]"].file as file:
        return json.loads(form["payload_json"]), File(form["files[0]"].filename, file.read())
