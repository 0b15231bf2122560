"""Markdown as Telegram's HTML, in parts that each fit a message and close their own tags."""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from markdown_it.tree import SyntaxTreeNode

from umwelten.channels.bots.markup import cut, parsed, table_as_text, units
from umwelten.channels.bots.outlet import Part

MOST_UNITS = 4096
# Telegram drops the formatting beyond this many.
MOST_ENTITIES = 100

# An @ in the path of a URL is no mention. One that ends a run may be, with a name in the next.
_MENTION = re.compile(r"https?://[\w-]+(?:\.[\w-]+)+(?::\d+)?/[\w./%~=&?#@+-]*|((?<!\w)@(?:\w+|$))")
_LINK = re.compile(r"(https?://|mailto:)\S{1,1000}", re.IGNORECASE)
_STYLES = {"strong": "b", "em": "i", "s": "s"}
_QUOTE = "blockquote"

Tags = tuple[str, ...]
"""Each as it stands between the brackets that open it, the outermost first."""


@dataclass(frozen=True)
class _Run:
    text: str
    tags: Tags = ()


def parts(text: str, *, is_markdown: bool = True) -> list[Part]:
    runs = list(_blocks(parsed(text).children, (), "", "\n\n")) if is_markdown else []
    if not any(run.text.strip() for run in runs):
        runs = list(_text(text, ()))
    found = []
    while runs:
        rest = "".join(run.text for run in runs)
        end = cut(rest, MOST_UNITS, lambda count: _fits(_slice(runs, 0, count)))  # noqa: B023 (it is called at once)
        if length := len(rest[:end].rstrip()):
            taken = _slice(runs, length - len(rest[:length].lstrip("\n")), length)
            found.append(Part(_as_html(taken), _as_plain(taken)))
        runs = _slice(runs, end, len(rest))
    return found


def _blocks(nodes: Sequence[SyntaxTreeNode], tags: Tags, indent: str, gap: str) -> Iterator[_Run]:
    for number, node in enumerate(nodes):
        if number:
            yield _Run(gap + ("" if node.type in ("fence", "code_block", "table") else indent), tags)
        match node.type:
            case "fence" | "code_block":
                language = re.fullmatch(r"[\w+#-]{1,30}", info := node.info.strip(), re.ASCII)
                code = (f'code class="language-{language[0]}"',) if language else ()
                heading = f"{info}\n" if info and not language else ""
                yield _Run((heading + node.content).removesuffix("\n"), ("pre", *code))
            case "table":
                yield _Run(table_as_text(node), ("pre",))
            case "hr":
                yield _Run("\N{EM DASH}" * 3, tags)
            case "blockquote":
                yield from _blocks(node.children, _with(tags, _QUOTE), indent, gap)
            case "bullet_list" | "ordered_list":
                for count, item in enumerate(node.children):
                    sign = f"{int(node.attrs.get('start', 1)) + count}." if node.type == "ordered_list" else "•"
                    yield _Run(f"\n{indent}{sign} " if count else f"{sign} ", tags)
                    yield from _blocks(item.children, tags, indent + "    ", "\n")
            case _:
                yield from _inline(node, _with(tags, "b") if node.type == "heading" else tags)


def _inline(parent: SyntaxTreeNode, tags: Tags) -> Iterator[_Run]:
    for node in parent.children:
        match node.type:
            case "text":
                yield from _text(node.content, tags)
            case "softbreak" | "hardbreak":
                yield _Run("\n", tags)
            case "code_inline":
                yield from _text(node.content, tags) if _href(tags) else [_Run(node.content, _as_code(tags))]
            case "link" | "image":
                url = str(node.attrs.get("href") or node.attrs.get("src") or "")
                is_link = bool(_LINK.fullmatch(url) and node.children and not _href(tags))
                yield from _inline(node, (*tags, f'a href="{html.escape(url)}"') if is_link else tags)
                yield from _text(f" ({url})" if url and not is_link and node.markup != "autolink" else "", tags)
            case "strong" | "em" if _is_not_meant(node):
                yield from (_Run(node.markup, tags), *_inline(node, tags), _Run(node.markup, tags))
            case _:
                yield from _inline(node, _with(tags, _STYLES[node.type]) if node.type in _STYLES else tags)


def _is_not_meant(emphasis: SyntaxTreeNode) -> bool:
    """As in `__init__.py` and `2*3*4`."""
    before = emphasis.previous_sibling
    follows_a_word = before and before.type == "text" and re.search(r"\w$", before.content, re.ASCII)
    return emphasis.markup == "__" or (emphasis.markup == "*" and bool(follows_a_word))


def _text(text: str, tags: Tags) -> Iterator[_Run]:
    """Telegram pings whoever is named with an @, except in code."""
    if _href(tags):
        yield _Run(_without_pings(text), tags)
        return
    at = 0
    for found in _MENTION.finditer(text):
        if found[1]:
            yield from (_Run(text[at : found.start()], tags), _Run(found[1], _as_code(tags)))
            at = found.end()
    yield _Run(text[at:], tags)


def _without_pings(text: str) -> str:
    return _MENTION.sub(lambda found: found[0].replace("@", "@\N{WORD JOINER}") if found[1] else found[0], text)


def _with(tags: Tags, tag: str) -> Tags:
    return tags if tag in tags else (*tags, tag)


def _as_code(tags: Tags) -> Tags:
    """Code can be in no other style."""
    return (_QUOTE, "code") if _QUOTE in tags else ("code",)


def _href(tags: Tags) -> str | None:
    return next((html.unescape(tag.split('"')[1]) for tag in tags if tag.startswith("a ")), None)


def _slice(runs: Sequence[_Run], start: int, end: int) -> list[_Run]:
    found, at = [], 0
    for run in runs:
        if at >= end:
            break
        if text := run.text[max(start - at, 0) : end - at]:
            found.append(_Run(text, run.tags))
        at += len(run.text)
    return found


def _fits(runs: Sequence[_Run]) -> bool:
    marked_up = _as_html(runs)
    return max(units(marked_up), units(_as_plain(runs))) <= MOST_UNITS and marked_up.count("</") <= MOST_ENTITIES


def _as_html(runs: Sequence[_Run]) -> str:
    pieces: list[str] = []
    opened: Tags = ()
    for run in (*runs, _Run("")):
        kept = max(count for count in range(len(opened) + 1) if opened[:count] == run.tags[:count])
        pieces += [f"</{tag.split()[0]}>" for tag in reversed(opened[kept:])]
        pieces += [*(f"<{tag}>" for tag in run.tags[kept:]), html.escape(run.text, quote=False)]
        opened = run.tags
    return "".join(pieces)


def _as_plain(runs: Sequence[_Run]) -> str:
    pieces = []
    for run, following in zip(runs, (*runs[1:], _Run("")), strict=True):
        url = _href(run.tags)
        pieces.append(f"{run.text} ({url})" if url and url not in (run.text, _href(following.tags)) else run.text)
    return _without_pings("".join(pieces))
