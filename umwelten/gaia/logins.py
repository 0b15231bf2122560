"""A password or token in a repository's URL is a secret, so it moves to the habitat's own vault."""

from umwelten.gaia.entry import Entry
from umwelten.habitat.gaia_client import LOGIN, login_variable
from umwelten.habitat.vault import Vault
from umwelten.infra.git import without_credentials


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
