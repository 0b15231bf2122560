"""Runtimes: other coding agents, which answer a message in place of the Habitat's own loop."""
