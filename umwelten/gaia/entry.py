"""What the operator has said of a habitat. It has the form of an entry of registry.json."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, Field, ValidationError, model_validator

from umwelten.habitat.agents.roster import checked_agent_id
from umwelten.habitat.config import HabitatConfig, Section
from umwelten.infra.errors import InputError, list_problems, one_line

M = TypeVar("M", bound=BaseModel)

NOT_VALID = "The habitat is not valid: "
# With the fleet's prefix it has to fit into a DNS label.
MAX_ID_CHARS = 48
_HOSTNAME = r"^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$"
_IMAGE = r"^[a-z0-9][A-Za-z0-9_./:@-]{0,254}$"
# What Gaia sets itself, and what decides which code a container runs.
RESERVED = re.compile(r"PATH|HOME|BASE_URL|(HABITAT|UMWELTEN|GAIA|TEMPORAL|LD)_\w*|PYTHON\w*")


def _secret_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]{0,127}(:[!-+\--<>-~]{1,200})?", name):
        raise ValueError(f'a secret\'s name is letters, digits and _, unlike "{one_line(name, 60)}"')
    if RESERVED.fullmatch(name):
        raise ValueError(f"{name} is a setting of the container, and cannot be given as a secret")
    return name


def _git_word(text: str) -> str:
    if not text or text.startswith("-") or not text.isprintable():
        raise ValueError(f'"{one_line(text, 60)}" cannot be given to git')
    return text


SecretName = Annotated[str, AfterValidator(_secret_name)]
GitWord = Annotated[str, AfterValidator(_git_word)]


class Wanted(Section):
    """An item of the credential contract."""

    name: SecretName
    required: bool = True
    type: Literal["secret", "oauth"] = "secret"
    connect_path: str | None = None

    @model_validator(mode="after")
    def _can_be_connected(self) -> Self:
        if self.type == "oauth" and not self.connect_path:
            raise ValueError(f"{self.name} is of the type oauth, and needs a connectPath")
        return self


class Capability(Section):
    capability: str = Field(min_length=1)
    credential: SecretName


class Mount(Section):
    git_remote: GitWord
    git_branch: GitWord | None = None
    id: str | None = None
    name: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_url(cls, given: Any) -> Any:
        return {"gitRemote": given} if isinstance(given, str) else given

    def as_agent(self) -> dict[str, Any]:
        agent_id = checked_agent_id(self.id or re.split(r"[/:]", self.git_remote.rstrip("/"))[-1].removesuffix(".git"))
        place = {"kind": "repo", "mode": "read", "projectPath": f"agents/{agent_id}/repo", "gitRemote": self.git_remote}
        branch = {"gitBranch": self.git_branch} if self.git_branch else {}
        return {"id": agent_id, "name": self.name or agent_id, **place, **branch}


class GitHubScope(Section):
    read: Literal["org"] | list[str] = []
    write: list[str] = []


class StorageScope(Section):
    kind: Literal["google-drive"] = "google-drive"
    read: bool = True
    write: bool = False


class _Contract(Section):
    """What Gaia itself reads in a habitat's configuration."""

    git_url: GitWord | None = None
    git_branch: GitWord | None = None
    required_secrets: list[Wanted] | None = None
    capabilities: list[Capability] = []


class Entry(Section):
    id: str
    name: str = Field(min_length=1, max_length=200)
    created_at: str | None = None
    config: dict[str, Any] = {}
    """The keys of the habitat's config.json that are Gaia's."""
    secret_bindings: list[SecretName] = []
    image: str | None = Field(None, pattern=_IMAGE)
    hostname: str | None = Field(None, pattern=_HOSTNAME)
    github: GitHubScope | None = None
    storage: StorageScope | None = None
    vault_toml: str | None = None
    parent: str | None = None
    """The habitat above it in the tree. Without one, that is Gaia."""
    bridge: str | None = None
    """In a Bridge agent's habitat, that agent's id."""

    @model_validator(mode="after")
    def _has_a_sound_config(self) -> Self:
        try:
            _ = self.contract, self.habitat_config
        except ValidationError as error:
            raise ValueError(f"config.{_findings(error)}") from None
        if len({each.id for each in self.habitat_config.agents}) < len(self.habitat_config.agents):
            raise ValueError("two of its mounts or agents have the same id; give one another")
        return self

    @property
    def contract(self) -> _Contract:
        return _Contract.model_validate(self.config)

    @property
    def habitat_config(self) -> HabitatConfig:
        return HabitatConfig.model_validate(self.config)

    def repositories(self) -> list[str]:
        """The Owned one, and those that are Mounted."""
        config = self.habitat_config
        mounted = (each.git_remote for each in config.agents if each.kind == "repo")
        return list(dict.fromkeys(filter(None, [config.git_url, *mounted])))

    def configured(self, **keys: object) -> Self:
        """With these keys of its config.json, which are not checked here."""
        return self.model_copy(update={"config": self.config | keys})

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


def id_for(given: str, longest: int = MAX_ID_CHARS) -> str:
    if not (found := re.sub(r"[^a-z0-9]+", "-", given.lower()).strip("-")) or len(found) > longest:
        raise InputError(
            f'A habitat\'s id is 1 to {longest} letters from a to z, digits and -, not "{one_line(given, 60)}"'
        )
    return found


def checked_as(kind: type[M], fields: Mapping[str, Any], heading: str = "") -> M:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise InputError(heading + _findings(error)) from None


def checked_entry(fields: Mapping[str, Any]) -> Entry:
    return checked_as(Entry, fields, NOT_VALID)


def with_mounts(agents: Sequence[dict[str, Any]], mounts: Sequence[Mount]) -> list[dict[str, Any]]:
    return [*(each for each in agents if not _is_a_mount(each)), *(each.as_agent() for each in mounts)]


def keeping_mounts(agents: object, before: Sequence[Mapping[str, Any]]) -> object:
    """Mounts are stored among the agents, and only `mounts` takes one away."""
    if not isinstance(listed := agents or [], list):
        return agents
    taken = [each.get("id") for each in listed if isinstance(each, dict)]
    return [*listed, *(each for each in before if _is_a_mount(each) and each["id"] not in taken)]


def _is_a_mount(agent: object) -> bool:
    return isinstance(agent, dict) and agent.get("kind") == "repo" and agent.get("mode") == "read"


def _findings(error: ValidationError) -> str:
    return list_problems(error)
