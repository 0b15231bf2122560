"""The browser Shell: its files, and the list of Components that a page mounts."""
