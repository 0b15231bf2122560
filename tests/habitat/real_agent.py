"""Two turns of a real coding agent, on a scripted Messages API. Run it in a network namespace of its own."""

import asyncio
import json
import sys
from pathlib import Path

from tests.support.formats import anthropic_reply
from tests.support.habitats import configure, put
from tests.support.stand_in import Response, stand_in
from umwelten import Habitat, ProgressEvent

PROJECT = put(Path.home() / "hives", {"count.txt": "There are 4711 bees."})


def answer(request):
    if "messages" not in (body := request.json if request.data else {}) or "count_tokens" in request.path:
        return Response({"input_tokens": 1})
    said, tools = json.dumps(body["messages"]), [each["name"] for each in body.get("tools", ())]
    if "Once more" in said:
        return anthropic_reply("I remember." if "4711" in said else "I forgot.")
    if "4711" in said or not tools:
        return anthropic_reply("The file says 4711." if tools else "A title")
    path = str(PROJECT / "count.txt")
    return anthropic_reply(
        "Looking.", calls=[("Read", {"file_path": path}) if "Read" in tools else ("read", {"path": path})]
    )


async def main(runtime):
    with stand_in(answer) as (url, _):
        variables = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy-key", "PI_OFFLINE": "1"}
        variables["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        provider = {"baseUrl": url, "api": "anthropic-messages", "apiKey": "dummy", "models": [{"id": "scripted"}]}
        chosen = {"defaultProvider": "local", "defaultModel": "scripted"}
        put(
            Path.home() / ".pi/agent",
            {"models.json": json.dumps({"providers": {"local": provider}}), "settings.json": json.dumps(chosen)},
        )
        work = put(Path.home() / "habitats", {"secrets.json": json.dumps(variables)})
        configure(work, agents=[{"id": "hives", "projectPath": str(PROJECT)}])
        chat = await (await Habitat.create(work)).create_interaction("s", agent="hives", runtime=runtime)
        events = [event async for event in chat.stream("-- How many bees?")]
        progress = [event.text for event in events if isinstance(event, ProgressEvent)]
        first, second = events[-1].response, await chat.chat("Once more.")
        print(json.dumps([progress, first.content, first.metadata.token_usage.total, second.content]))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
