"""The entries of manifest.json."""

from dataclasses import dataclass

from pydantic import JsonValue


@dataclass(frozen=True)
class ShellEntry:
    id: str
    url: str
    """Relative to /shell/."""
    title: str | None = None
    config: JsonValue = None
    version: str | None = None
    provides: bool = False
    """It gives Services to the others, so a solo page has it too, and it is no resource of its own."""
    disabled: bool = False
    fallback: str | None = None
    """The URL of the last version that worked, if this one has not been seen to."""

    def as_json(self) -> dict[str, JsonValue]:
        return {name: value for name, value in vars(self).items() if value is not None and value is not False}


def built_in(name: str, title: str | None = None) -> ShellEntry:
    """One without a title only provides."""
    return ShellEntry(name, f"./components/{name}.js", title, provides=title is None)
