"""The full-screen terminal chat."""
