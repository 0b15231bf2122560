"""People at each door. Like any careful client, they send the same message again when a connection fails."""

import contextlib
import itertools
import time

import httpx2

from tests.support.served import KEY, Client, answer_of, data_of, message


class Again(Exception):
    pass


class OverHttp:
    def __init__(self, machine, urls):
        self._servers = itertools.cycle([machine.enter_context(Client(url, KEY)) for url in urls])

    def ask(self, job, context, deadline):
        """What the caller is told in the end, or None."""
        while time.monotonic() < deadline:
            # A server that is cut off from its store or from Temporal refuses in several shapes.
            with contextlib.suppress(Again, httpx2.HTTPError, KeyError, IndexError, ValueError):
                return self.send(next(self._servers), job, context)
            time.sleep(0.3)
        return None


class A2A(OverHttp):
    def send(self, server, job, context):
        task = server.reply("message/send", message=message(job.prompt, messageId=job.name, contextId=context))[
            "result"
        ]
        if task["status"]["state"] == "input-required":
            yes = message("yes", messageId=f"{job.name}-yes", taskId=task["id"], contextId=context)
            task = server.reply("message/send", message=yes)["result"]
        if task["status"]["state"] not in ("completed", "failed", "canceled"):
            raise Again
        return answer_of(task)


class MCP(OverHttp):
    def send(self, server, job, context):
        arguments = {"message": job.prompt, "contextId": context, "messageId": job.name}
        result = server.mcp("tools/call", name="ask", arguments=arguments)
        task_id, state = result["_meta"]["umwelten/taskId"], result["_meta"]["umwelten/state"]
        if state == "input-required":
            server.post(f"/api/tasks/{task_id}/approve")
        if state not in ("completed", "failed", "canceled"):
            raise Again
        return result["content"][0]["text"]


class Chat(OverHttp):
    def send(self, server, job, context):
        said = {"id": job.name, "role": "user", "parts": [{"type": "text", "text": job.prompt}]}
        reply = server.post("/api/chat", json={"id": context, "messages": [said]}).raise_for_status()
        frames, text = list(data_of(reply.text.splitlines())), ""
        for frame in frames:
            text = "" if frame["type"] in ("data-retry", "tool-input-available") else text + frame.get("delta", "")
        if any(frame["type"] == "tool-approval-request" for frame in frames):
            server.post(f"/api/tasks/{reply.headers['x-task-id']}/approve")
        if not text or frames[-1]["type"] != "finish" or any(frame["type"] == "error" for frame in frames):
            raise Again
        return text


class OnTelegram:
    """A person says a thing once. The platform keeps it for a bot that is away."""

    def __init__(self, machine, telegram):
        self._telegram, self._person = telegram, telegram.new_id()
        machine.run("habitat", "pairing", "approve", f"telegram:{self._person}", "--operator")

    def ask(self, job, context, deadline):
        telegram, seen, pressed = self._telegram, len(self._telegram.shown_in(self._person)), 0
        telegram.say(self._person, job.prompt)
        while time.monotonic() < deadline:
            for sent in telegram.shown_in(self._person)[seen:]:
                if job.answer in sent.text:
                    return job.answer  # a footer may follow it
                if (yes := sent.buttons.get("Approve")) and time.monotonic() > pressed + 5:
                    pressed = time.monotonic()
                    telegram.press(self._person, sent, yes, wait=False)
            time.sleep(0.1)
        return None
