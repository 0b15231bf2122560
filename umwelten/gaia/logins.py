"""A password or token in a repository's URL is a secret, so it moves to the habitat's own vault."""

import re
from typing import Any

from umwelten.gaia.entry import Entry
from umwelten.habitat.gaia_client import LOGIN, login_variable
from umwelten.habitat.vault import Vault
from umwelten.infra.git import without_credentials

_SSH_PASSWORD = re.compile(r"^(ssh://[^/@:\s]*):[^/@\s]*@")


def as_shown(entry: Entry) -> dict[str, Any]:
    """Its JSON, with no login in any URL. An ssh URL keeps its user, without whom it cannot be cloned."""

    def cleaned(value: Any) -> Any:
        if isinstance(value, dict):
            return {cleaned(key): cleaned(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(cleaned, value))
        return _SSH_PASSWORD.sub(r"\1@", without_credentials(value)) if isinstance(value, str) else value

    return dict(cleaned(entry.as_json()))


def without_logins(entry: Entry) -> Entry:
    config = dict(entry.config)
    if config.get("gitUrl"):
        config["gitUrl"] = without_credentials(config["gitUrl"])
    if agents := config.get("agents"):
        is_cloned = [each.kind == "repo" and each.git_remote for each in entry.habitat_config.agents]
        config["agents"] = [
            each | {"gitRemote": without_credentials(url)} if url else each
            for each, url in zip(agents, is_cloned, strict=True)
        ]
    return entry.model_copy(update={"config": config})


def keep_logins(entry: Entry, vault: Vault) -> None:
    """That of a repository which it no longer has is dropped. This blocks."""
    urls = {login_variable(url): url for url in entry.repositories()}
    for name, url in urls.items():
        if url != without_credentials(url) and vault.get(name) != url:
            vault.set(name, url)
    for name in vault.names():
        if name.startswith(LOGIN) and name not in urls:
            vault.remove(name)
