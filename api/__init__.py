"""The place in the import order for network front doors. Nothing is served over HTTP yet."""
