"""Text on its way to followers in the same process."""

import asyncio
import threading

from umwelten import ReasoningEvent, TextEvent
from umwelten.core.feed import Feed


def text(offset, said, attempt=1, kind=TextEvent):
    return kind(step=1, attempt=attempt, offset=offset, text=said)


async def test_only_text_that_continues_is_joined():
    feed = Feed()
    rest = [text(3, "gap"), text(6, "why", kind=ReasoningEvent), text(9, "retry", attempt=2), None, text(14, "!", 2)]
    with feed.subscribe("t") as news:
        for delta in [text(0, "a"), text(1, "b"), *rest]:
            feed.publish("t", delta)

        assert [await news.next(60) for _ in range(6)] == [text(0, "ab"), *rest]


async def test_a_follower_is_woken_for_all_that_another_thread_says():
    feed, turn, heard = Feed(), threading.Semaphore(), ""

    def speak():
        for offset in range(3000):
            turn.acquire()
            feed.publish("t", text(offset, "x"))

    with feed.subscribe("t") as news:
        threading.Thread(target=speak, daemon=True).start()
        async with asyncio.timeout(60):
            while len(heard) < 3000:
                heard += (await news.next(600)).text
                turn.release()

    assert heard == "x" * 3000


async def test_a_wake_up_that_comes_after_its_news_was_taken_does_not_end_the_next_wait():
    feed, loop = Feed(), asyncio.get_running_loop()
    with feed.subscribe("t") as news:
        loop.call_soon(news._woken.set)
        loop.call_later(0.05, feed.publish, "t", text(0, "a"))

        assert await news.next(60) == text(0, "a")
