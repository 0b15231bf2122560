"""A folder as the agent, with its persona, tools and transcripts. Its argument is a model."""

import asyncio
import sys
import tempfile
from pathlib import Path

from umwelten import Habitat


async def main(model: str, folder: Path) -> None:
    habitat = await Habitat.create(folder, model=model)
    interaction = await habitat.create_interaction("first")
    print((await interaction.chat("2 + 3?")).content)  # prints: 2 + 3 is 5.
    print(*interaction.stimulus.tools)  # prints: read_file write_file
    print((folder / "sessions/first/transcript.jsonl").read_text())  # prints: "content":"2 + 3?"
    await habitat.close()


with tempfile.TemporaryDirectory() as scratch:
    asyncio.run(main(sys.argv[1] if sys.argv[1:] else "ollama:qwen3:4b", Path(scratch)))
