"""What a review records. It has no time, commit or absolute path, so the same tree gives the same bytes."""

from typing import Literal

from pydantic import BaseModel

CLASSES = ("canonical", "supported", "experimental", "prototype", "fixture")


class Package(BaseModel):
    modules: int = 0
    lines: int = 0
    imports: list[str] = []
    """The repository's other packages."""
    libraries: list[str] = []
    """Whatever else it imports, apart from the standard library."""


class Decision(BaseModel):
    title: str
    status: str


class Inventory(BaseModel):
    packages: dict[str, Package]
    public_names: list[str]
    """Such as `shop.Cart`, `shop.Cart.add` and `shop.Cart.add(item)`."""
    examples: dict[str, str | None]
    """Each file's class."""
    links: dict[str, list[str]]
    """By page, those that stay inside the repository."""
    decisions: dict[str, Decision]


class Change(BaseModel):
    section: str
    kind: Literal["added", "removed", "changed"]
    name: str


class Snapshot(BaseModel):
    version: Literal[1] = 1
    problems: list[str]
    changes: list[Change] | None
    """Since the snapshot before, if there was one."""
    inventory: Inventory
