"""Ending the process."""

import atexit
import contextlib
import gc
import io
import os
import sys
import threading
from typing import NoReturn

_BUFFERED = {io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom}


def leave(code: object) -> NoReturn:
    """Do all that Python does at exit, except take the interpreter apart once Temporal's SDK has been used.

    That takes a third of a second, and a native thread of the SDK that calls in at its end crashes the process.
    """
    if "temporalio.client" not in sys.modules or not isinstance(code, int | None):
        raise SystemExit(code)
    with contextlib.suppress(KeyboardInterrupt):
        threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    gc.unfreeze()
    for each in gc.get_objects():  # the standard streams, and whatever a tool has left open
        if type(each) in _BUFFERED:
            with contextlib.suppress(OSError, ValueError):
                each.flush()
    os._exit(code or 0)
