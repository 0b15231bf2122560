"""The places where people talk to a Habitat."""
