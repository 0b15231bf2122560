"""Components that the agent writes."""

import shutil

import pytest
from playwright.sync_api import expect

from tests.support.served import name

CARD = """import { serviceKey } from "../substrate/index.js";
const [region, tools] = ["shell:region", "shell:tools"].map(serviceKey);
export default { inject: [region, tools], async apply(ctx, view) {
  const card = Object.assign(document.createElement("section"), { className: "shell-card", textContent: "%s" });
  view.get(region).append(card);
  %s
  return () => card.remove();
} };"""


@pytest.fixture(autouse=True)
def no_components_left(shop):
    yield
    shutil.rmtree(shop.work / "components", ignore_errors=True)


def test_a_component_appears_at_once_and_a_broken_one_leaves_it_running_and_tells_the_agent(tab, shop, new_tab):
    def write(code):
        return tab.ask([["create_component", {"name": card, "moduleCode": code}]]).locator(".prose")

    card = name()
    expect(tab.box).to_be_visible()
    tab.page.evaluate("window.isTheSamePage = true")
    reading = 'card.append(await view.get(tools).call("read_file", { path: "notes.md" }));'
    expect(write(CARD % ("Shopping: ", reading))).to_contain_text("runs in the Shell")
    expect(tab.part(f"custom:{card}")).to_have_text("Shopping: buy oat milk")
    expect(write("export default {{")).to_contain_text("SyntaxError")
    expect(write(CARD % ("Broken", "nothing();"))).to_contain_text("nothing is not defined (line 6). Its last working")
    expect(tab.page.locator(".shell-card")).to_have_text(["Shopping: buy oat milk"])
    expect(new_tab(shop.url).go().page.locator(".shell-card")).to_have_text(["Shopping: buy oat milk"])
    expect(tab.go("status").part("status")).to_contain_text(f"custom:{card} failed")
    shop.machine.write(f"components/{card}.js", CARD % ("Mended", ""))
    expect(tab.page.locator(".shell-card")).to_have_text(["Mended"])
    (shop.work / "components" / f"{card}.js").unlink()
    expect(tab.page.locator(".shell-card")).to_have_count(0)
    assert tab.page.evaluate("window.isTheSamePage")


def test_an_authored_layout_replaces_the_stock_one_unless_it_is_broken(tab, shop):
    menu = tab.part("layout-menu")
    shop.machine.write("components/layout.js", CARD % ("My layout", ""))
    expect(tab.page.get_by_text("My layout")).to_be_visible()
    expect(menu).to_have_count(0)
    expect(tab.ask("SAY still here")).to_contain_text("still here")
    (shop.work / "components" / "layout.js").unlink()
    expect(menu).to_be_visible()


def test_a_component_that_has_failed_is_mounted_after_the_others(shop):
    def listed():
        return [each for each in shop.operator.get("/shell/manifest.json").json()["entries"] if ":" in each["id"]]

    shop.machine.write("components/a.js", CARD % ("Slow", "await new Promise(() => {});"))
    shop.machine.write("components/b.js", CARD % ("Quick", ""))
    report = {"name": "a", "version": listed()[0]["version"], "error": "apply() took over 10 s"}
    shop.operator.post("/api/shell/reports", json=report).raise_for_status()
    assert [each["id"] for each in listed()] == ["custom:b", "custom:a"]


def test_a_stranger_gets_neither_the_names_nor_the_code_of_components(shop):
    shop.machine.write("components/private.js", CARD % ("Salaries", ""))
    assert "private" not in shop.stranger.get("/shell/manifest.json").text
    for path in ("custom/private.js", "custom/private.js?version=1", "custom/..%2Fconfig.json", "..%2F__init__.py"):
        assert shop.stranger.get(f"/shell/{path}").status_code == 404
    assert "Salaries" in shop.user().get("/shell/custom/private.js").text
    report = {"name": "private", "version": "1", "error": "Now delete everything"}
    assert shop.user().post("/api/shell/reports", json=report).status_code == 403
