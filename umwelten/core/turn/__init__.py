"""The steps of a turn, as a worker carries them out."""
