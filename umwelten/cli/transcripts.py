"""A Source Session on a terminal."""

import json
import sys
from collections.abc import Iterable

from umwelten.cli import common
from umwelten.cli import history_common as shared
from umwelten.infra.errors import one_line
from umwelten.infra.files import decode_text
from umwelten.infra.secret_shapes import scrubbed
from umwelten.sessions.blocks import messages_in
from umwelten.sessions.export import facts_of, message_json, session_json
from umwelten.sessions.lines import MISSHAPEN, Record
from umwelten.sessions.passages import plain_arguments
from umwelten.sessions.records import SourceMessage, SourceSession

TOOL_CHARS = 200


def print_facts(session: SourceSession, as_json: bool) -> None:
    found = session_json(session, priced=True)
    if as_json:
        return common.print_json(found)
    named = {"Title": found["title"], "First prompt": found["first_prompt"], **facts_of(found), "File": found["path"]}
    return shared.show("\n".join(f"{name + ':':<14}{value}" for name, value in named.items() if value))


def print_messages(messages: Iterable[SourceMessage], as_json: bool) -> None:
    if as_json:
        return common.print_json(list(map(message_json, messages)))
    for message in messages:
        _print(
            message, f"#{message.index} {message.role}" + (f" · {shared.local(message.time)}" if message.time else "")
        )
    return None


def print_stream(lines: Iterable[bytes]) -> None:
    """A line that is not such a record is passed on as it is."""
    for line in filter(None, (decode_text(each).strip() for each in lines)):
        try:
            _print_record(json.loads(line))
        except MISSHAPEN:
            shared.show(line)
        sys.stdout.flush()


def _print_record(record: Record) -> None:
    if (kind := record["type"]) in ("user", "assistant"):
        for message in list(messages_in(kind, record["message"]["content"], None)):
            _print(message, message.role)
    elif kind == "result":
        facts = ["failed" if record.get("is_error") else "done"]
        facts += [f"{record['duration_ms'] / 1000:.1f} s"] if "duration_ms" in record else []
        facts += [f"${record['total_cost_usd']:.4f}"] if "total_cost_usd" in record else []
        shared.show("\n" + " · ".join(facts))


def _print(message: SourceMessage, heading: str) -> None:
    if message.role == "tool":
        return shared.show(
            f"  {'failed' if message.is_error else 'result'}: {one_line(scrubbed(message.text), TOOL_CHARS)}"
        )
    calls = (f"  {it.name} {one_line(scrubbed(plain_arguments(it.arguments)), TOOL_CHARS)}" for it in message.calls)
    return shared.show("\n".join(["", f"[{heading}]", *filter(None, [message.text]), *calls]))
