"""HabitatAgents: a sub-agent for each project."""
