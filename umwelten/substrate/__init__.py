"""The Substrate: effects that can be undone, Services, and Components that are active while theirs exist.

It uses only the standard library. A tree of contexts belongs to one event loop.
"""

from umwelten.substrate.context import Context
from umwelten.substrate.fiber import Component, Fiber, View, mount
from umwelten.substrate.loader import Entry, EntryStatus, Loader
from umwelten.substrate.services import ServiceKey, SubstrateError

__all__ = [
    "Component",
    "Context",
    "Entry",
    "EntryStatus",
    "Fiber",
    "Loader",
    "ServiceKey",
    "SubstrateError",
    "View",
    "mount",
]
