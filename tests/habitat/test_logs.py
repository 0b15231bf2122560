"""Reading a project's logs from their ends."""

import gzip
import os
import tracemalloc

import pytest

from tests.support.habitats import configure, put
from umwelten.infra import tail as tailing
from umwelten.infra.tail import tail

LINES = [
    f"{'ERROR' if number % 7 == 0 else 'info'} café {number} " + "x" * (number % 40) + "." for number in range(300)
]
SAVED = {
    "plain": "\n".join(LINES).encode(),
    "blank lines": ("\n\n".join(LINES) + "\n\n").encode(),
    "bom and crlf": ("\r\n".join(LINES) + "\r\n").encode("utf-8-sig"),
    "cr": "\r".join(LINES).encode(),
    "utf-16": ("\r\n".join(LINES) + "\r\n").encode("utf-16"),
    "utf-16-be": ("\ufeff" + "\n".join(LINES)).encode("utf-16-be"),
    "windows-1252": "\n".join(LINES).encode("cp1252"),
    "truncated under its writer": b"\0" * 500 + "\n".join(LINES).encode(),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("block", [16, 1000, 2**18])
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, monkeypatch, saved, block):
    monkeypatch.setattr(tailing, "BLOCK_BYTES", block)
    (log := tmp_path / "a.log").write_bytes(SAVED[saved])

    assert tail(log, 3) == LINES[-3:]
    assert tail(log, 1000) == LINES
    assert tail(log, 5, "ERROR") == tail(log, 5, "error") == LINES[::7][-5:]
    assert tail(log, 5, "INFO") == []


def test_a_huge_line_and_a_rare_match_take_little_memory(tmp_path):
    (log := tmp_path / "a.log").write_bytes(b"needle\n" + b"hay\n" * 5_000_000 + b"y" * 30_000_000 + b"\nend")

    tracemalloc.start()
    found = tail(log, 2), tail(log, 2, "needle")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert (found[0][0][-22:], found[0][1], found[1]) == ("[the line is cut here]", "end", ["needle"])
    assert peak < 10 * 2**20


async def test_the_newest_log_is_read_and_others_can_be_named(drive, work, tmp_path):
    files = {"logs/a.jsonl": '{"n": 1}\nTraceback: oops\n{"n": 2}\n', "logs/deep/b.log": "older\n"}
    project = put(work / "p", files | {"logs/c.log.gz": gzip.compress(b"packed\n"), "../../outside.log": "no"})
    os.utime(project / "logs/deep/b.log", (1, 1))
    (project / "logs/link.log").symlink_to(tmp_path / "outside.log")
    patterns = [{"pattern": "logs/*.jsonl", "format": "jsonl"}, {"pattern": "**/*.log", "format": "plain"}]
    configure(work, agents=[{"id": "p", "projectPath": "p", "logPatterns": patterns, "secrets": ["P_KEY"]}])

    newest = await drive("agent_logs", agentId="p", tail=2)

    assert (newest["lines"], newest["olderFiles"]) == (["Traceback: oops", {"n": 2}], ["logs/deep/b.log"])
    assert (await drive("agent_logs", agentId="p", pattern="b.log"))["lines"] == ["older"]
    assert (await drive("agent_logs", agentId="p", pattern="logs/*.gz"))["lines"] == ["packed"]
    assert "outside the project" in await drive("agent_logs", agentId="p", pattern="../../*.log")
    assert "No file of p matches" in await drive("agent_logs", agentId="p", pattern="logs/link.log")
    status = await drive("agent_status", agentId="p")
    assert [each["file"] for each in status["recentLogs"]] == ["logs/a.jsonl", "logs/deep/b.log"]
    assert status["secrets"] == [{"name": "P_KEY", "isSet": False}]
