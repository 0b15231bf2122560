"""The server of a Habitat: A2A, MCP, chat and the routes around them."""
