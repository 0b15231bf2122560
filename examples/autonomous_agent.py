"""An agent that reads the web and reports. Its argument is a model. It serves the page that it reads."""

import asyncio
import sys
import tempfile

from aiohttp import web

from umwelten import Budget, Interaction, Stimulus, web_tools


async def bulletin(_: web.Request) -> web.Response:
    return web.Response(text="<h1>Bee news</h1><p>Hives are up by <b>12%</b>.</p>", content_type="text/html")


async def main(model: str, memory: str) -> None:
    site = web.Application()
    site.router.add_get("/", bulletin)
    await (server := web.AppRunner(site)).setup()
    await web.TCPSite(server, "127.0.0.1", 0).start()
    host = f"127.0.0.1:{server.addresses[0][1]}"

    stimulus = Stimulus(
        role="researcher who works alone",
        objective="read the sources and report what matters",
        instructions=["Read before you answer", "End with one recommendation"],
        tools=web_tools(allowed_hosts=[host]),
        runner_type="memory",
        memory_dir=memory,
        max_tool_steps=10,
        temperature=0.7,
    )
    researcher = Interaction(model, stimulus, budget=Budget(tokens=100_000))
    print((await researcher.chat(f"What is new at http://{host}/")).content)  # prints: Hives are up by **12%**
    await server.cleanup()


with tempfile.TemporaryDirectory() as scratch:
    asyncio.run(main(sys.argv[1] if sys.argv[1:] else "ollama:qwen3:4b", scratch))
