"""The `wget`, `markify` and `parse_feed` tools."""

import hashlib
import io
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urljoin

from pydantic import Field

from umwelten.core.errors import ToolError
from umwelten.core.tools import AnyTool, tool
from umwelten.infra.errors import one_line
from umwelten.infra.files import decode_text
from umwelten.infra.threads import in_thread
from umwelten.infra.web import FetchError, Page, fetch

Method = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]

SUMMARY_CHARS = 500


def web_tools(
    allowed_hosts: Sequence[str] | Callable[[], Sequence[str]] = (), downloads: str | os.PathLike[str] | None = None
) -> list[AnyTool]:
    """The tools `wget`, `markify` and `parse_feed`.

    Args:
        allowed_hosts: The private hosts or networks that they may reach.
        downloads: Where `wget` saves what is not text.
    """

    async def get(
        url: str, method: str = "GET", headers: dict[str, str] | None = None, body: str | None = None
    ) -> Page:
        allowed = allowed_hosts() if callable(allowed_hosts) else allowed_hosts
        try:
            page = await fetch(url, [allowed] if isinstance(allowed, str) else allowed, method, headers, body)
        except FetchError as error:
            raise ToolError(str(error)) from None
        if page.status >= 400:
            raise ToolError(f"{page.url} answered HTTP {page.status}: {one_line(_text(page) or '', 500)}")
        return page

    # These two are `once`, because a request that is not a GET may change something.

    @tool
    async def wget(
        url: str, headers: dict[str, str] | None = None, method: Method = "GET", body: str | None = None
    ) -> str:
        """Fetch a URL and give its text as it is. Anything else is saved as a file."""
        page = await get(url, method, headers, body)
        text = _text(page)
        return (
            await in_thread(lambda: _saved(page, downloads))
            if text is None
            else text or f"HTTP {page.status}, no content"
        )

    @tool
    async def markify(
        url: str, headers: dict[str, str] | None = None, method: Method = "GET", body: str | None = None
    ) -> str:
        """Fetch a web page and give it as Markdown."""
        page = await get(url, method, headers, body)
        if (text := _text(page)) is None:
            raise ToolError(f"{page.url} is {page.media_type}, not a page; use wget")
        is_html = "html" in page.media_type or text.lstrip()[:14].lower().startswith(("<!doctype html", "<html"))
        return await in_thread(lambda: _markdown(page.data, str(page.url), page.charset)) if is_html else text

    @tool(effect="read")
    async def parse_feed(url: str, limit: Annotated[int, Field(ge=1)] = 50) -> dict[str, object]:
        """Read an RSS or Atom feed."""
        page = await get(url)
        return await in_thread(lambda: _feed(page, limit))

    return [wget, markify, parse_feed]


def _text(page: Page) -> str | None:
    from bs4.dammit import EncodingDetector

    charset = page.charset or EncodingDetector.find_declared_encoding(page.data, "html" in page.media_type)
    try:
        text = page.data.decode(charset, "replace") if charset else decode_text(page.data)
    except (LookupError, ValueError):
        text = decode_text(page.data)
    is_binary = re.match(r"(image|audio|video|font)/(?!svg)|application/(pdf|zip|gzip)", page.media_type)
    is_unlabelled = page.media_type == "application/octet-stream" and text.encode() != page.data.replace(b"\r\n", b"\n")
    return None if page.data and (is_binary or is_unlabelled or "\0" in text) else text


def _saved(page: Page, downloads: str | os.PathLike[str] | None) -> str:
    what = f"{page.url} is {page.media_type}, {len(page.data):,} bytes"
    if downloads is None:
        raise ToolError(f"{what}, and there is no folder for downloads")
    # Named by its content, so that nothing is overwritten and no name from outside is trusted.
    name = re.sub(r"[^\w.-]", "_", page.url.name, flags=re.ASCII)[-80:]
    path = Path(downloads) / f"{hashlib.sha256(page.data).hexdigest()[:12]}-{name or 'file'}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(page.data)
    return f"{what}. It is saved as {path}."


def _markdown(html: bytes | str, base: str, charset: str | None = None) -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    soup = BeautifulSoup(html, "lxml", from_encoding=charset)
    if stated := soup.select_one("base[href]"):
        base = urljoin(base, str(stated["href"]))
    for hidden in soup(["script", "style", "noscript", "template", "svg"]):
        hidden.decompose()
    for name, attribute in (("a", "href"), ("img", "src")):
        for tag in soup.select(f"{name}[{attribute}]"):
            try:
                tag[attribute] = "" if str(tag[attribute]).startswith("data:") else urljoin(base, str(tag[attribute]))
            except ValueError:
                del tag[attribute]
    converter = MarkdownConverter(heading_style="ATX", escape_underscores=False, escape_asterisks=False)
    try:
        text = converter.convert_soup(soup)
    except RecursionError:
        text = soup.get_text("\n")
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def _feed(page: Page, limit: int) -> dict[str, object]:
    import feedparser

    # Given bytes, it would take them for a file's name or a URL to open.
    headers = {"content-location": str(page.url), "content-type": f"{page.media_type}; charset={page.charset or ''}"}
    found = feedparser.parse(io.BytesIO(page.data), response_headers=headers)
    if not (found.get("version") or found.entries):
        raise ToolError(f"{page.url} is not an RSS or Atom feed")
    items = [
        {
            "title": entry.get("title"),
            "link": entry.get("link"),
            "date": entry.get("published") or entry.get("updated"),
            "summary": one_line(_markdown(f"<p>{entry.get('summary', '')}</p>", str(page.url)), SUMMARY_CHARS),
        }
        for entry in found.entries[:limit]
    ]
    return {"title": found.feed.get("title"), "total": len(found.entries), "items": items}
