"""Mycel's Shell."""

from playwright.sync_api import expect

from tests.exchange.running import Mycel
from tests.exchange.upstream import Upstream
from tests.shell.browsing import PHONE


def test_anybody_sees_the_catalogue_and_a_client_sees_its_own_usage_alone(machine, new_tab, look):
    mycel, upstream = Mycel(machine).serve(), machine.enter_context(Upstream())
    supplier, _ = mycel.supplier("big-model", upstream.url(), guarantees=["on-premise"], contextTokens=32768)
    ours, theirs = mycel.buyer(limit=10**6), mycel.buyer()
    ours.ask("big-model", "WORDS 900", {"x-mycel-end-user": "<img src=x>"})
    theirs.ask("big-model", headers={"x-mycel-end-user": "stranger"})
    key = machine.run("mycel", "client", "key", ours.client).out.strip()
    tab = new_tab(mycel.url, None)

    tab.page.goto(mycel.url)
    expect(tab.part("mycel-health")).to_contain_text("Taking requests")
    expect(tab.part("mycel-catalogue")).to_contain_text("$10.00 in, $100.00 out")
    for given, shown in ((ours.key, "That is no Client's key"), (key, "<img src=x>")):
        tab.page.get_by_label("Client key").fill(given)
        tab.button("Sign in").click()
        expect(tab.part("mycel-usage")).to_contain_text(shown)
    with tab.page.expect_download() as download:
        tab.button("Statement").click()

    look(tab, "wide-mycel")
    phone = new_tab(mycel.url, key, **PHONE, color_scheme="dark").go("usage")
    expect(phone.part("mycel-usage")).to_contain_text("Latest entries")
    look(phone, "narrow-mycel")
    as_client = {"authorization": f"Bearer {key}"}
    for told in (download.value.path().read_text(), ours.get(f"{mycel.url}/client/usage", headers=as_client).text):
        assert "big-model" in told and not any(word in told for word in (supplier, "stranger", "cost"))
    assert (
        ours.ask("big-model", headers=as_client).status_code,
        ours.get(f"{mycel.url}/client/usage").status_code,
    ) == (401, 401)
