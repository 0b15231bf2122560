"""Markdown in parts that each fit a Discord message, with a block of code closed and opened again at a cut."""

import re

from umwelten.channels.bots.markup import cut, lines_of, parsed, table_as_text, units
from umwelten.channels.bots.outlet import Part

MOST_UNITS = 2000

_FENCE = "```"
_CLOSING = f"\n{_FENCE}"
_FENCES = re.compile(r"`{3,}(?:([\w+#-]{1,30})(?=\n))?")
_CODE = re.compile(r"`{3,}.*?(`{3,}|\Z)|`[^`\n]*`", re.DOTALL)
_SIGNS = re.compile(r"https?://\S+|([\\*_~|`\[<]|^[#>-])", re.MULTILINE)


def parts(text: str, *, is_markdown: bool = True) -> list[Part]:
    rest = _in_discords_dialect(text) if is_markdown else escaped(text)
    found = []
    while rest := rest.strip("\n").rstrip():
        head, rest = _take(rest)
        if head.strip():
            found.append(Part(head, head))
    return found


def escaped(text: str) -> str:
    return _SIGNS.sub(lambda found: f"\\{found[1]}" if found[1] else found[0], text)


def _take(text: str) -> tuple[str, str]:
    if len(text) <= MOST_UNITS and units(whole := text + (_CLOSING if _open_block(text) else "")) <= MOST_UNITS:
        return whole, ""
    end = cut(text, MOST_UNITS, lambda count: units(text[:count]) <= MOST_UNITS - len(_CLOSING))
    head, rest = text[:end], text[end:]
    if block := _open_block(head):
        if block.start() and not head[block.end() :].strip():
            return head[: block.start()].rstrip(), text[block.start() :]
        if ending := re.match(r"\s*`{3,}", rest):
            return head.removesuffix("\n") + _CLOSING, rest[ending.end() :]
        return head.removesuffix("\n") + _CLOSING, f"{_FENCE}{block[1] or ''}\n{rest}"
    paragraph = _CODE.sub("", head).rpartition("\n\n")[2]
    if paragraph.count("**") % 2 and "**" in rest.partition("\n\n")[0]:
        return f"{head.rstrip()}**", f"**{rest.lstrip()}"
    return head.rstrip(), rest


def _open_block(text: str) -> re.Match[str] | None:
    """To Discord, any three backticks begin or end one."""
    fences = list(_FENCES.finditer(text))
    return fences[-1] if len(fences) % 2 else None


def _in_discords_dialect(markdown: str) -> str:
    """It has no tables, and no fences of tildes."""
    lines = lines_of(markdown)
    for node in reversed(parsed(markdown).children):
        if node.type == "table" and node.map:
            lines[node.map[0] : node.map[1]] = [_FENCE, table_as_text(node), _FENCE]
        elif node.type == "fence" and node.map and node.markup.startswith("~") and _FENCE not in node.content:
            lines[node.map[0] : node.map[1]] = [f"{_FENCE}{node.info.strip()}\n{node.content}{_FENCE}"]
    return "\n".join(lines)
