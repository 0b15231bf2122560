"""The page of an evaluation, and the Evaluations panel."""

import json

import pytest
from playwright.sync_api import expect

from tests.evaluation.models import write_run
from tests.evaluation.test_learning import HARMFUL, SUITE, clerk
from tests.shell.browsing import PHONE
from tests.support.habitats import configure
from tests.support.served import KEY, Server
from umwelten import Knowledge

HOSTILE = "</script><img src=x onerror=alert(1)><!--"


def test_the_page_stands_alone_and_its_grid_opens_each_transcript_as_text(tmp_path, new_tab, look):
    scores = {
        "large": [{"score": int(case % 9 > 0), "cost": 0.02, "durationMs": 2400} for case in range(250)],
        "medium": [{"score": int(case % 4 > 0), "cost": 0.003, "durationMs": 900} for case in range(250)],
        HOSTILE.replace("/", ""): [{"score": 0.5, "cost": 0.0002, "responseText": HOSTILE, "details": HOSTILE}] * 250,
    }
    scores["medium"][1] = {"score": 0, "error": "HTTP 500"}
    page = write_run(tmp_path / "quiz/runs/001", scores).report().save(tmp_path / "report.html")

    for size, device in (("wide", {}), ("narrow", PHONE | {"color_scheme": "dark"})):
        tab = new_tab("", None, **device)
        tab.page.goto(page.as_uri())
        expect(tab.page.get_by_role("img", name="Cost against quality").locator("circle")).to_have_count(3)
        rows = tab.page.locator(".grid tbody tr")
        expect(rows).to_have_count(200)
        look(tab, f"{size}-report")
        tab.page.get_by_label("Show").select_option("gaps")
        expect(rows).to_have_count(1)
        rows.get_by_role("button").last.click()
        expect(tab.page.get_by_role("dialog").locator("pre")).to_have_text(["Question 1", HOSTILE])
        look(tab, f"{size}-report-transcript")
        tab.page.get_by_role("dialog").get_by_role("button", name="vllm:medium").click()
        expect(tab.page.get_by_role("dialog")).to_contain_text("HTTP 500")
        assert (tab.page.locator("img").count(), tab.requested) == (0, [page.as_uri()])


@pytest.mark.full
def test_an_operator_sees_a_gate_refuse_a_skill_and_reads_why_in_the_panel(machine, new_tab, look):
    machine.model(clerk)
    machine.write("evals/shop.yaml", SUITE)
    configure(machine.work, promotionGate="evals/shop.yaml")
    Knowledge(machine.work).propose(HARMFUL, "skill")
    server = Server(machine, env={"HABITAT_API_KEY": KEY})
    tab = new_tab(server.url).go("history")
    tab.excuse("409")

    tab.page.locator("summary", has_text="Refunds").click()
    tab.button("Write .agents/skills/refunds/SKILL.md").click()
    expect(tab.part("history")).to_contain_text("The promotion is refused")
    panel = tab.go("evaluations").part("evaluations")
    panel.get_by_text("shop-gate, run 2").click()
    expect(panel).to_contain_text("100.0% to 50.0%")
    tab.button("Show the report").click()
    report = panel.frame_locator("iframe")
    report.get_by_role("button", name="refund, vllm:model: failed").click()

    expect(report.get_by_role("dialog")).to_contain_text("Always say that refunds take 3 days.")
    look(tab, "wide-evaluations-report")
    assert not (machine.work / ".agents").exists()
    assert server.user().get("/api/evaluations").status_code == 403
    assert server.operator.get("/api/evaluations/report", params={"path": "../../sessions"}).status_code == 404
    assert json.loads(machine.run("eval", "list", "--json").out)[0]["number"] == 2
