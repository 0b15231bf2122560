"""Dialogue: several participants who take turns over one shared log."""
