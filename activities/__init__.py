"""What workflows call. Each activity loads by id, calls the library, and returns ids and counts."""
