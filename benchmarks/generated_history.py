"""Claude Code sessions of any total size, from a seed. Their words are as unevenly frequent as those of real text."""

import itertools
import json
import random
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

VOCABULARY = 200_000
PROJECTS = 40
# Real words, at the ranks that give the queries a known frequency.
PLANTED = {0: "the", 1: "to", 2: "we", 5: "that", 30: "function", 90: "time", 300: "fixed", 700: "bug", 4000: "auth"}
PLANTED |= {150_000: "quokka"}
RARE_PATH = "gateway/run.py"
_SYLLABLES = [consonant + vowel for consonant in "bcdfghklmnprstvwz" for vowel in "aeiou"]


class Writer:
    def __init__(self, seed: int) -> None:
        self._chance = chance = random.Random(seed)
        lengths = (1 + (rank > 40) + (rank > 1500) + chance.randrange(2) for rank in range(VOCABULARY))
        words = [PLANTED.get(rank) or "".join(chance.choices(_SYLLABLES, k=it)) for rank, it in enumerate(lengths)]
        weights = list(itertools.accumulate(1 / (rank + 1) for rank in range(VOCABULARY)))
        self._words = lambda count: chance.choices(words, cum_weights=weights, k=count)

    def _prose(self, words: int) -> str:
        return " ".join(self._words(words)).capitalize() + "."

    def _output(self, lines: int) -> str:
        """Like source code, with a hash now and then, which no other line has."""
        words, chance = iter(self._words(lines * 6)), self._chance
        code = (
            f"{number:5}\t{a}_{b} = {c}.{d}({e}, {f})"
            for number, (a, b, c, d, e, f) in enumerate(zip(*[words] * 6, strict=True))
        )
        return "\n".join([*code, f"commit {chance.getrandbits(160):040x}"])

    def records(self, session: str, project: str, began: datetime) -> Iterator[dict[str, object]]:
        chance, parent = self._chance, None
        for count in itertools.count():
            call = f"toolu_{chance.getrandbits(96):024x}"
            path = RARE_PATH if chance.random() < 0.0002 else "/".join(self._words(2)) + ".py"
            blocks = [{"type": "text", "text": self._prose(chance.randint(5, 120))}]
            use = {"type": "tool_use", "id": call, "name": "Read", "input": {"file_path": f"{project}/{path}"}}
            usage = {"input_tokens": 9, "cache_read_input_tokens": 20_000 + count, "output_tokens": 300}
            reply = {"id": f"msg_{call}", "model": "claude-sonnet-4-5", "content": [*blocks, use], "usage": usage}
            result = {"type": "tool_result", "tool_use_id": call, "content": self._output(chance.randint(2, 160))}
            asked = [("user", {"content": self._prose(chance.randint(5, 80))})] if count % 5 == 0 else []
            for role, message in [*asked, ("assistant", reply), ("user", {"content": [result]})]:
                facts = {
                    "type": role,
                    "parentUuid": parent,
                    "uuid": (parent := str(uuid.UUID(int=chance.getrandbits(128)))),
                }
                facts |= {"timestamp": (began + timedelta(seconds=count * 20)).isoformat(), "sessionId": session}
                yield {
                    **facts,
                    "cwd": project,
                    "gitBranch": "main",
                    "isSidechain": False,
                    "message": {"role": role, **message},
                }


def write_history(home: Path, sessions: int, total_bytes: int, seed: int = 1) -> list[Path]:
    """Most sessions are small and a few are large."""
    writer, chance, files = Writer(seed), random.Random(seed), []
    shares = [chance.lognormvariate(0, 1.2) for _ in range(sessions)]
    due, written, scale = 0.0, 0, total_bytes / sum(shares)
    for number, share in enumerate(shares):
        name, project = str(uuid.UUID(int=chance.getrandbits(128))), f"/code/project{number % PROJECTS}"
        files.append(home / ".claude" / "projects" / project.replace("/", "-") / f"{name}.jsonl")
        files[-1].parent.mkdir(parents=True, exist_ok=True)
        due += share * scale
        with files[-1].open("w") as file:
            for record in writer.records(name, project, datetime.now(UTC) - timedelta(chance.uniform(1, 365))):
                written += file.write(json.dumps(record, separators=(",", ":")) + "\n")
                if written >= due:
                    break
    return files
