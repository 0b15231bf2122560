"""The Habitats panel of Gaia's Shell, in Chromium."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.gaia.running import SLOW_SECONDS
from tests.shell.browsing import Tab, chromium

CARD = """
export default {
  inject: ["shell:region"],
  apply(ctx, view) { view.get("shell:region").append("12 jars in stock"); },
};
"""


@pytest.mark.full
def test_the_panel_starts_a_habitat_and_frames_its_components(gaia, request):
    ada = gaia.create("pantry", name="<b>Pantry</b>", config={"approvals": {"create_component": "allow"}})
    gaia.create("pictureless", image="no-such-image")
    gaia.api("POST", "habitats/pictureless/start", expect=[503])

    def browse():
        with chromium() as browser:
            tab = Tab(browser, gaia.url, None)
            tab.page.goto(f"{gaia.url}/shell/#token={gaia.operator.token}")
            tab.page.get_by_role("link", name="Habitats").click()
            pantry, broken = (tab.page.locator(f'[data-habitat="{each}"]') for each in ("pantry", "pictureless"))
            expect(broken.get_by_role("alert")).to_contain_text("Docker has no image no-such-image")
            assert "token" not in tab.page.url

            tab.button("Start <b>Pantry</b>").click()
            expect(pantry.locator(".badge")).to_have_text("awake", timeout=SLOW_SECONDS * 1000)
            ada.use("create_component", name="stock", moduleCode=CARD)
            status, stock = (
                pantry.get_by_role("region", name=each).frame_locator("iframe").frame_locator("iframe[sandbox]")
                for each in ("Status", "stock")
            )
            expect(status.locator(".facts")).to_contain_text("<b>Pantry</b> Ready")
            expect(stock.locator("body")).to_contain_text("12 jars in stock")
            tab.button("Log <b>Pantry</b>").click()
            expect(pantry.locator("pre")).to_contain_text("Serving")
            if folder := request.config.getoption("--screenshots"):
                tab.page.screenshot(path=f"{folder}/habitats.png")

            tab.excuse("net::ERR_|status of (409|502|503)")  # its frames ask once more as it goes
            tab.button("Stop <b>Pantry</b>").click()
            expect(pantry.locator(".badge")).to_have_text("stopped")
            expect(pantry.locator("iframe")).to_have_count(0)
            tab.close()

    with ThreadPoolExecutor(1) as pool:  # Playwright keeps an event loop in its thread
        pool.submit(browse).result()
