"""The sessions of a fleet's habitats, read through Gaia."""

import json

import pytest


@pytest.mark.full
def test_an_awake_habitats_sessions_are_found_and_a_search_wakes_no_other(gaia, host):
    ada, _ = gaia.create("desk"), gaia.create("idle")
    ada.ask("SAY a capybara", contextId="a/b")
    env = {"GAIA_HOST": gaia.url.removeprefix("http://"), "GAIA_TOKEN": gaia.operator.token}

    searched = host.run("search", "capybara", "--json", env=env)

    [hit] = json.loads(searched.out)
    assert hit["id"].startswith("habitat:desk/a/b")
    assert "These habitats sleep, and may have newer sessions: idle." in searched.err
    assert gaia.starts("idle") == 0
    ada.ask("SAY a tapir", contextId="a/b")
    beats = host.run("sessions", "habitat", "beats", "a/b", "--habitat", "desk", "--json", env=env)
    assert [each["assistant"] for each in json.loads(beats.out)] == ["a capybara", "a tapir"]
    gaia.process.crash()
    searched = host.run("search", "tapir", env=env)
    assert ("habitat:desk/a/b" in searched.out, "may be out of date" in searched.err) == (True, True)
