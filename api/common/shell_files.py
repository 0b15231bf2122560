"""The Shell's page and its files, which every assembly of it serves alike."""

from html import escape

from fastapi import Request
from starlette.responses import HTMLResponse, Response
from starlette.staticfiles import StaticFiles

from umwelten.api.common.pages import SANDBOXED
from umwelten.shell import PAGE

_FILES = StaticFiles(directory=PAGE)
FRESH = {"cache-control": "no-cache"}
# Only this server's own modules run. An authored Component may still fetch from, and show, what it likes.
_POLICY = "script-src 'self'; object-src 'none'; base-uri 'self'; form-action 'self'"


async def shell_file(path: str, request: Request) -> Response:
    response = await _FILES.get_response(path, request.scope)
    response.headers.update(FRESH | SANDBOXED if path.endswith(".html") else FRESH)
    return response


def shell_page(base: str, solo: str | None, framers: str) -> Response:
    headers = {"content-security-policy": f"{_POLICY}; frame-ancestors {framers}", "referrer-policy": "no-referrer"}
    return HTMLResponse(page_text(base, "solo" if solo else "whole", solo or ""), headers=headers | FRESH)


def page_text(base: str, mode: str, target: str) -> str:
    text = (PAGE / "index.html").read_text().replace("{base}", escape(base)).replace("{mode}", mode)
    return text.replace("{target}", escape(target))
