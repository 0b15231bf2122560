"""The Exploration Browser: history in a terminal, to search, read, digest, ask about and promote from."""
