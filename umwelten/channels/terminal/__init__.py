"""A Habitat in a terminal: one turn, or a REPL."""
