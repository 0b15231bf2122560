"""The tools that make a Habitat a Gaia."""
