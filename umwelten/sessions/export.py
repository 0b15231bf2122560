"""A session as JSON, Markdown or one HTML page that needs nothing else. Secrets are masked in all three."""

import html
import json
import re
from collections.abc import Iterator
from dataclasses import asdict, replace

from umwelten.infra.errors import InputError, one_line
from umwelten.infra.json_types import Json
from umwelten.infra.secret_shapes import scrubbed
from umwelten.infra.times import iso
from umwelten.sessions.beats import Beat
from umwelten.sessions.history import Hit
from umwelten.sessions.reading import Transcript, printable
from umwelten.sessions.records import SourceMessage, SourceSession

SPEAKERS = {"user": "User", "assistant": "Assistant", "system": "Summary", "tool": "Result"}
BEAT_CHARS = 500
FORMATS = {"markdown": "markdown", "md": "markdown", "json": "json", "html": "html", "htm": "html"}

_STYLE = """
:root { color-scheme: light dark; --line: light-dark(#d9dce1, #383c44); --soft: light-dark(#f3f4f6, #22252b); }
body { font: 16px/1.55 system-ui, sans-serif; max-width: 52rem; margin: 2rem auto; padding: 0 1rem; }
body, td { overflow-wrap: anywhere; }
h1 { font-size: 1.4rem; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .1rem 1rem; font-size: .9rem; }
dd { margin: 0; }
dt, header, header a, summary { color: light-dark(#5b616b, #a0a6b0); }
article { margin: 1rem 0; }
article.user { background: var(--soft); border-left: 3px solid #4c7fd9; border-radius: 6px; padding: .6rem 1rem; }
article.user div, pre { white-space: pre-wrap; }
article.tool { margin-top: -.6rem; }
article:target { outline: 2px solid #d9a44c; outline-offset: 4px; }
header, summary { font-size: .85rem; }
header a { text-decoration: none; }
summary { cursor: pointer; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.failed summary { color: light-dark(#b3261e, #f2918a); }
pre { background: var(--soft); border-radius: 6px; padding: .6rem .8rem; font-size: .82rem; }
table { border-collapse: collapse; }
td, th { border: 1px solid var(--line); padding: .2rem .6rem; }
"""


def session_json(session: SourceSession, *, priced: bool = False) -> Json:
    found = session.model_copy(update={"path": printable(session.path)})
    facts = found.model_dump(mode="json", exclude={"key", "fingerprint", "reported_dollars"})
    facts = {"id": facts.pop("id"), **facts, "token_usage": session.total_usage.model_dump()}
    if priced:
        from umwelten.sessions.costs import dollars_of  # a search prints no price, and is spared this import

        facts["dollars"] = dollars_of(session)
    return facts | scrubbed({name: facts[name] for name in ("title", "first_prompt")})


def message_json(message: SourceMessage, most_chars: int | None = None) -> Json:
    def shown(text: str) -> str:
        text = scrubbed(text)
        return text if most_chars is None or len(text) <= most_chars else f"{text[:most_chars]}…"

    found = {"index": message.index, "role": message.role, "time": message.time and iso(message.time)}
    calls = [{"id": call.id, "name": call.name, "arguments": shown(call.arguments)} for call in message.calls]
    more = {"reasoning": shown(message.reasoning), "calls": calls}
    more |= {name: getattr(message, name) for name in ("call_id", "tool", "is_error", "model", "id")}
    return found | {"text": shown(message.text)} | {name: value for name, value in more.items() if value}


def hit_json(hit: Hit, *, is_brief: bool = False) -> Json:
    session, snippets = session_json(hit.session), [asdict(each) for each in hit.snippets]
    if is_brief:
        session = {name: session[name] for name in ("id", "project", "ended")} | {
            "title": session["title"] or session["first_prompt"]
        }
        return session | {"snippets": [{"index": each.message, "text": each.text} for each in hit.snippets]}
    return session | {"score": float(f"{hit.score:.4g}"), "snippets": snippets, "missing": list(hit.missing)}


def beat_json(beat: Beat) -> Json:
    asked = beat.messages[0]
    said = {
        "user": one_line(scrubbed(asked.text), BEAT_CHARS),
        "assistant": one_line(scrubbed(beat.answer), BEAT_CHARS),
    }
    return {
        "index": beat.index,
        "message": asked.index,
        "time": asked.time and iso(asked.time),
        **said,
        "tools": beat.tools,
    }


def checked_format(given: str) -> str:
    if (kind := FORMATS.get(given.strip().lower())) is None:
        raise InputError(f'A session is exported as markdown, json or html, not as "{one_line(given, 40)}"')
    return kind


