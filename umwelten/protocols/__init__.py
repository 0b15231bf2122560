"""Clients for the protocols by which agents reach tools and each other."""
