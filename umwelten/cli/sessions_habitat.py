"""`umwelten sessions habitat`: one Habitat's sessions, on this machine or behind a Gaia."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from umwelten.cli import checks, common, flags
from umwelten.cli import history_common as shared
from umwelten.cli.option_groups import with_groups
from umwelten.cli.tables import print_table
from umwelten.cli.transcripts import print_facts, print_messages
from umwelten.core.context import parse_arguments
from umwelten.infra.errors import ConfigError, InputError, one_line
from umwelten.infra.files import saving, write_atomically
from umwelten.infra.secret_shapes import scrubbed
from umwelten.infra.times import iso
from umwelten.sessions.beats import Beat, beats_of
from umwelten.sessions.export import beat_json, message_json, session_json
from umwelten.sessions.history import History, Reach
from umwelten.sessions.reading import Transcript
from umwelten.sessions.records import SourceMessage

habitat = common.command_group("Read a Habitat's sessions by beat, and try a beat again.")

Id = Annotated[str, typer.Argument(metavar="ID", help="The session's id, or its beginning.")]
Remote = Annotated[
    str | None,
    typer.Option("--habitat", metavar="ID", help="One of Gaia's, by GAIA_HOST and GAIA_TOKEN. This wakes it."),
]
BeatIndex = Annotated[int | None, typer.Option("--beat", min=0, metavar="INDEX", help="Only up to this beat.")]


@dataclass(frozen=True)
class Where:
    work_dir: flags.WorkDir = None
    sessions_dir: flags.SessionsDir = None
    remote: Remote = None

    def history(self) -> History:
        if self.remote is None:
            directory = checks.directory_to_read(self.work_dir, sessions_dir=self.sessions_dir)
            if not directory.sessions.is_dir():
                checks.check_folders(self.sessions_dir or directory.root)
            root = directory.sessions.parent if self.sessions_dir and not self.work_dir else directory.root
            return History._of_habitat(root, directory.sessions, Reach())
        from umwelten.sessions.remote import Remote

        if (gaia := Remote.configured()) is None:
            raise ConfigError("A habitat of Gaia's needs GAIA_HOST and GAIA_TOKEN")
        gaia.copy(self.remote)
        return History._of_habitat(None, gaia.folder_of(self.remote), Reach())

    def load(self, session_id: str) -> Transcript:
        is_whole = self.remote is None or session_id.removeprefix("habitat:").startswith(f"{self.remote}/")
        return self.history().load(session_id if is_whole else f"{self.remote}/{session_id}")


@habitat.command("list")
@with_groups
def list_sessions(where: Where, limit: flags.Limit = 20, as_json: flags.AsJson = False) -> None:
    """List its sessions, the latest first."""
    found = where.history().sessions(limit=limit)
    if as_json:
        return common.print_json(list(map(session_json, found)))
    return shared.print_sessions(found, with_projects=True) if found else common.report("There are no sessions.")


@habitat.command()
@with_groups
def show(where: Where, session_id: Id, as_json: flags.AsJson = False) -> None:
    """Show what a session is."""
    print_facts(where.load(session_id).session, as_json)


@habitat.command()
@with_groups
def beats(where: Where, session_id: Id, as_json: flags.AsJson = False) -> None:
    """List a session's beats: each message of the user's, with what followed."""
    found = list(map(beat_json, beats_of(where.load(session_id).messages)))
    if as_json:
        return common.print_json(found)
    rows = (
        [
            str(it["index"]),
            one_line(it["user"], 70),
            ", ".join(dict.fromkeys(it["tools"])),
            one_line(it["assistant"], 70),
        ]
        for it in found
    )
    return print_table(["BEAT", "USER", "TOOLS", "ANSWER"], rows, figures=[0])


@habitat.command()
@with_groups
def messages(
    where: Where,
    session_id: Id,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="The last N.")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Print a session's messages."""
    print_messages(where.load(session_id).messages[-(limit or 0) :], as_json)


