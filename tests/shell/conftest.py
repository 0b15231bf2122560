"""One browser and one server for the Shell's tests. Each test has tabs and conversations of its own."""

import contextlib
from pathlib import Path

import pytest

from tests.server.conftest import TOOLS
from tests.shell.browsing import Tab, chromium
from tests.support.habitats import configure
from tests.support.machine import Machine
from tests.support.served import KEY, Server, talkative
from tests.support.stand_in import Response, stand_in

CONFIG = {"name": "shop", "approvals": {"deploy": "ask", "create_component": "allow"}}
PAGE = """
    def handler(html: str) -> dict:
        return {"_uiResources": [{"uri": "ui://page", "text": html}]}
"""
WAIT_FOR = """
    import os
    from umwelten import ToolContext

    def handler(context: ToolContext, path: str) -> str:
        context.progress("waiting")
        while not (os.path.exists(path) or context.canceled.wait(0.05)):
            pass
        return "there"
"""
TOO_WIDE = """() => [document.documentElement, ...document.querySelectorAll(".panel, .log, .item, .shell-card")]
    .filter((each) => each.scrollWidth > each.clientWidth + 1).map((each) => each.className || each.tagName)"""


@pytest.fixture(scope="package")
def browser(scratch_home):
    """Playwright keeps an event loop running in this thread, so it must be gone before another package's tests."""
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def shop(tmp_path_factory, temporal_program):
    with Machine(tmp_path_factory.mktemp("shop")) as machine:
        model = machine.model(talkative)
        machine.tool("deploy", TOOLS["deploy"])
        machine.tool("page", PAGE)
        machine.tool("wait_for", WAIT_FOR)
        machine.write("notes.md", "buy oat milk")
        configure(machine.work, **CONFIG)
        site, _ = machine.enter_context(stand_in(lambda _: Response(b"<body>", headers={"content-type": "text/html"})))
        machine.env |= {"HABITAT_API_KEY": KEY, "HABITAT_ALLOWED_ORIGINS": site}
        server = Server(machine)
        server.model, server.other_site = model, site
        server.user()
        yield server
        assert "Traceback" not in server.process.err, server.process.err


@pytest.fixture
def new_tab(browser):
    """A test fails if one of its tabs has logged an error."""
    with contextlib.ExitStack() as tabs:
        yield lambda *place, **device: tabs.enter_context(contextlib.closing(Tab(browser, *place, **device)))


@pytest.fixture
def tab(shop, new_tab):
    return new_tab(shop.url).go()


@pytest.fixture
def look(request):
    folder = request.config.getoption("--screenshots")

    def at(tab, name):
        assert tab.page.evaluate(TOO_WIDE) == [], name
        if folder:
            path = Path(request.config.invocation_params.dir, folder, f"{name}.png")
            tab.page.screenshot(path=path, animations="disabled")

    return at
