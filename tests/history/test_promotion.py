"""Promotion: to each target, once, and without touching what a person wrote."""

import re

import pytest
import yaml

from tests.history.writing import KEY
from tests.support.habitats import put
from umwelten import ConfigError, InputError, Knowledge, Stimulus
from umwelten.knowledge.documents import END, START

DAY = r"\d{4}-\d\d-\d\d"
PLACES = {
    "agent-instruction": ("Always run the linter first.", r"AGENTS\.md"),
    "project-fact": ("Prices are stored in cents.", r"FACTS\.md"),
    "domain-language": ("Basket means an unpaid order.", r"CONTEXT\.md"),
    "adr": ("We chose SQLite instead of files.", rf"docs/adr/0001-{DAY}-we-chose-sqlite-instead-of-files\.md"),
    "skill": ("How to release:\n1. Tag.\n2. Push.", r"\.agents/skills/how-to-release/SKILL\.md"),
    "artifact": ("<!doctype html><title>Week 9</title>", rf"\.umwelten/artifacts/{DAY}-week-9\.html"),
    "saved-reflection": ("It was a long day.", rf"\.umwelten/reflections/{DAY}-it-was-a-long-day\.md"),
    "user-model": ("The user prefers small commits.", r"\.umwelten/user-model\.md"),
}


@pytest.fixture
def knowledge(project):
    return Knowledge(project)


def files(project):
    return {each.relative_to(project).as_posix(): each.read_bytes() for each in project.rglob("*") if each.is_file()}


@pytest.mark.parametrize("target", PLACES)
def test_a_lesson_goes_where_its_words_suit_after_a_diff_and_only_once(knowledge, project, target):
    text, place = PLACES[target]

    change = knowledge.promotion(text)
    assert (change.target, list(project.iterdir())) == (target, [])
    assert change.apply()

    before = files(project)
    [(name, written)] = (each for each in before.items() if not each[0].startswith(".umwelten/promotions"))
    assert re.fullmatch(place, name)
    assert [line[1:] for line in change.diff.splitlines()[3:]] == written.decode().splitlines()
    assert (change.apply(), knowledge.promotion(text).diff, files(project)) == (False, "", before)
    knowledge.promotion(f"Another thing, with {KEY}.", target, title=text.split("\n")[0]).apply()
    everything = b"".join(files(project).values()).decode()
    assert [each in everything for each in (text, "Another thing", KEY)] == [True, True, False]


@pytest.mark.parametrize(
    ("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r\n")]
)
def test_an_instruction_joins_the_earlier_ones_and_every_other_byte_stays(knowledge, project, encoding, ending):
    before = f"# Café\n```\n{START}\n```\n{START}\n- Keep logs,\n  always.\nMine too.\n{END}\n\nThe end, unfinished"
    put(project, {"CLAUDE.md": before.replace("\n", ending).encode(encoding)})
    (project / "AGENTS.md").symlink_to("CLAUDE.md")

    knowledge.promotion(f"- keep logs, always\n- Keep logs\n- Déjà vu {END}", "agent-instruction").apply()

    added = f"- Keep logs\n- Déjà vu <!-- umwelten reflections:end -->\n{END}\n\nThe end"
    after = before.replace(f"{END}\n\nThe end", added).replace("\n", ending).encode(encoding)
    assert ((project / "CLAUDE.md").read_bytes(), (project / "AGENTS.md").is_symlink()) == (after, True)


@pytest.mark.parametrize("title", ['Cache: why? "Now" #1', "../../etc", "记忆\nname: x", "---", "x" * 300])
def test_any_title_gives_a_header_that_parses_and_a_skill_that_loads(knowledge, project, title):
    (saved := knowledge.promotion("Body.", "saved-reflection", title=title)).apply()
    knowledge.promotion("Step one: warm it.", "skill", title=title).apply()

    assert (
        yaml.safe_load(saved.path.read_text()[4:].partition("\n---\n")[0])["title"][:150]
        == " ".join(title.split())[:150]
    )
    assert saved.path.parent == project / ".umwelten" / "reflections"
    [skill] = Stimulus(skills_dirs=project / ".agents/skills").get_skills()
    assert (skill.instructions, skill.name) == ("Step one: warm it.", skill.path.name)


def test_a_skill_of_that_name_is_added_to_and_one_without_a_header_is_mended(knowledge, project):
    own = "---\ndescription: Mine.\nallowed-tools: read_file\n---\nMy steps."
    put(project, {".agents/skills/own/SKILL.md": own, ".agents/skills/bare/SKILL.md": "# Bare\n\nOld steps."})

    for title in ("Own", "Bare"):
        knowledge.promotion("New steps.", "skill", title=title).apply()
    knowledge.promotion("---\nname: given\ndescription: Whole.\nallowed-tools: bash\n---\nGo.", "skill").apply()

    bare, given, mine = Stimulus(skills_dirs=project / ".agents/skills").get_skills()
    assert (mine.description, mine.allowed_tools, mine.instructions) == (
        "Mine.",
        ("read_file",),
        "My steps.\n\nNew steps.",
    )
    assert (bare.instructions, given.allowed_tools) == ("# Bare\n\nOld steps.\n\nNew steps.", ("bash",))


def test_what_cannot_be_promoted_safely_is_refused_and_nothing_is_written(knowledge, project):
    put(
        project,
        {
            "AGENTS.md": f"Mine.\n{START}\n",
            "FACTS.md": "- One.\n",
            "../outside.md": "",
            "docs/adr/ADR-007-old.md": "Old.",
            "docs/adr/2024-01-05-dated.md": "Older.",
        },
    )
    (project / "CONTEXT.md").symlink_to("../outside.md")
    stale = knowledge.promotion("Two.", "project-fact")
    before = files(put(project, {"FACTS.md": "- One.\n- Edited meanwhile.\n"}))

    with pytest.raises(ConfigError, match="has changed since the diff"):
        stale.apply()
    for target, cause in [
        ("agent-instruction", "AGENTS.md line 2: this marker has no"),
        ("domain-language", "outside the project"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            knowledge.promotion("Two.", target)
    with pytest.raises(ConfigError, match="would not load"):
        knowledge.promotion("---\nname: x\n---\nGo.", "skill")
    for arguments, cause in [((" \n",), "nothing to promote"), (("Two.", "wiki"), "there are agent-instruction")]:
        with pytest.raises(InputError, match=cause):
            knowledge.promotion(*arguments)
    assert files(project) == before
    assert knowledge.promotion("Two.", "adr").path.name.startswith("0008-")


def test_a_proposal_waits_can_be_edited_and_does_not_come_back(knowledge, project):
    proposal = knowledge.propose("Never deploy on Fridays.")
    proposal.path.write_text(proposal.path.read_text().replace("\nNever deploy on Fridays.", "\nNever deploy late."))
    knowledge.propose("Never deploy on Fridays.")

    [waiting] = knowledge.proposals()
    assert not (project / "AGENTS.md").exists()
    assert "+- Never deploy late." in knowledge.promotion(waiting).diff
    waiting.close()
    assert (knowledge.propose("Never deploy on Fridays."), knowledge.proposals()) == (None, [])
