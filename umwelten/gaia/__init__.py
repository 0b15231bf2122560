"""Gaia: a fleet of Habitats in Docker."""
