"""The `search` tool, on Tavily."""

import json
from typing import Annotated

from pydantic import Field
from yarl import URL

from umwelten.core.errors import ToolError
from umwelten.core.tools import AnyTool, tool
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import one_line
from umwelten.infra.files import decode_text
from umwelten.infra.web import FetchError, fetch

TAVILY = "https://api.tavily.com"


def search_tools(directory: WorkDirectory) -> list[AnyTool]:
    @tool(effect="read")
    async def search(query: str, max_results: Annotated[int, Field(ge=1, le=20)] = 5) -> list[dict[str, object]]:
        """Search the web."""
        if not (key := directory.secret("TAVILY_API_KEY")):
            raise ToolError("Searching needs a key: a person can run `umwelten habitat secrets set TAVILY_API_KEY`")
        url = f"{directory.environ().get('TAVILY_BASE_URL', TAVILY).rstrip('/')}/search"
        headers = {"authorization": f"Bearer {key.strip()}", "content-type": "application/json"}
        body = json.dumps({"query": query, "max_results": max_results})
        try:
            page = await fetch(url, [str(URL(url).host)], "POST", headers, body)
            if page.status != 200:
                raise ToolError(f"Tavily answered HTTP {page.status}: {one_line(decode_text(page.data), 300)}")
            found = json.loads(page.data)["results"]
            return [{name: each.get(name) for name in ("title", "url", "content")} for each in found]
        except FetchError as error:
            raise ToolError(str(error)) from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise ToolError("Tavily's answer has no list of results") from None

    return [search]