def export_session(
    transcript: Transcript, format: str = "markdown", *, tool_calls: bool = True, metadata: bool = True
) -> str:
    """`format` is `markdown`, `json` or `html`."""
    kind = checked_format(format)
    kept = transcript.messages
    if not tool_calls:
        kept = [replace(each, calls=[]) for each in kept if each.role != "tool" and each.text]
    session, messages = session_json(transcript.session, priced=True), list(map(message_json, kept))
    if kind == "json":
        return (
            json.dumps(
                ({"session": session} if metadata else {}) | {"messages": messages}, indent=2, ensure_ascii=False
            )
            + "\n"
        )
    title, facts = one_line(scrubbed(transcript.session.name), 120), facts_of(session) if metadata else {}
    if kind == "html":
        return _page(title, facts, messages)
    listed = "\n".join(f"- {name}: {_code(value)}" for name, value in facts.items())
    parts = [f"# {html.escape(title, quote=False)}", listed, *(part for each in messages for part in _markdown(each))]
    return "\n\n".join(filter(None, parts)) + "\n"


def facts_of(session: Json) -> dict[str, str]:
    """For a person, from what `session_json` gives."""
    usage, dollars = session["token_usage"], session.get("dollars")
    tokens = (
        f"{usage['prompt_tokens']:,} in ({usage['cached_tokens']:,} from the cache), {usage['completion_tokens']:,} out"
    )
    facts = {
        "Session": session["id"],
        "Project": session["project"],
        "Branch": session["branch"],
        "Parent": session["parent_id"],
        "Started": session["started"],
        "Ended": session["ended"],
        "Messages": f"{session['messages']:,}, of which {session['prompts']:,} are the user's",
        "Tool calls": f"{sum(session['tools'].values()):,}",
        "Models": ", ".join(session["usage"]),
        "Tokens": tokens if usage["total"] else "not recorded",
        "Cost": "unknown" if dollars is None else f"${dollars:,.4f}",
        "Not read": "; ".join(f"{count:,} \u00d7 {kind}" for kind, count in session["problems"].items()),
    }
    return {name: value for name, value in facts.items() if value}


def _markdown(message: Json) -> Iterator[str]:
    if message["role"] == "tool":
        yield f"{'Error' if message.get('is_error') else 'Result'} of {_code(message.get('tool', 'a tool'))}:"
        yield _fenced(message["text"])
        return
    yield f"## {SPEAKERS[message['role']]} (#{message['index']})"
    if reasoning := message.get("reasoning"):
        yield "\n".join(f"> {line}".rstrip() for line in reasoning.split("\n"))
    # A code block that a message leaves open would swallow the rest.
    yield message["text"] + "\n```" * (len(re.findall(r"(?m)^ {0,3}```", message["text"])) % 2)
    for call in message.get("calls", ()):
        yield from (f"Calls {_code(call['name'])}:", _fenced(call["arguments"]))


def _ticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])


def _fenced(text: str) -> str:
    return f"{_ticks(text, 3)}\n{text}\n{_ticks(text, 3)}"


def _code(text: str) -> str:
    pad = " " * ("`" in text)
    return f"{_ticks(text, 1)}{pad}{' '.join(text.split())}{pad}{_ticks(text, 1)}"


def _page(title: str, facts: dict[str, str], messages: list[Json]) -> str:
    from markdown_it import MarkdownIt

    # Markup in a message stays text, and no picture is fetched from anywhere.
    parser = (
        MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"]).disable("image")
    )
    text = html.escape

    def folded(label: str, content: str) -> str:
        summary = text(f"{label}: {one_line(content, 140)}")
        return f"<details><summary>{summary}</summary><pre>{text(content)}</pre></details>"

    def article(message: Json) -> str:
        role, index, parts = message["role"], message["index"], []
        if role == "tool":
            parts.append(folded("Error" if message.get("is_error") else "Result", message["text"]))
        else:
            about = " · ".join(
                filter(None, [SPEAKERS[role], message.get("model"), (message["time"] or "")[:19].replace("T", " ")])
            )
            parts.append(f'<header>{text(about)} <a href="#m{index}">#{index}</a></header>')
            parts += [folded("Reasoning", message["reasoning"])] if "reasoning" in message else []
            parts.append(f"<div>{text(message['text']) if role == 'user' else parser.render(message['text'])}</div>")
            parts += [folded(call["name"], call["arguments"]) for call in message.get("calls", ())]
        classes = role + " failed" * message.get("is_error", False)
        return f'<article id="m{index}" class="{classes}">{"".join(parts)}</article>'

    listed = "".join(f"<dt>{name}</dt><dd>{text(value)}</dd>" for name, value in facts.items())
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    head += "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
    head += f'<meta name="referrer" content="no-referrer"><title>{text(title)}</title><style>{_STYLE}</style>'
    body = "\n".join([f"<h1>{text(title)}</h1><dl>{listed}</dl>", *map(article, messages)])
    return f"<!doctype html>\n<html><head>{head}</head>\n<body>\n{body}\n</body></html>\n"
