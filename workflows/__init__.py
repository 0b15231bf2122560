"""Temporal workflows: deterministic, and holding only ids, names and counts."""
