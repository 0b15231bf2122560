"""A Habitat: the folder that is an agent."""
