"""The browser Shell: its files, and the list of Components that a page mounts."""

from pathlib import Path

PAGE = Path(__file__).with_name("page")
