"""The tools that every Habitat has, and those that it finds in its folder."""
