"""How long the Shell takes to open a session of 2000 messages, beside one of 50."""

import argparse
import json
import shutil
import socket
import statistics
import sys
import time
import urllib.request

from playwright.sync_api import Browser, sync_playwright

from benchmarks.bench import UMWELTEN, print_table, scratch_environment, start_temporal, started
from umwelten.testing import Call, Request, ScriptedModel

SIZES = (50, 2000)
ANSWER = """Here is what I found, in **three** parts.

- The first has `code` in it.
- The second has [a link](https://example.com).

```python
def total(prices: list[int]) -> int:
    return sum(prices)
```

The end of %s."""
# Resolves with the time since the navigation began, once the session's last words have been painted.
SHOWN = """words => new Promise((resolve) => {
    const look = () => document.querySelector(".messages > :last-child")?.textContent.includes(words)
        ? setTimeout(() => resolve(performance.now())) : requestAnimationFrame(look);
    requestAnimationFrame(look);
})"""


def script(request: Request) -> object:
    return [Call("current_time", {})] if "time" in request.prompt and not request.results else ANSWER % request.prompt


def talk(url: str, size: int) -> None:
    """Real turns, so that each answer has its Task. Ten messages are one turn with a tool and three without."""
    for number in range(size * 4 // 10):
        prompt = (
            "the last" if number == size * 4 // 10 - 1 else f"turn {number}{'' if number % 4 else ' with the time'}"
        )
        body = json.dumps({"id": f"of-{size}", "messages": [{"role": "user", "content": prompt}]}).encode()
        with urllib.request.urlopen(
            urllib.request.Request(f"{url}/api/chat", body, {"content-type": "application/json"})
        ) as reply:
            reply.read()
    with urllib.request.urlopen(f"{url}/api/shell/conversation?thread=of-{size}") as reply:
        if (length := json.load(reply)["messages"][-1]["end"]) != size:
            sys.exit(f"The session has {length} messages, not {size}")


def opening_ms(browser: Browser, url: str, size: int) -> float:
    """In a new profile, so nothing is cached."""
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{url}/shell/#/chat/of-{size}", wait_until="commit")
        return float(page.evaluate(SHOWN, "The end of the last."))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=15)
    runs = parser.parse_args().runs
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with scratch_environment() as environment, ScriptedModel(script).serve() as model:
        start_temporal(environment)
        command = (UMWELTEN, "habitat", "serve", "--port", str(port), "-p", "vllm", "-m", "model")
        with started(environment | {"VLLM_BASE_URL": model}, *command) as server, sync_playwright() as playwright:
            while server.poll() is None and not is_listening(port):
                time.sleep(0.2)
            for size in SIZES:
                talk(url, size)
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            rounds = [[opening_ms(browser, url, size) for size in SIZES] for _ in range(runs + 1)][1:]
    medians = [statistics.median(each) for each in zip(*rounds, strict=True)]
    rows = [[str(size), f"{ms:.0f}", f"{ms / medians[0]:.2f}"] for size, ms in zip(SIZES, medians, strict=True)]
    print_table([["Messages", "p50 in ms", "Ratio"], *rows])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


if __name__ == "__main__":
    main()
