"""A tour of Stimulus and Interaction. Run it with a model, as in `python stimulus_and_methods.py ollama:qwen3:4b`."""

import asyncio
import sys
import tempfile
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from umwelten import Interaction, Stimulus, tool


@tool(effect="read")
def calculator(operation: Literal["add", "subtract", "multiply", "divide"], a: float, b: float) -> dict[str, float]:
    """Do one piece of arithmetic."""
    if operation == "divide":
        return {"result": a / b}
    return {"result": {"add": a + b, "subtract": a - b, "multiply": a * b}[operation]}


class Sum(BaseModel):
    total: int


async def main(model: str) -> None:
    stimulus = Stimulus(
        role="patient teacher of arithmetic",
        objective="get the sums right",
        instructions=["Keep answers short"],
        tools={"calculator": calculator},
        tool_instructions=["Work out every sum with the calculator"],
        runner_type="base",
        temperature=0.7,
        max_tokens=2048,
        max_tool_steps=5,
    )
    interaction = Interaction(model, stimulus)

    response = await interaction.chat("2 + 3?")
    print(response.content)  # prints: 2 + 3 is 5.
    print(response.metadata.token_usage.total, "tokens")  # prints: tokens
    print(response.metadata.cost.total_cost if response.metadata.cost else "cost unknown")  # prints: cost unknown

    interaction.add_message({"role": "user", "content": "Once more, please."})
    await interaction.generate_text()

    interaction.add_message(role="user", content="And in words?")
    async for text in interaction.stream_text():
        print(text, end="", flush=True)

    interaction.add_message(role="user", content="Give me just the total.")
    print("\n", (await interaction.generate_object(Sum)).object)  # prints: total=5
    async for partial in interaction.stream_object(Sum, "Again?"):
        print(partial)  # prints: {'total': 5}

    with tempfile.TemporaryDirectory() as folder:
        homework = Path(folder, "homework.txt")
        homework.write_text("Exercise 1: 2 + 3")
        await interaction.add_attachment_from_path(homework)
    print(interaction.get_messages()[-1].attachments[0].name)  # prints: homework.txt

    print((await interaction.compact_context()).content)  # prints: Earlier in This Conversation

    interaction.set_output_format(Sum)
    interaction.set_max_steps(10)
    print(repr((await interaction.chat("Do the exercise.")).object))  # prints: Sum(total=5)


asyncio.run(main(sys.argv[1] if sys.argv[1:] else "ollama:qwen3:4b"))
