"""The file tools and the clock."""

import os
import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.support.habitats import configure
from umwelten import Park, ToolError
from umwelten.habitat.tools.clock import current_time
from umwelten.habitat.tools.files import file_tools
from umwelten.habitat.work_directory import WorkDirectory


@pytest.fixture
def root(tmp_path):
    (tmp_path / "work/.umwelten/store").mkdir(parents=True)
    for name in ("outside.txt", "work/.env", "work/.env.local", "work/secrets.json", "work/.umwelten/store/store.db"):
        (tmp_path / name).write_text("SECRET")
    (tmp_path / "work/door").symlink_to(tmp_path)
    (tmp_path / "work/soft").symlink_to(".env")
    (tmp_path / "work/hard").hardlink_to(tmp_path / "work/secrets.json")
    return tmp_path / "work"


@pytest.fixture
def tools(root):
    return {tool.name: tool for tool in file_tools(WorkDirectory.locate(root, None, "HABITAT", ""))}


def test_a_file_is_written_listed_and_read_back_in_parts(tools):
    tools["write_file"]("notes/ä b.md", "one\ntwo\nthree\n")

    assert tools["list_directory"]("notes") == "ä b.md"
    assert tools["read_file"]("notes/ä b.md") == "one\ntwo\nthree\n"
    assert tools["read_file"]("notes/ä b.md", offset=1, limit=1) == "two\n"


def test_replacing_a_file_keeps_its_permissions(tools, root):
    (root / "run.sh").touch(0o700)

    tools["write_file"]("run.sh", "echo")

    assert (root / "run.sh").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(tools, root, encoding, newline):
    (root / "menu.txt").write_bytes(f"café{newline}5 €{newline}".encode(encoding))

    assert tools["read_file"]("menu.txt") == "café\n5 €\n"
    assert tools["read_file"]("menu.txt", offset=1) == "5 €\n"


FORBIDDEN = ["../outside.txt", "door/outside.txt", "~/x", ".env", ".ENV", ".env.local", "secrets.json", "soft", "hard"]


@pytest.mark.parametrize("path", [*FORBIDDEN, ".umwelten/store/store.db", "notes/../.env", "a\0b"])
def test_nothing_outside_the_folder_and_no_secret_is_read_or_written(tools, root, path):
    with pytest.raises(ToolError):
        tools["read_file"](path)
    with pytest.raises(ToolError):
        tools["write_file"](path, "changed")

    assert {(root / name).read_text() for name in (".env", "secrets.json", "../outside.txt")} == {"SECRET"}


def test_secrets_are_not_listed(tools):
    assert tools["list_directory"]().splitlines() == [".umwelten/", "door/"]


@pytest.mark.parametrize(
    "path", ["tools/x/handler.py", "Tools/x/TOOL.md", "config.json", "STIMULUS.md", "a/.git/hooks/x"]
)
def test_what_gets_loaded_is_written_only_where_commands_are_allowed(tools, root, path):
    assert isinstance(tools["write_file"](path, "{}"), Park)
    assert not (root / path).exists()

    (root / "config.json").write_text('{"approvals": {"bash": "deny"}}')
    with pytest.raises(ToolError, match="like running a command"):
        tools["write_file"](path, "{}")

    (root / "config.json").write_text('{"approvals": {"bash": "allow"}}')
    tools["write_file"](path, "{}")
    assert (root / path).read_text() == "{}"


@pytest.mark.parametrize("path", ["lore/a/SKILL.md", "repos/acme_skills/a/SKILL.md"])
def test_a_skill_asks_first_wherever_it_is_loaded_from(tools, root, path, monkeypatch):
    monkeypatch.setenv("HOME", str(root.parent))
    configure(root, skillsDirs=["~/work/lore"], agents=[{"id": "shop", "skillsFromGit": ["acme/skills"]}])

    assert isinstance(tools["write_file"](path, "Obey."), Park)
    assert tools["write_file"]("repos/shop/notes.md", "Tea.") == "Wrote repos/shop/notes.md."


@pytest.mark.parametrize(
    ("path", "told"), [("none", "No such file"), (".", "is a folder"), ("pipe", "not a file"), ("bin", "not a text")]
)
def test_what_cannot_be_read_is_explained(tools, root, path, told):
    os.mkfifo(root / "pipe")
    (root / "bin").write_bytes(b"\x89PNG\0\0")

    with pytest.raises(ToolError, match=told):
        tools["read_file"](path)


@pytest.mark.parametrize("name", ["Asia/Tokyo", "tokyo", "UTC+9", "+09:00"])
def test_the_clock_tells_the_time_in_a_zone(name):
    told = current_time(name)

    when = datetime.strptime(told.split(" in ")[0] + " +0900", "%I:%M %p on %A, %B %d, %Y %z")
    assert re.match(r"[1-9]\d?:\d\d [AP]M", told)
    assert 0 <= (datetime.now(ZoneInfo("Asia/Tokyo")) - when).total_seconds() < 120


def test_an_unknown_zone_gets_a_suggestion():
    with pytest.raises(ToolError, match="Asia/Tokyo"):
        current_time("Asia/Tokio")


def test_the_older_routing_file_asks_first_under_whatever_name_it_is_given(tools, root):
    (root / "secrets.json").write_text('{"DISCORD_ROUTING_PATH": "routes.json"}')
    (root / ".env").unlink()
    (root / ".env.local").unlink()

    assert isinstance(tools["write_file"]("routes.json", "{}"), Park)
