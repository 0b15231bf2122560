"""An assistant that remembers its user from one conversation to the next. Its argument is a model."""

import asyncio
import sys
import tempfile
from pathlib import Path

from umwelten import Interaction, Stimulus


def add(a: float, b: float) -> float:
    """Add two numbers."""
    return a + b


async def main(model: str, folder: Path) -> None:
    stimulus = Stimulus(
        role="friendly assistant",
        objective="keep the user company",
        instructions=["Say little"],
        tools=[add],
        runner_type="memory",
        memory_dir=folder,  # left out, the facts are kept in UMWELTEN_HOME
        max_tool_steps=5,
    )
    await Interaction(model, stimulus, user_id="guest").chat("Hello. I keep bees.")
    print((folder / "guest.md").read_text())  # prints: - Keeps bees

    later = Interaction(model, stimulus, user_id="guest")
    print((await later.chat("What do you know about me?")).content)  # prints: You keep bees.


with tempfile.TemporaryDirectory() as scratch:
    asyncio.run(main(sys.argv[1] if sys.argv[1:] else "ollama:qwen3:4b", Path(scratch)))
