"""Reading a person's lines, typed or piped."""

import sys
from collections.abc import AsyncIterator

from umwelten.infra.files import decode_text
from umwelten.infra.threads import in_thread


def input_lines(prompt: str = "> ") -> AsyncIterator[str]:
    """The lines that are not blank, until the input ends."""
    return _typed_lines(prompt) if sys.stdin.isatty() else _piped_lines()


async def _typed_lines(prompt: str) -> AsyncIterator[str]:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.key_binding import KeyBindings
    from prompt_toolkit.patch_stdout import patch_stdout

    keys = KeyBindings()
    keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
    session: PromptSession[str] = PromptSession([("bold", prompt)], key_bindings=keys)
    while True:
        try:
            with patch_stdout(raw=True):
                line = await session.prompt_async()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        if line.strip():
            yield line.strip()


async def _piped_lines() -> AsyncIterator[str]:
    # Unbuffered, because a thread that holds a buffer's lock at exit brings the interpreter down.
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as pipe:  # noqa: ASYNC230
        while data := await in_thread(pipe.readline):
            if line := decode_text(data).strip():
                yield line
