"""The few pages that a person sees while signing in, and the policy for pages that others wrote."""

from html import escape

from starlette.responses import HTMLResponse

# Such a page runs as a stranger to this origin, and so cannot act as the person who opens it.
SANDBOXED = {"content-security-policy": "sandbox allow-scripts allow-forms allow-popups allow-downloads"}

_STYLE = (
    "body{font:16px/1.5 system-ui,sans-serif;max-width:32rem;margin:12vh auto;padding:0 1rem;color-scheme:light dark}"
    ":root{color-scheme:light dark}input,button{font:inherit;padding:.5rem;margin:.3rem 0}input{width:95%}"
)
_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "referrer-policy": "same-origin",
}


def page(title: str, text: str, *, markup: str = "", status: int = 200) -> HTMLResponse:
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{escape(title)}</title>'
    body = f"<h1>{escape(title)}</h1><p>{escape(text)}</p>{markup}"
    return HTMLResponse(f'<!doctype html><html lang="en">{head}<style>{_STYLE}</style>{body}</html>', status, _HEADERS)
