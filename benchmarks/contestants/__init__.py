"""One module a contestant. Each has `contestant()`, which gives a `Prepare`."""
