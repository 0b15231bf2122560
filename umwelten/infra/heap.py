"""Giving memory back to the system after a burst of work, which the C library otherwise keeps for the next."""

import asyncio
import ctypes
import gc
import time

LOOK_SECONDS = 3
# Shares of one processor. Polling Temporal and the store stays well below both.
BUSY, IDLE = 0.25, 0.1


async def trim_when_idle() -> None:
    """Runs until cancelled. Only glibc has the call, and needs it."""
    gc.freeze()  # what was imported stays, and need not be searched for garbage again and again
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    has_worked = True
    while trim:
        before = time.process_time()
        await asyncio.sleep(LOOK_SECONDS)
        share = (time.process_time() - before) / LOOK_SECONDS
        if has_worked and share < IDLE:
            gc.collect()
            trim(0)
            has_worked = False
        has_worked |= share > BUSY
