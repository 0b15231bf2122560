"""The server of a Habitat: A2A, MCP, chat and the routes around them."""

import sys

# The A2A SDK imports httpx, which loads its command line, and so rich and pygments, unless that import fails.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
