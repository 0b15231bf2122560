"""Stimulus, Interaction, tools, models and the Task that ties them together."""
