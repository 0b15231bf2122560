"""The Supplier agent: it finds a machine's models, probes them, and serves them to Mycel over a Connection."""
