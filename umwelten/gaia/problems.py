"""Why a habitat could not start. Each cause has a name, which becomes the habitat's state."""

from typing import Literal

from umwelten.infra.errors import InputError, ServiceError

ProblemName = Literal[
    "no-docker",
    "docker-refused",
    "missing-image",
    "missing-secret",
    "vault-failed",
    "clone-failed",
    "install-failed",
    "volume-in-use",
    "no-model",
    "crashed",
    "failed",
]


class Problem(ServiceError):
    def __init__(self, name: ProblemName, cause: str, log: str = "") -> None:
        super().__init__(cause)
        self.name: ProblemName = name
        self.log = log


class NoSuchHabitat(InputError):
    """The fleet has none of that id or name."""


class Conflict(InputError):
    """It cannot be done to a habitat as it is now, or there already is one of that id."""
