"""ScriptedModel: replies from a list or a function, in this process or over HTTP on loopback."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Sequence

from umwelten.core.models.failures import ProviderError
from umwelten.core.models.prices import Price
from umwelten.core.models.runner import Chunk, ModelDetails, ModelRequest, ModelRunner
from umwelten.core.models.wire import request_body
from umwelten.infra.threads import in_thread
from umwelten.testing.script import Call, Reply, Request
from umwelten.testing.server import ScriptServer

Line = str | Call | Sequence[Call] | Reply
Script = Callable[[Request], Line]


class ScriptedModel(ModelRunner):
    """Give it to an Interaction as its model, or `serve` it to other processes.

    Args:
        script: A function from a request to a reply, or replies to give in order. A reply is text, a
            Call, several Calls, a Reply, or again a function that gives one.
    """

    def __init__(
        self,
        script: Script | Iterable[Line | Script],
        *,
        name: str = "model",
        price: Price | None = None,
        context_window: int | None = None,
    ) -> None:
        self.price, self.context_window = price, context_window
        self.details = ModelDetails("scripted", name)
        self.requests: list[Request] = []
        """Every request so far."""
        self._script = script if callable(script) else iter([script] if isinstance(script, str) else script)
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def serve(self, port: int = 0, host: str = "127.0.0.1") -> Iterator[str]:
        """Answer as an OpenAI-compatible server. Gives the URL for VLLM_BASE_URL or OPENAI_BASE_URL."""
        with ScriptServer(host, port, self.details.name, self._reply) as server:
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            try:
                yield f"http://{host}:{server.server_address[1]}/v1"
            finally:
                server.shutdown()

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Chunk, None]:
        reply = await in_thread(lambda: self._reply(Request(request_body(self.details.name, request))))
        if reply.status != 200:
            raise ProviderError(reply.text or "scripted failure", reply.status, reply.error_headers)
        for chunk in reply.as_chunks():
            await asyncio.sleep(reply.seconds_per_chunk)
            yield chunk

    def _reply(self, request: Request) -> Reply:
        with self._lock:
            self.requests.append(request)
            line = self._script if callable(self._script) else next(self._script, None)
        if line is None:
            return Reply(f"the script has no reply for request {len(self.requests)}", status=400)
        try:
            line = line(request) if callable(line) else line
            if isinstance(line, Reply):
                return line
            return Reply(line) if isinstance(line, str) else Reply(calls=[line] if isinstance(line, Call) else [*line])
        except Exception as error:  # most often a failed assertion, which the test should get to see
            return Reply(f"the script raised {type(error).__name__}: {error}", status=400)
