"""The History panel."""

from playwright.sync_api import expect

from tests.history.writing import KEY as SECRET
from tests.history.writing import claude
from tests.shell.browsing import PHONE
from tests.support.habitats import configure
from tests.support.scholar import scholar
from tests.support.served import KEY, Server
from umwelten import Knowledge


def test_an_operator_searches_reads_digests_asks_promotes_and_decides(machine, new_tab, look):
    (project := machine.home / "shop").mkdir()
    machine.model(scholar)
    configure(machine.work, historyProjects=[str(project)])
    asked = f"🙂 Fix the <img src=x> login with {SECRET}"
    claude(machine.home, "auth", asked, "FACT: Always pin the issuer of a login.", cwd=project)
    claude(machine.home, "cart", "Add a cart after the login", "Added.", cwd=project, days=3)
    claude(machine.home, "diary", "My own login", cwd=machine.home / "diary")
    for lesson in ("Never deploy on Fridays.", "Prices are stored in cents."):
        Knowledge(project).propose(lesson)
    server = Server(machine, env={"HABITAT_API_KEY": KEY})
    tab = new_tab(server.url).go("history")
    panel = tab.part("history")

    panel.get_by_role("searchbox").fill("login")
    expect(panel).to_contain_text("The best 2 together")
    row = panel.locator(".list > details", has_text="Fix the <img src=x> login with [secret]")
    expect(row.locator("mark")).to_have_text(["login", "login"])
    row.locator("summary").first.click()
    expect(row).to_contain_text("Assistant #1")
    look(tab, "wide-history-transcript")
    tab.button("Digest").click()
    tab.button("Digest it").click()
    expect(row).to_contain_text("All of it")
    tab.button("Ask").click()
    row.get_by_role("textbox", name="Question").fill("What to pin")
    row.get_by_role("textbox", name="Question").press("Enter")
    expect(row).to_contain_text("claude-code:auth #1: FACT: Always pin")
    tab.button("Promote").click()
    expect(row.locator(".diff")).to_contain_text("+- FACT: Always pin the issuer of a login.")
    look(tab, "wide-history-promote")
    assert not (project / "AGENTS.md").exists()
    tab.button("Write AGENTS.md").click()
    expect(row).to_contain_text("Wrote AGENTS.md")
    panel.get_by_text("The best 2 together").click()
    tab.button("Save").click()
    expect(panel.get_by_role("heading", name="Explorations")).to_be_visible()

    phone = new_tab(server.url, **PHONE, color_scheme="dark").go("history")
    for title, button in (("Never deploy", "Discard"), ("Prices are", "Write FACTS.md")):
        phone.page.locator("summary", has_text=title).click()
        expect(phone.page.locator(".diff")).to_contain_text(title)
        look(phone, "narrow-history-proposal")
        phone.button(button).click()
        expect(phone.part("history")).not_to_contain_text(title)

    assert ("pin the issuer" in (rules := (project / "AGENTS.md").read_text()), "Fridays" in rules) == (True, False)
    assert "cents" in (project / "FACTS.md").read_text()
    lesson = {"project": "shop", "text": "Unseen.", "target": "project-fact", "accept": "another diff"}
    assert server.operator.post("/api/history/promote", json=lesson).status_code == 409
    assert server.user().post("/api/history/promote", json=lesson).status_code == 403
    assert "Traceback" not in server.process.err
