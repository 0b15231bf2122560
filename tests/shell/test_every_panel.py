"""Every panel, wide and narrow, empty and full. `--screenshots FOLDER` keeps a picture of each."""

import json
import sqlite3

from playwright.sync_api import expect

from tests.evaluation.models import write_run
from tests.shell.browsing import PHONE
from tests.support.habitats import configure
from tests.support.served import KEY, Server
from umwelten.testing import Call, Reply

REPORT = """Signups fell **18%** after Tuesday's release. The new form rejects any address with a `+` in it.

| Day | Visits | Signups |
|---|--:|--:|
| Monday | 4,120 | 206 |
| Wednesday | 4,310 | 169 |

```python
def is_address(text: str) -> bool:
    return bool(re.fullmatch(r"[\\w.+-]+@[\\w.-]+", text))  # now with +
```"""
CARD = """export default { inject: ["shell:region"], apply(ctx, view) {
  const card = Object.assign(document.createElement("section"), { className: "shell-card" });
  card.innerHTML = "<h2>Signups today</h2><p class=big>169</p><p class=muted>37 fewer than on Monday</p>";
  view.get("shell:region").append(card);
} };"""
CALLS = {
    "Why did signups drop this week?": Call("read_file", {"path": "signups.csv"}),
    "Publish the figures": Call("publish_artifact", {"path": "report.md", "name": "Signups, week 52"}),
    "Pin today's signups": Call("create_component", {"name": "signups", "moduleCode": CARD}),
    "Ship the fix": Call("bash", {"command": "git push origin fix-plus-addresses"}),
}
# What shows that a panel is empty, and that it is full.
PANELS = {
    "sessions": ("No sessions yet", "Publish the figures"),
    "history": ("No history yet", "Publish the figures"),
    "tasks": ("No Tasks yet", "Needs you"),
    "spend": ("Nothing was spent", "By day"),
    "capabilities": ("None yet. A skill", "Write the week's report."),
    "schedules": ("No schedules", "0 8 * * 1"),
    "evaluations": ("No evaluations", "figures, run 1"),
    "artifacts": ("No artifacts yet", "Signups, week 52"),
    "secrets": ("No secrets yet", "STRIPE_KEY"),
    "status": ("0 in all", "1 waiting for a person"),
}


def analyst(request):
    if request.results:
        return Reply(REPORT if "signups drop" in request.prompt else "Done.", usage=(5400, 210))
    call = next((call for prompt, call in CALLS.items() if request.prompt.endswith(prompt)), None)
    thought = "The figures will show on which day it began." if call and call.name == "read_file" else ""
    return Reply("" if call else "Good morning.", [call] if call else [], thought, usage=(4800, 60))


def fill(server, tab):
    machine = server.machine
    machine.write("signups.csv", "day,visits,signups\nMonday,4120,206\nWednesday,4310,169\n")
    machine.write("report.md", REPORT)
    machine.write("skills/weekly/SKILL.md", "---\ndescription: Write the week's report.\n---\nUse signups.csv.")
    machine.write("secrets.json", json.dumps({"STRIPE_KEY": "not-a-real-key"}))
    write_run(machine.work / "output/evaluations/figures/runs/001", {"model": [1, 0, 1]})
    machine.write("site/README.md", "The shop's site.")
    configure(
        machine.work,
        name="Analyst",
        approvals={"create_component": "allow"},
        agents=[{"id": "site", "name": "The shop's site", "projectPath": "site"}],
        schedules=[{"name": "weekly", "cron": "0 8 * * 1", "timezone": "Europe/Oslo", "prompt": "Write the report."}],
        requiredSecrets=[{"name": "TAVILY_API_KEY", "description": "For web search", "required": False}],
    )
    for prompt in ("Good morning", "Publish the figures", "Pin today's signups"):
        tab.go(f"chat/{prompt.split()[0]}")
        expect(tab.page.get_by_role("heading", name="Talk to")).to_be_visible()
        tab.ask(prompt)
    with sqlite3.connect(next((machine.work / ".umwelten" / "store").glob("*.db"))) as store:
        store.execute("update steps set started_at = started_at - rowid * 259200, ended_at = ended_at - rowid * 259200")
    store.close()
    tab.go("chat/signups")
    expect(tab.answers).to_have_count(0)
    tab.ask("Why did signups drop this week?")
    tab.say("Ship the fix")
    expect(tab.button("Approve")).to_be_visible()


def test_every_panel_fits_wide_and_narrow_empty_and_full(machine, new_tab, look):
    machine.model(analyst)
    configure(machine.work, name="Analyst")
    (machine.home / ".umwelten").mkdir()
    (machine.home / ".umwelten" / "models.json").write_text('{"vllm:model": {"prompt": 3, "completion": 15}}')
    server = Server(machine, env={"HABITAT_API_KEY": KEY})
    tabs = {"wide": new_tab(server.url), "narrow": new_tab(server.url, **PHONE, color_scheme="dark")}
    for is_full, state in enumerate(("empty", "full")):
        if is_full:
            fill(server, tabs["wide"])
        for size, tab in tabs.items():
            tab.go("chat/signups")
            expect(tab.part("chat")).to_contain_text("May bash run?" if is_full else "Talk to Analyst")
            look(tab, f"{size}-{state}-chat")
            for panel, signs in PANELS.items():
                part = tab.go(panel).part(panel)
                if is_full and panel in ("tasks", "artifacts"):
                    part.locator("summary", has_text="ignups").first.click()
                    expect(part.locator(".timeline, .prose")).to_be_visible()
                expect(part).to_contain_text(signs[is_full])
                look(tab, f"{size}-{state}-{panel}")
    phone = tabs["narrow"].go("cards")
    expect(phone.part("custom:signups")).to_be_visible()
    look(phone, "narrow-full-cards")
    phone.button("Menu").tap()
    expect(phone.page.get_by_role("link", name="Publish the figures")).to_be_visible()
    look(phone, "narrow-full-menu")
    stranger = new_tab(server.url, None).go()
    expect(stranger.button("Sign in")).to_be_visible()
    look(stranger, "wide-sign-in")
    assert "Traceback" not in server.process.err
