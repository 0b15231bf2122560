"""Headroom: how fast a model is with one request and with several, and what that says of its runtime."""

import asyncio
import contextlib
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

from umwelten.infra.json_types import Json
from umwelten.infra.times import iso
from umwelten.supplier.probes import Lacks, chunks_of, question, text_of
from umwelten.supplier.runtimes import Backend, RuntimeFailure, Served

DECODE_SECONDS, BUDGET_SECONDS, COOLDOWN_SECONDS = 20, 300, 2
RESAMPLE_SECONDS = 6 * 3600
COUNT_TO = 900


@dataclass
class _Stream:
    began: float
    first: float = 0
    last: float = 0
    tokens: int = 0
    has_failed: bool = False


async def cold_start_ms(backend: Backend, served: Served) -> int | None:
    """It is a cold start only if nothing has touched the model before."""
    stream = _Stream(time.monotonic())
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(_listen(backend, served, stream, 0, 0), BUDGET_SECONDS)
    return round((stream.first - stream.began) * 1000) if stream.first else None


async def sample(
    backend: Backend, served: Served, levels: Sequence[int], cold_ms: int | None, is_first_touch: bool
) -> tuple[list[Json], Json]:
    """The samples and what is said about them. One that fails is noted, and keeps nothing from being offered."""
    samples, deadline = [], time.monotonic() + BUDGET_SECONDS
    for place, level in enumerate(levels):
        await asyncio.sleep(COOLDOWN_SECONDS * bool(place))
        streams = [_Stream(time.monotonic()) for _ in range(level)]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout((deadline - time.monotonic()) / (len(levels) - place)):
                await asyncio.gather(*(_listen(backend, served, it, DECODE_SECONDS, n) for n, it in enumerate(streams)))
        samples.append(_summed_up(streams))
    policy = {"levels": list(levels), "decodeSeconds": DECODE_SECONDS, "budgetSeconds": BUDGET_SECONDS}
    meta = {"sampledAt": iso(), "coldStartMs": cold_ms, "coldStartFirstTouch": is_first_touch, "policy": policy}
    failed = {"failed": True} if any(each["errors"] for each in samples) else {}
    return samples, {**meta, "saturation": saturation_of(samples[0], samples[-1]), **failed}


def saturation_of(low: Json, high: Json) -> str:
    if low["errors"] or high["errors"] or not low["tokensPerSecond"]:
        return "inconclusive"
    ratio = high["tokensPerSecond"] / low["tokensPerSecond"]
    if ratio >= 1.5 or ratio < 0.9:
        return "batches" if ratio >= 1.5 else "contends"
    return "queues" if high["ttftMs"] > 2 * low["ttftMs"] else "inconclusive"


async def _listen(backend: Backend, served: Served, stream: _Stream, seconds: float, number: int) -> None:
    """Each has a prompt of its own, so that none is answered from another's cache."""
    text = f"Count from {number + 1} to {COUNT_TO}, with commas between the numbers, and do not stop early."
    body = question(served, text, max_tokens=4 * COUNT_TO, stream_options={"include_usage": True})
    try:
        async with contextlib.aclosing(chunks_of(backend, served, body)) as chunks:
            async for chunk in chunks:
                if text_of(chunk):
                    stream.last, stream.tokens = time.monotonic(), stream.tokens + 1
                    stream.first = stream.first or stream.last
                stream.tokens = int((chunk.get("usage") or {}).get("completion_tokens") or stream.tokens)
                if stream.first and stream.last - stream.first >= seconds:
                    break
    except (Lacks, RuntimeFailure, ValueError, LookupError, TypeError, AttributeError):
        stream.has_failed = True


def _summed_up(streams: Sequence[_Stream]) -> Json:
    good = [each for each in streams if each.first and not each.has_failed]
    whole = max((each.last for each in good), default=0) - streams[0].began
    decoding = statistics.median([each.last - each.first for each in good] or [0])
    rates = [(each.tokens - 1) / (each.last - each.first) for each in good if each.last > each.first]
    return {
        "concurrency": len(streams),
        "ttftMs": round(statistics.median([each.first - each.began for each in good] or [0]) * 1000),
        "tokensPerSecond": round(sum(each.tokens for each in good) / whole, 1) if good else 0,
        "decodeTokensPerSecond": round(statistics.median(rates or [0]), 1),
        "decodeSeconds": round(decoding, 2),
        "errors": len(streams) - len(good),
        "meetsPolicy": len(good) == len(streams) and decoding >= DECODE_SECONDS,
    }
