"""The tools that find skills and models for habitats."""

from typing import Annotated

import httpx2
from pydantic import Field

from umwelten.core.errors import ToolError
from umwelten.core.models.catalogue import models_of
from umwelten.core.models.providers import PROVIDERS
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, Park, tool
from umwelten.gaia.fleet import Fleet
from umwelten.gaia.tools.declaring import changed
from umwelten.gaia.tools.permits import permit
from umwelten.habitat.config import editing_config
from umwelten.infra.errors import one_line
from umwelten.infra.json_types import Json
from umwelten.infra.routes import client_options

SKILLS_URL = "https://skills.sh"


def skill_tools(fleet: Fleet) -> list[AnyTool]:
    directory = fleet.grounds.directory

    @tool(effect="read")
    def search_skills(query: str) -> list[Json]:
        """Search the public directory of skills. A result's source is a repo for add_skill."""
        url = f"{directory.environ().get('SKILLS_API_URL', SKILLS_URL).rstrip('/')}/api/search"
        try:
            with httpx2.Client(**client_options(url)) as client:
                found = client.get(url, params={"q": query, "limit": 10}).raise_for_status().json()["skills"]
            return [{name: each.get(name) for name in ("name", "source", "installs")} for each in found[:10]]
        except (httpx2.HTTPError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise ToolError(f"The directory of skills could not be searched: {one_line(error, 200)}") from None

    @tool(effect="read")
    def list_skills(id: str) -> list[str]:
        """List the repositories from which a habitat has skills."""
        return fleet.registry.find(id).entry.habitat_config.skills_from_git

    @tool(effect="idempotent")
    def add_skill(context: ToolContext, repo: str, id: str | None = None) -> list[str] | Park:
        """Give a habitat the skills of a repository. Without an id, Gaia gets them."""
        if id:
            found = changed(fleet, context, id, skillsFromGit=list(dict.fromkeys([*list_skills(id), repo])))
            return found if isinstance(found, Park) else list_skills(id)
        if park := permit(fleet, context, f"Gaia would load the skills of {repo}"):
            return park
        with editing_config(directory.config_file) as config:
            config["skillsFromGit"] = list(dict.fromkeys([*directory.config().skills_from_git, repo]))
        return directory.config().skills_from_git

    @tool(effect="idempotent")
    def remove_skill(context: ToolContext, id: str, repo: str) -> list[str]:
        """Take the skills of a repository from a habitat."""
        kept = [each for each in list_skills(id) if each != repo]
        fleet.change(id, lambda entry: entry.configured(skillsFromGit=kept), context.user_id)
        return list_skills(id)

    @tool(effect="read")
    def list_models(search: str = "", limit: Annotated[int, Field(ge=1, le=200)] = 25) -> list[str]:
        """List models, as provider:name, of the providers that Gaia has a key or an address for."""
        environ, own = directory.environ(), fleet.grounds.model()["defaultProvider"]
        usable = (it for it in PROVIDERS.values() if it.name == own or it.key(environ) or it.configured_url(environ))
        names = (str(each.model) for provider in usable for each in models_of(provider, environ)[0])
        return [name for name in names if search.casefold() in name.casefold()][:limit]

    return [search_skills, list_skills, add_skill, remove_skill, list_models]
