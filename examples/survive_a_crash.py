"""A payment that is made once, although the process dies while making it. Needs no model and no key.

This runs itself twice. The first run is killed inside the tool; the second finishes the same turn.
"""

import asyncio
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from umwelten import Interaction, Stimulus
from umwelten.testing import Call, Request, ScriptedModel


def script(request: Request) -> Call | str:
    return f"The tool said: {request.results[0]}" if request.results else Call("pay", {"euros": 40})


async def talk(ledger: Path) -> None:
    def pay(euros: int) -> str:
        """Pay the invoice."""
        with ledger.open("a") as file:
            print(euros, file=file)
        os.kill(os.getpid(), signal.SIGKILL)
        return "paid"

    chat = Interaction(ScriptedModel(script), Stimulus(tools=[pay]), id=ledger.parent.name)
    unfinished = await chat.resume()
    reply = await (unfinished[0].result() if unfinished else chat.chat("Pay the invoice."))
    print(reply.content)  # prints: The outcome of this call is unknown


if sys.argv[1:2] == ["--ledger"]:
    asyncio.run(talk(Path(sys.argv[2])))
else:
    with tempfile.TemporaryDirectory() as folder:
        ledger = Path(folder, "ledger")
        for _ in range(2):
            subprocess.run([sys.executable, __file__, "--ledger", ledger])
        print("Payments:", len(ledger.read_text().split()))  # prints: Payments: 1
