"""An OpenAI-compatible model that adds two numbers after half a second. Prints its URL, and runs until killed.

Asked for "tally", it says how many sums it has done since it was last asked, and the most at once.
"""

import asyncio
import json
import re

from aiohttp import web

from benchmarks.instant_model import response_with, serve

SECONDS = 0.5

tally = {"calls": 0, "at_once": 0, "most_at_once": 0}


async def complete(request: web.Request) -> web.Response:
    body = await request.json()
    prompt = str(body["messages"][-1]["content"])
    if prompt == "tally":
        text = json.dumps(tally)
        tally.update(calls=0, most_at_once=0)
    else:
        tally["calls"] += 1
        tally["at_once"] += 1
        tally["most_at_once"] = max(tally["most_at_once"], tally["at_once"])
        await asyncio.sleep(SECONDS)
        tally["at_once"] -= 1
        text = f"That makes {sum(map(int, re.findall('[0-9]+', prompt)))}."
    return response_with({"role": "assistant", "content": text}, body)


if __name__ == "__main__":
    serve(complete)
