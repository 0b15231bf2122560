"""A model as a judge, whose verdict is a typed object. Its argument is a model."""

import asyncio
import sys

from pydantic import BaseModel, Field

from umwelten import Interaction, Stimulus


class Review(BaseModel):
    score: int = Field(ge=1, le=5)
    faults: list[str]


async def main(model: str) -> None:
    stimulus = Stimulus(role="code reviewer", objective="give exact verdicts", temperature=0.1, max_tokens=1000)
    interaction = Interaction(model, stimulus)
    interaction.add_message({"role": "user", "content": "Review this: def mean(xs): return sum(xs) / len(xs)"})

    review = (await interaction.generate_object(Review)).object

    print(f"{review.score} of 5: {'; '.join(review.faults)}")  # prints: 3 of 5: fails on an empty list


asyncio.run(main(sys.argv[1] if sys.argv[1:] else "ollama:qwen3:4b"))
