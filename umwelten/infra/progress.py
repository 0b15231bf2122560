"""Showing how far a download is: a bar on a terminal, and a line every tenth in a log."""

import logging
from typing import Self

log = logging.getLogger(__name__)


class Progress:
    def __init__(self, name: str) -> None:
        from rich import progress  # every process imports this module, and few download
        from rich.console import Console

        console = Console(stderr=True)
        columns = (progress.BarColumn(), progress.DownloadColumn(), progress.TimeRemainingColumn())
        self._name = name
        self._bar = progress.Progress(*columns, console=console, transient=True) if console.is_terminal else None
        self._tenths = 0

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.add_task(self._name, total=None)
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def update(self, done_bytes: int, total_bytes: int) -> None:
        total_bytes = max(total_bytes, done_bytes, 1)
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=done_bytes, total=total_bytes)
        elif (tenths := done_bytes * 10 // total_bytes) > self._tenths:
            self._tenths = tenths
            log.warning("%s: %d%% of %d MB", self._name, tenths * 10, total_bytes // 10**6)
