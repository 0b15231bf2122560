"""Assembles Temporal workers and implements the Engine."""
