"""A Habitat: the folder that is an agent. The names in `__all__` are those of `umwelten` itself."""

import umwelten

__all__ = ["Habitat", "HabitatAgent", "build_agent_stimulus"]


def __getattr__(name: str) -> object:
    if name in __all__:
        return getattr(umwelten, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
