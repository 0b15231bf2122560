"""What the browser shows of an Exploration, as text that can never be markup."""

from collections.abc import Iterator, Sequence

from rich.text import Text
from textual.content import Content

from umwelten.channels.terminal.text import counted, escaped, harmless
from umwelten.infra.errors import one_line
from umwelten.infra.secret_shapes import scrubbed
from umwelten.knowledge.explorations import Exploration
from umwelten.sessions.history import Hit
from umwelten.sessions.passages import plain_arguments
from umwelten.sessions.query import Term, folded
from umwelten.sessions.records import SourceMessage, SourceSession

MESSAGE_CHARS = 6000
TOOL_CHARS = 160
AROUND_A_MATCH = 300
_SPEAKERS = {"user": ("User", "bold cyan"), "assistant": ("Assistant", "bold green"), "system": ("Summary", "bold")}


def text(words: str, style: str = "") -> Text:
    return Text(harmless(scrubbed(words)), style, overflow="fold", tab_size=4)


def facts_of(session: SourceSession) -> str:
    day = session.ended.astimezone().date().isoformat() if session.ended else ""
    project = (session.project or "").rstrip("/").rpartition("/")[2]
    return " · ".join(filter(None, [day, session.source, project, counted(session.messages, "message")]))


def listed(exploration: Exploration, hit: Hit | None) -> Content:
    name = one_line(text(exploration.name).plain, 120)
    if exploration.kind != "default":
        kind = "Saved" if exploration.kind == "saved" else "All that was found"
        return Content.assemble(
            (name, "bold $text-accent"), "\n", (f"{kind} · {counted(len(exploration.sessions), 'session')}", "dim")
        )
    parts: list[str | tuple[str, str]] = [(name, "bold"), "\n", (harmless(facts_of(exploration.sessions[0])), "dim")]
    if snippet := next((each for each in hit.snippets if each.kind != "title"), None) if hit else None:
        [(before, _), *rest] = snippet.parts()
        parts += ["\n", harmless(before if len(before) < 14 else f"…{before[-12:]}")]
        parts += [(harmless(words), "$text-warning" if is_match else "") for words, is_match in rest]
    return Content.assemble(*parts)


def name_of(exploration: Exploration) -> str:
    return one_line(exploration.name, 80) + f" ({counted(len(exploration.sessions), 'session')})" * (
        exploration.kind != "default"
    )


def members(exploration: Exploration) -> Text:
    lines = [
        Text.assemble(text(one_line(it.name, 200), "bold"), "\n", text(facts_of(it), "dim"))
        for it in exploration.sessions
    ]
    lines += [text(f"{each} is not on this machine", "dim") for each in exploration.missing]
    return Text("\n\n").join(lines)


def has_match(message: SourceMessage, terms: Sequence[Term]) -> bool:
    said = folded(
        "\n".join([message.text, message.reasoning, *(plain_arguments(it.arguments) for it in message.calls)])
    )
    return any(term.pattern.search(said) for term in terms)


def transcript(messages: Sequence[SourceMessage], terms: Sequence[Term]) -> Text:
    return Text("\n").join(line for place, each in enumerate(messages) for line in _lines(each, terms, place))


def _lines(message: SourceMessage, terms: Sequence[Term], place: int) -> Iterator[Text]:
    if message.role == "tool":
        yield _marked("  └ ", message.text, terms, TOOL_CHARS, "red" if message.is_error else "dim")
        return
    speaker, style = _SPEAKERS[message.role]
    yield Text.assemble("\n" * bool(place), (speaker, style), (f" #{message.index}", "dim"))
    if any(term.pattern.search(folded(message.reasoning)) for term in terms):
        yield _marked("  thinks: ", message.reasoning, terms, TOOL_CHARS, "dim italic")
    if message.text:
        yield _marked("", message.text, terms, MESSAGE_CHARS, "")
    for call in message.calls:
        yield _marked(f"  {one_line(call.name, 60)} ", plain_arguments(call.arguments), terms, TOOL_CHARS, "dim")


def _marked(label: str, words: str, terms: Sequence[Term], most: int, style: str) -> Text:
    """Its beginning, and the place of a match that lies beyond that."""
    whole = text(words).plain
    whole = " ".join(whole.split()) if label else whole
    starts = [found.start() for term in terms if (found := term.pattern.search(folded(whole)))]
    shown = whole[:most] + "…" * (len(whole) > most)
    if late := [start for start in starts if start > most - 20 and len(whole) > most]:
        shown += whole[max(late[0] - AROUND_A_MATCH // 4, 0) :][:AROUND_A_MATCH] + "…"
    marked = Text(shown, style, tab_size=4)
    for found in (each for term in terms for each in term.pattern.finditer(folded(shown))):
        marked.stylize("not dim bold reverse yellow", *found.span())
    return Text.assemble(text(label, style), marked)


def diff(lines: str) -> Text:
    """Nothing in it can hide, since this is what a person agrees to."""
    styles = {"+": "green", "@": "cyan"}
    shown = (escaped(line.expandtabs(4)) for line in scrubbed(lines).split("\n"))
    return Text("\n").join(Text(line, styles.get(line[:1], "dim")) for line in shown)
