"""Server-sent events."""

from collections.abc import AsyncGenerator, Mapping

import pydantic_core
from sse_starlette import EventSourceResponse
from starlette.types import Receive, Scope, Send

DONE = b"data: [DONE]\n\n"
# A reader that takes nothing for this long is dropped. Its Task goes on, and it can come back.
STALLED_SECONDS = 120


class Events(EventSourceResponse):
    def __init__(self, frames: AsyncGenerator[bytes, None], headers: Mapping[str, str] | None = None) -> None:
        super().__init__(frames, headers=headers, sep="\n", send_timeout=STALLED_SECONDS)
        self._frames = frames

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        except* TimeoutError:
            pass
        finally:
            await self._frames.aclose()


def frame(*values: object) -> bytes:
    return b"".join(b"data: %b\n\n" % pydantic_core.to_json(value) for value in values)
