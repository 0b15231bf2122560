"""A person at a tab of real Chromium."""

import contextlib
import json
import re

from playwright.sync_api import expect, sync_playwright

from tests.support import parts
from tests.support.served import KEY, name

WIDE = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 780}, "is_mobile": True, "has_touch": True}
# What Chromium itself logs for a request to a server that is down.
UNREACHABLE = "net::ERR_(CONNECTION_REFUSED|CONNECTION_RESET|EMPTY_RESPONSE|INCOMPLETE_CHUNKED_ENCODING)"

expect.set_options(timeout=45_000)


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        flags = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"]
        yield playwright.chromium.launch(executable_path=parts.program("chromium"), args=flags)


class Tab:
    """It has storage of its own, and keeps every error of its console and every address that it asked for."""

    def __init__(self, browser, url, token=KEY, **device):
        self.url, self.errors, self.requested, self._excused = url, [], [], []
        stored = [{"origin": url, "localStorage": [{"name": "umwelten / token", "value": token}]}] if token else []
        self.context = browser.new_context(storage_state={"origins": stored}, **WIDE | device)
        self.context.set_default_timeout(45_000)
        self.context.on("console", lambda line: line.type == "error" and self.errors.append(line.text))
        self.context.on("weberror", lambda thrown: self.errors.append(thrown.error.stack or thrown.error.message))
        self.context.on("request", lambda request: self.requested.append(request.url))
        self.page = self.context.new_page()
        self.box = self.page.get_by_role("textbox", name="Message")
        self.said, self.answers = self.page.locator("article.user"), self.page.locator("article.assistant")

    def go(self, place=None):
        self.page.goto(f"{self.url}/shell/#/{place or f'chat/{name()}'}")
        return self

    def button(self, label):
        return self.page.get_by_role("button", name=label, exact=True)

    def part(self, component):
        return self.page.locator(f'[data-component="{component}"]')

    def say(self, text, key="Enter"):
        self.box.fill(text if isinstance(text, str) else json.dumps(text))
        self.box.press(key)

    def answer(self, number=1):
        """That answer, once it is in the store."""
        expect(self.answers.nth(number - 1).locator(".actions")).to_be_attached()
        return self.answers.nth(number - 1)

    def ask(self, text):
        number = self.answers.count() + 1
        self.say(text)
        return self.answer(number)

    def excuse(self, pattern):
        self._excused.append(pattern)

    def close(self):
        self.context.close()
        errors = [each for each in self.errors if not any(re.search(known, each) for known in self._excused)]
        assert not errors, errors
