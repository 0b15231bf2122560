"""Tasks of one session run one at a time, in order, across processes."""

import threading
import time

from tests.support.waiting import until
from umwelten.testing import Call

SENDER = """
    import asyncio, sys
    from pathlib import Path
    from umwelten import Habitat

    async def main():
        chat = await (await Habitat.create("habitats")).create_interaction("shared")
        Path(sys.argv[1]).touch()
        while not (Path("a").exists() and Path("b").exists()):
            await asyncio.sleep(0.005)
        messages = [f"{sys.argv[1]}{number}" for number in range(10)]
        answers = await asyncio.gather(*map(chat.chat, messages))
        assert [answer.content for answer in answers] == [f"re {message}" for message in messages]

    asyncio.run(main())
"""


def test_twenty_messages_at_once_from_two_processes_are_answered_one_at_a_time(either_store, machine):
    in_a_call = threading.Lock()

    def script(request):
        assert in_a_call.acquire(blocking=False), "two turns of one session overlap"
        time.sleep(0.02)
        in_a_call.release()
        return f"re {request.prompt}" if request.results else Call("current_time")

    model = machine.model(script)

    for sender in [machine.python(SENDER, name) for name in "ab"]:
        sender.finish()

    said = [line["message"]["content"] for line in machine.transcript("shared")]
    prompts = said[::4]
    assert sorted(prompts) == sorted(f"{name}{number}" for name in "ab" for number in range(10))
    assert said[3::4] == [f"re {prompt}" for prompt in prompts]
    assert [len(request.messages) for request in model.requests] == list(range(2, 82, 2))


def test_a_waiting_process_finishes_the_task_ahead_of_it_if_that_ones_process_dies(machine):
    dead = threading.Event()

    def script(request):
        dead.wait(60)
        return f"re {request.prompt}"

    model = machine.model(script)
    first = machine.start("habitat", "--session", "s", "one")
    until(lambda: model.requests)
    second = machine.start("habitat", "--session", "s", "two")
    until(lambda: "ahead of it" in (machine.tasks()[0]["waiting_for"] or ""))

    first.crash()
    dead.set()

    assert second.finish().out == "re two\n"
    assert [line["message"]["content"] for line in machine.transcript("s")] == ["one", "re one", "two", "re two"]
