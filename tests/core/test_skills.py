"""Skills: inline, from folders and from git."""

import subprocess

import pytest

from tests.support.requests import extends
from umwelten import ApprovalRequired, ConfigError, Habitat, Interaction, Skill, Stimulus, tool
from umwelten.testing import Call, ScriptedModel


def write(folder, name, text, encoding="utf-8"):
    (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / name / "SKILL.md").write_bytes(text.encode(encoding))
    return folder / name


def load(name, **more):
    return Call("skill", {"skill": name, **more})


def report(request):
    return " | ".join(request.results)


async def test_the_body_is_loaded_on_demand_with_its_arguments_and_files(engine, tmp_path):
    folder = write(
        tmp_path, "pdf", "---\ndescription: Fills forms\n---\nFill $0 for $ARGUMENTS[1], at $5.00. All: $ARGUMENTS"
    )
    write(tmp_path, "hidden", "---\ndescription: For people\ndisable-model-invocation: true\n---\nSecret")
    (folder / "references").mkdir()
    (folder / "references/forms.md").write_text("Use ink.")
    (tmp_path / "outside.md").write_text("Private")
    (folder / "references/link.md").symlink_to(tmp_path / "outside.md")
    asked = [load("pdf", arguments='"tax form" Kim'), load("pdf", file="references/forms.md")]
    asked += [load("pdf", file="../outside.md"), load("pdf", file="references/link.md"), load("hidden")]
    model = ScriptedModel([asked, "Done."])

    await Interaction(model, Stimulus(skills_dirs=[tmp_path])).chat("Go.")

    first, second = model.requests
    body, reference, *refused = second.results
    assert "pdf: Fills forms" in first.system
    assert not [word for word in ("Fill $0", "hidden") if word in str(first.body)]
    assert body.startswith('Fill tax form for Kim, at $5.00. All: "tax form" Kim')
    assert (body.endswith(": references/forms.md"), reference) == (True, "Use ink.")
    assert all(each.startswith("Error: ") and "Private" not in each for each in refused)
    assert extends(second, first)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_skill_loads_however_it_was_saved(tmp_path, encoding, newline):
    text = "---\nname: café\ndescription: Use when: x\nallowed-tools: Read, Bash(git log:*)\n"
    text += "metadata:\n  version: 1.0\n---\nBody\n"
    write(tmp_path, "a", text.replace("\n", newline), encoding)

    [skill] = Stimulus(skills_dirs=tmp_path).get_skills()

    assert (skill.name, skill.description, skill.instructions) == ("café", "Use when: x", "Body")
    assert (skill.allowed_tools, skill.metadata) == (("Read", "Bash(git log:*)"), {"version": "1.0"})


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("description: a\nallowed-tools: [Read\n---", 3),
        ('description: "a\nallowed-tools: Read\n---', 2),
        ('description: "a\nallowed-tools: Read"\n---', 3),
        ("description: >\n  a\n  allowed-tools: Read\n---", 4),
        ("description: a\nmetadata:\n  allowed-tools: Read\n---", 4),
        ("description: a\nallowed_tools: Read\n---", 3),
        ("description: a\nallowed-tools: Read\nallowed-tools: Bash\n---", 3),
        ("description: a\nallowed-tools: Bash(git\n---", 3),
        ("description: a\nallowed-tools: Read", 1),
        ("allowed-tools: Read\n---", 1),
    ],
)
def test_a_broken_header_never_loads_unrestricted_and_is_named_by_file_and_line(tmp_path, caplog, header, line):
    write(tmp_path, "broken", f"---\n{header}\nBody")
    write(tmp_path, "sound", "---\ndescription: a\n---\nBody")

    assert [skill.name for skill in Stimulus(skills_dirs=[tmp_path]).get_skills()] == ["sound"]
    assert f"broken/SKILL.md line {line}:" in caplog.text