@habitat.command()
@with_groups
def message(
    where: Where,
    session_id: Id,
    index: Annotated[str, typer.Argument(metavar="INDEX", help="The message's index, or its uuid.")],
    as_json: flags.AsJson = False,
) -> None:
    """Print one message in full."""
    everything = where.load(session_id).messages
    if (found := next((each for each in everything if index in (str(each.index), each.id)), None)) is None:
        raise InputError(f"There is no such message; the indexes go from 0 to {len(everything) - 1}")
    calls = (f"{call.name} {call.arguments}" for call in found.calls)
    common.print_json(message_json(found)) if as_json else shared.show("\n".join(filter(None, [found.text, *calls])))


@habitat.command()
@with_groups
def pull(where: Where, session_id: Id, beat: BeatIndex = None, output: flags.Output = None) -> None:
    """Write a session as one transcript with its secrets masked, which `replay` and `--file` read."""
    loaded = where.load(session_id).messages
    text = "".join(f"{_as_line(each)}\n" for each in loaded[: _beat(loaded, beat).messages[-1].index + 1])
    if output is None:
        return print(text, end="")
    with saving(output):
        write_atomically(output, text)
    return common.report(f"Wrote {output}.")


@habitat.command()
@with_groups
def replay(
    where: Where,
    given: Annotated[str, typer.Argument(metavar="ID|FILE", help="A session, or what `pull` wrote.")],
    beat: Annotated[
        int | None, typer.Option("--beat", min=0, metavar="INDEX", help="The beat to answer again. [default: the last]")
    ] = None,
    model: flags.ModelName = None,
    as_json: flags.AsJson = False,
) -> None:
    """Have a model answer a beat again, under the Habitat's persona. No tool runs, and the session stays as it is."""
    from umwelten.cli.conversations import copy_of, habitat_of

    is_file = Path(given).is_file()
    loaded = History.load_file(given) if is_file else where.load(given)
    chosen, place = _beat(loaded.messages, beat), habitat_of(loaded)
    if is_file and where.work_dir:
        place = (root := where.work_dir.expanduser().resolve()), where.sessions_dir or root / "sessions"

    async def answer() -> str:
        chat = await copy_of(loaded.messages[: chosen.messages[0].index + 1], model, place)
        return (await chat.generate_text()).content

    found = beat_json(chosen) | {"assistant": chosen.answer, "replayed": common.run_turns(answer())}
    if as_json:
        return common.print_json(scrubbed(found))
    return shared.show(f"[user]\n{chosen.messages[0].text}\n\n[then]\n{chosen.answer}\n\n[now]\n{found['replayed']}")


def _beat(messages: list[SourceMessage], index: int | None) -> Beat:
    found = beats_of(messages)
    if not found or (index or 0) >= len(found):
        raise InputError(f"There is no such beat; the session has {len(found)}, counted from 0")
    return found[-1 if index is None else index]


def _as_line(message: SourceMessage) -> str:
    """As a Habitat's transcript has it."""
    said, time = message_json(message), message.time and iso(message.time)
    if message.role == "system":
        return json.dumps({"type": "umwelten_compaction", "createdAt": time, "summary": said["text"]})
    blocks = [{"type": "text", "text": said["text"]}] if said["text"] else []
    blocks += [
        {
            "type": "tool_use",
            "id": it["id"],
            "name": it["name"],
            "input": parse_arguments(it["arguments"]) or it["arguments"],
        }
        for it in said.get("calls", ())
    ]
    if message.role == "tool":
        blocks = [
            {
                "type": "tool_result",
                "tool_use_id": message.call_id,
                "content": said["text"],
                "is_error": message.is_error,
            }
        ]
    role = "assistant" if message.role == "assistant" else "user"
    return json.dumps(
        {"type": role, "uuid": message.id, "timestamp": time, "message": {"role": role, "content": blocks}}
    )
