"""Source Sessions: reading and searching the history that agents have left on a machine."""