@pytest.mark.parametrize("file", ["", "SKILL.md"])
async def test_allowed_tools_restrict_the_rest_of_the_turn_and_approve_nothing(engine, file):
    def bash(command: str) -> str:
        return "ran"

    def read_file() -> str:
        return "read"

    @tool(needs_approval=True)
    def pay() -> str:
        return "paid"

    skills = [
        Skill("git", "d", "i", allowed_tools="Read Bash(git:*) pay"),
        {"name": "free", "description": "d", "instructions": "i"},
    ]
    tried = [Call("bash", {"command": command}) for command in ("git log", "git log; rm x", "gitk", "rm x")]
    model = ScriptedModel(
        [load("git", file=file), load("free"), [Call("read_file"), *tried], Call("pay"), "Done.", tried[-1], report]
    )
    chat = Interaction(model, Stimulus(tools=[bash, read_file, pay], skills=skills))

    with pytest.raises(ApprovalRequired):
        await chat.chat("Go.")

    refusal = "Error: This call was not run. The skill git allows only: Read, Bash(git:*), pay."
    assert model.requests[3].results[2:] == ["read", "ran", refusal, refusal, refusal]
    assert (await chat.chat("Next turn.")).content == "ran"


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "acme" / "skills.git"
    write(folder, "skills/deploy", "---\ndescription: Version one\n---\nShip it")

    def git(*arguments):
        subprocess.run(
            ["git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments],
            check=True,
            capture_output=True,
        )

    git("init"), git("add", "."), git("commit", "-m", "one"), git("tag", "v1")
    write(folder, "skills/deploy", "---\ndescription: Version two\n---\nShip it")
    git("commit", "-am", "two")
    return folder


def test_a_repository_is_cloned_once_and_the_later_source_wins(repository, tmp_path):
    def described(*sources, **more):
        return [
            each.description
            for each in Stimulus(skills_from_git=sources, skills_cache_root=tmp_path / "c", **more).get_skills()
        ]

    assert described(repository.as_uri()) == ["Version two"]
    assert described(f"{repository.as_uri()}#v1") == ["Version one"]
    repository.rename(tmp_path / "gone")
    assert described(repository.as_uri(), skills=[Skill("deploy", "Mine", "")]) == ["Mine"]
    assert sorted(each.name for each in (tmp_path / "c").glob("[!.]*")) == ["acme_skills", "acme_skills_v1"]


def test_the_shorthand_names_a_repository_at_github(repository, tmp_path, monkeypatch):
    rewrite = {"COUNT": "1", "KEY_0": f"url.{tmp_path.as_uri()}/.insteadOf", "VALUE_0": "https://github.com/"}
    for name, value in rewrite.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)

    assert len(Stimulus(skills_from_git=["acme/skills"], skills_cache_root=tmp_path / "c").get_skills()) == 1


@pytest.mark.parametrize("source", ["file:///absent/repo", "--upload-pack=touch pwned", "ext::sh -c touch% pwned"])
async def test_a_source_that_cannot_be_cloned_is_named_and_the_message_is_kept(engine, tmp_path, scratch_home, source):
    chat = Interaction(ScriptedModel([]), Stimulus(skills_from_git=[source], skills_cache_root=tmp_path))

    with pytest.raises(ConfigError, match="cannot be cloned"):
        await chat.chat("Hello.")

    assert [message.content for message in chat.get_messages()] == ["Hello."]
    assert not (scratch_home / "pwned").exists()


async def test_a_habitat_has_the_skills_of_its_folders_from_the_next_turn_on(engine, repository, tmp_path):
    (work := tmp_path / "work").mkdir()
    (work / "config.json").write_text(f'{{"skillsFromGit": ["{repository.as_uri()}", "file:///absent"]}}')
    model = ScriptedModel(["Hi.", [load("deploy"), load("a"), load("b")], report])
    chat = await (await Habitat.create(work, model=model)).create_interaction()
    await chat.chat("Hello.")
    write(work, "skills/a", "---\ndescription: a\n---\nOne")
    write(work, ".agents/skills/b", "---\ndescription: b\n---\nTwo")

    assert (await chat.chat("Go.")).content == "Ship it | One | Two"
    assert (work / "repos/acme_skills").is_dir()
