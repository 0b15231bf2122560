"""Gaia's server: a Habitat's routes, with the fleet's beside them."""
