"""The `bash` tool, with and without bubblewrap."""

import json
import secrets

import psutil
import pytest

from tests.support import parts
from tests.support.habitats import ALLOWED, calls, configure, put
from tests.support.waiting import eventually
from umwelten import ApprovalRequired


@pytest.fixture(params=["confined", "unconfined"])
def either_way(request, work):
    if request.param == "confined":
        parts.program("bwrap")
    configure(work, sandbox={"enabled": request.param == "confined"}, requiredSecrets=[{"name": "MINE"}], **ALLOWED)


@pytest.fixture
def sleeper():
    """A command that can be found among the processes, and the function that looks for it."""
    seconds = f"900.{secrets.randbelow(10**9)}"
    return f"sleep {seconds}", lambda: any(
        each.info["cmdline"] == ["sleep", seconds] for each in psutil.process_iter(["cmdline"])
    )


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("bash", {"command": "touch made"}),
        ("create_skill", {"name": "made", "description": "A.", "instructions": "B."}),
    ],
)
async def test_running_or_writing_code_asks_by_default(drive, work, tool, arguments):
    with pytest.raises(ApprovalRequired) as parked:
        await drive(tool, **arguments)
    assert not [*work.glob("**/made")]

    await parked.value.task.approve()
    await parked.value.task.result()
    assert [*work.glob("**/made")]


async def test_output_is_capped_and_only_named_secrets_reach_the_command(either_way, drive, work, monkeypatch):
    put(work, {"secrets.json": json.dumps({"MINE": "first-value", "OTHER": "second-value"})})
    monkeypatch.setenv("OPENAI_API_KEY", "from-the-environment")

    done = await drive("bash", command='seq 300000; echo "${#MINE} $MINE $OTHER$OPENAI_API_KEY" >&2; exit 3')

    assert (done["exitCode"], done["stderr"]) == (3, "11 [secret MINE] \n")
    assert done["stdout"].startswith("1\n2\n") and done["stdout"].endswith("300000\n")
    assert len(done["stdout"]) < 21_000 and "bytes are left out" in done["stdout"]


async def test_nothing_outlives_a_command_that_ends_or_times_out(either_way, drive, sleeper):
    command, is_running = sleeper

    assert (await drive("bash", command=f"{command} & echo done"))["stdout"] == "done\n"
    told = await drive("bash", command=f"echo begun; {command} & {command}", timeout=1500)

    assert "timed out after 1.5 s" in told and "begun" in told
    await eventually(lambda: not is_running())


async def test_a_cancel_ends_the_whole_group(either_way, drive, sleeper):
    command, is_running = sleeper
    chat = await drive.habitat.create_interaction()
    task = await chat.send(calls(["bash", {"command": f"trap '' TERM; {command} & {command}"}]))
    await eventually(is_running)

    await task.cancel()
    await task.wait()

    await eventually(lambda: not is_running())


async def test_bubblewrap_keeps_writes_inside_and_secrets_and_the_store_out_of_sight(drive, work, scratch_home):
    parts.program("bwrap")
    configure(work, **ALLOWED)
    put(work, {"secrets.json": '{"A": "hidden"}', ".env": "B=hidden", "agents/a/secrets.json": '{"C": "hidden"}'})
    (work / "soft").symlink_to(".env")
    look = "umount secrets.json; cat secrets.json .env soft agents/a/secrets.json | wc -c; ls .umwelten/store | wc -l"

    seen = await drive("bash", command=f"{look}; touch inside ../outside {scratch_home}/outside; echo kept > /tmp/x")
    later = await drive("bash", command="cat /tmp/x; touch also", readOnly=True)

    assert seen["stdout"].split() == ["0", "0"]
    assert (later["stdout"], later["exitCode"]) == ("kept\n", 1)
    made = [work / "inside", work.parent / "outside", scratch_home / "outside", work / "also"]
    assert [each.exists() for each in made] == [True, False, False, False]


async def test_read_only_is_refused_where_it_cannot_be_kept(drive, work):
    configure(work, sandbox={"enabled": False}, **ALLOWED)

    assert "takes bubblewrap" in await drive("bash", command="touch x", readOnly=True)
    assert not (work / "x").exists()
