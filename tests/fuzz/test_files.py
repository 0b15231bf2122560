"""The files that people write: Markdown headers, JSON, .env, logs, and a Habitat's own."""

import json
from unittest import mock

from hypothesis import example, given
from hypothesis import strategies as st

from tests.fuzz.spoiling import (
    LONG_NUMBER,
    WAYS_TO_SAVE,
    mixtures,
    or_a_clear_error,
    saved,
    spoilt_json,
    spoilt_text,
)
from umwelten.core.skills.skill import read_skill
from umwelten.habitat import routing
from umwelten.habitat.config import editing_config, read_config
from umwelten.habitat.persona import load_stimulus
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra import tail
from umwelten.infra.env_file import read_env_file
from umwelten.infra.files import decode_text
from umwelten.knowledge.documents import Page, new_bullets

SKILL = """\
---
name: tea
description: Makes tea
allowed-tools: read_file Bash(git:*)
user-invocable: yes
metadata:
  cups: 2
---
Boil water.
"""
PERSONA = "---\nrole: cook\nmaxToolSteps: 5\nrunnerType: base\ninstructions:\n  - Be brief\n---\nYou cook.\n"
CONFIG = {
    "name": "Kitchen",
    "budget": {"dollars": 1.5, "tokens": 100, "steps": 3},
    "agents": [{"id": "cook", "logPatterns": ["*.log"], "identity": {"scopes": [{"env": "KEY"}]}}],
    "approvals": {"bash": "ask"},
    "bots": {"operators": ["telegram:42"]},
    "components": {"clock": {"zone": "UTC"}},
    "schedules": [{"tool": "eval_run", "args": {"suite": "a.yaml"}}],
}
ROUTING = {
    "channels": {"discord:1": "main", "discord:2": {"agentId": "main", "runtime": "pi", "requireMention": True}},
    "platformDefaults": {"discord": "main"},
    "defaultAgentId": "main",
}
LINES = mixtures("\n", "\n", " ", "a", "é", "😀", "\u0a00", "\u0100", "\u0d0a", "\u2028", most=30)


def habitat_in(folder, name):
    (root := folder / name).mkdir(exist_ok=True)
    return WorkDirectory(root, root / "sessions", root / "config.json", "FUZZ")


@given(LINES, WAYS_TO_SAVE, st.sampled_from([2, 4, 10, 64]), st.integers(1, 6))
def test_a_text_and_its_tail_read_the_same_however_it_was_saved(folder, text, way, block, count):
    (file := folder / "a.log").write_bytes(saved(text, way))

    assert decode_text(file.read_bytes()) == text
    with mock.patch.object(tail, "BLOCK_BYTES", block):
        assert tail.tail(file, count) == [line for line in text.split("\n") if line.strip(" ")][-count:]


@given(spoilt_text(SKILL))
@example(SKILL.replace("cups: 2", "- " * 1500))
@example(SKILL.replace("Makes tea", r'"\U99999999"'))
@example(SKILL.replace("Makes tea", r'"Tea \ud83c\udf75 \ud83c"'))
def test_a_skill_is_text_that_can_be_sent_or_is_refused(folder, text):
    (file := folder / "SKILL.md").write_text(text)

    with or_a_clear_error("SKILL.md"):
        skill = read_skill(file)
        assert f"{skill.name}{skill.description}{skill.metadata}".encode()
        assert skill.allowed_tools is not None or "\nallowed-tools: " not in text.rpartition("\n---")[0]


@given(spoilt_text(PERSONA))
def test_a_persona_loads_or_is_refused(folder, text):
    directory = habitat_in(folder, "persona")
    (directory.root / "STIMULUS.md").write_text(text)

    with or_a_clear_error():
        assert load_stimulus(directory, []).role.encode()


@given(spoilt_json(CONFIG))
@example(f'{{"name": {LONG_NUMBER}}}')
def test_a_config_is_refused_or_keeps_all_that_it_has_through_a_save(folder, text):
    (file := folder / "config.json").write_text(text)

    with or_a_clear_error("config.json"):
        read_config(file)
        with editing_config(file) as found:
            found["gitBranch"] = "next"
        assert json.dumps(json.loads(file.read_text())) == json.dumps(json.loads(text) | {"gitBranch": "next"})


@given(spoilt_json(ROUTING))
def test_a_route_that_is_bound_reads_back_whatever_else_the_file_has(folder, text):
    directory = habitat_in(folder, "routing")
    (directory.root / "routing.json").write_text(text)

    with or_a_clear_error("routing.json"):
        routing.broken_routes(directory)
        routing.bind(directory, "discord:2", routing.Route(None, "codex"))
        assert routing.route_for(directory, "discord:2") == routing.Route(None, "codex")


@given(spoilt_text('export A="b c" # d'), WAYS_TO_SAVE)
def test_a_line_of_an_env_file_leaves_those_before_it_alone(folder, line, way):
    (file := folder / ".env").write_bytes(saved(f"FIRST=$1\n{line}\n", way))

    assert read_env_file(file)["FIRST"] == "$1"


NOTES = mixtures("\n", "\n\n", "- ", "* ", "1. ", "  ", "# ", "```", "> ", "Tea", "is hot.", "é", "<!--", "-->")


@given(NOTES, NOTES.filter(str.strip), WAYS_TO_SAVE)
def test_adding_to_a_page_keeps_its_bytes(folder, before, text, way):
    page = Page(folder / "NOTES.md", saved(before, way))

    after = Page(page.path, page.with_section(added := new_bullets(page, text)))

    assert after.data.startswith(page.data)
    assert after.text.endswith(added)
    assert "Tea" in after.text or "Tea" not in text
