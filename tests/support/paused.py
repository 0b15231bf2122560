"""The `umwelten` command, which stands still at one moment of a turn: `paused.py MOMENT ARGUMENT…`.

At that moment it creates ~/paused, and it goes on when ~/go appears. Nothing else differs from the real command.
"""

import asyncio
import sys
from pathlib import Path

from umwelten.cli.main import main
from umwelten.core.turn import delivery
from umwelten.core.turn.executions import Executions
from umwelten.workers import engine

MOMENT = sys.argv.pop(1)

# A step may give the next a head start, and a kill after the one is not meant to fall inside the other.
HELD_TOO = f"before step {int(MOMENT.split()[-1]) + 1}" if MOMENT.startswith("after step") else None


async def pause(moment):
    if moment == MOMENT:
        (Path.home() / "paused").touch()
    if moment in (MOMENT, HELD_TOO):
        while not (Path.home() / "go").exists():
            await asyncio.sleep(0.01)


def surround(owner, attribute, name):
    real = getattr(owner, attribute)

    async def surrounded(*arguments, **options):
        await pause(f"before {name(*arguments)}")
        result = await real(*arguments, **options)
        await pause(f"after {name(*arguments)}")
        return result

    setattr(owner, attribute, surrounded)


# "After" a step is when its result is in the store and Temporal has not yet heard of it.
surround(Executions, "_execute", lambda _self, step, _execution: f"step {step.number}")
surround(engine, "start_workflow", lambda *_: "start")
surround(delivery, "deliver", lambda *_: "delivery")
main()
