"""One adapter for each tool whose history can be read."""
