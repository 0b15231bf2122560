"""`umwelten sessions explorations`, `learnings`, `probe` and `schedule`."""

import hashlib
import json
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from umwelten.channels.terminal.text import counted, spend_line
from umwelten.cli import common
from umwelten.cli import history_common as shared
from umwelten.cli.tables import print_table
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.secret_shapes import scrubbed
from umwelten.infra.settings import settings
from umwelten.knowledge.learnings import KINDS, LearningKind, append_learning, learnings_in
from umwelten.sessions.export import session_json
from umwelten.sessions.lines import json_text
from umwelten.sessions.sources.habitat import LIVE

if TYPE_CHECKING:
    from umwelten.knowledge.explorations import Exploration

commands = common.command_group()
explorations = common.command_group("Keep sessions that belong together under a name.")
learnings = common.command_group("Note down, and list, what was learned in a session.")
commands.add_typer(explorations, name="explorations")
commands.add_typer(learnings, name="learnings")

Name = Annotated[str, typer.Argument(metavar="NAME")]


@explorations.command("list")
def list_explorations(project: shared.Project = None, as_json: common.AsJson = False) -> None:
    """List the project's saved Explorations."""
    found = shared.open_knowledge(project).explorations()
    if as_json:
        return shared.print_json(list(map(_as_json, found)))
    rows = [[each.name, str(len(each.sessions)), str(len(each.missing))] for each in found]
    return (
        print_table(["NAME", "SESSIONS", "NOT HERE"], rows, figures=[1, 2])
        if rows
        else common.report("There are none.")
    )


@explorations.command()
def show(name: Name, project: shared.Project = None, as_json: common.AsJson = False) -> None:
    """List an Exploration's sessions."""
    found = shared.open_knowledge(project).exploration(name)
    shared.print_json(_as_json(found)) if as_json else shared.print_sessions(found.sessions, with_projects=True)
    if found.missing:
        common.report(f"Not on this machine: {', '.join(found.missing)}.")


@explorations.command()
def save(
    name: Name, session_ids: Annotated[list[str], typer.Argument(metavar="ID...")], project: shared.Project = None
) -> None:
    """Save sessions as an Exploration, or add them to one. `umwelten search --save` saves a search's."""
    saved = shared.open_knowledge(project).save_exploration(name, session_ids)
    common.report(f"{saved.path} has {counted(len(saved.sessions), 'session')}.")


def _as_json(exploration: "Exploration") -> dict[str, object]:
    found = {"name": exploration.name, "path": str(exploration.path), "missing": exploration.missing}
    return found | {"sessions": list(map(session_json, exploration.sessions))}


@learnings.command()
def append(
    kind: Annotated[str, typer.Option(metavar="NAME", help=f"{', '.join(KINDS)}.")],
    payload: Annotated[str, typer.Option(metavar="TEXT", help="JSON, or plain text.")],
    session_id: shared.SessionId = None,
    project: shared.Project = None,
    session_dir: shared.SessionDir = None,
) -> None:
    """Note down a learning. The same one again changes nothing."""
    if not payload.strip():
        raise InputError("The payload is empty")
    try:
        value = json.loads(payload) if payload.lstrip()[0] in '{["' else payload
    except (ValueError, RecursionError) as error:
        if payload.lstrip()[0] == "{":
            raise InputError(f"The payload begins as JSON, and is not: {one_line(error)}") from None
        value = payload
    row_id = str(uuid.uuid5(uuid.NAMESPACE_OID, json.dumps([kind, value], sort_keys=True)))
    append_learning(_folder_of(session_id, project, session_dir), _kind(kind), value, row_id)
    print(row_id)


@learnings.command("list")
def list_learnings(
    session_id: shared.SessionId = None,
    project: shared.Project = None,
    session_dir: shared.SessionDir = None,
    kind: Annotated[str | None, typer.Option(metavar="NAME", help="Only this kind.")] = None,
    as_json: common.AsJson = False,
) -> None:
    """List a session's learnings."""
    folder = _folder_of(session_id, project, session_dir)
    found = [
        {"kind": it, **row} for it in ([_kind(kind)] if kind else KINDS) for row in learnings_in(folder / f"{it}.jsonl")
    ]
    if as_json:
        return shared.print_json(scrubbed(found))
    rows = [
        [str(it["kind"]), str(it.get("createdAt", ""))[:10], scrubbed(json_text(it.get("payload")))] for it in found
    ]
    return print_table(["KIND", "DAY", "LEARNED"], rows, whole=[0, 1]) if rows else common.report("There are none.")


def _kind(given: str) -> LearningKind:
    if (name := given.replace("-", "_")) not in KINDS:
        raise InputError(f'--kind is one of {", ".join(KINDS)}, not "{one_line(given, 40)}"')
    return name


def _folder_of(session_id: str | None, project: Path | None, session_dir: Path | None) -> Path:
    """Another tool's folders are only read, so the learnings of its sessions lie in Umwelten's home."""
    if session_dir:
        if not session_dir.expanduser().is_dir():
            raise InputError(f"There is no folder {session_dir}")
        return session_dir.expanduser()
    session = shared.open_session(session_id, project).session
    if session.source == "habitat" and session.project and Path(session.path).name == LIVE:
        return Path(session.path).parent
    name = hashlib.sha256(session.id.encode()).hexdigest()[:16]
    return settings().home / "learnings" / session.source.removesuffix("-code") / name


@commands.command()
def probe(
    session_id: shared.SessionId = None,
    project: shared.Project = None,
    model: shared.Model = None,
    names: Annotated[
        list[str] | None,
        typer.Option("--probe", metavar="NAME", help="Only this annotation or compaction strategy. Repeatable."),
    ] = None,
    questions: Annotated[
        list[str] | None, typer.Option("--ask", metavar="TEXT", help="An annotation of your own. Repeatable.")
    ] = None,
    as_json: common.AsJson = False,
) -> None:
    """Run Probes on a session at once: title, intent, done, open-loops and two baselines. Exits with 1 if one fails."""
    from umwelten.cli.conversations import conversation_of
    from umwelten.knowledge.probes import DEFAULT_PROBES, Annotation, Baseline, ProbeResult, fan_out

    known, transcript = {each.name: each for each in DEFAULT_PROBES}, shared.open_session(session_id, project)
    chosen = [known.get(each) or Baseline(each) for each in names or ()]
    chosen += [Annotation(one_line(each, 40), each) for each in questions or ()]

    async def run() -> list[ProbeResult]:
        return await fan_out(await conversation_of(transcript, model), chosen or DEFAULT_PROBES)

    results = common.run_turns(run())
    if as_json:
        plain = ("name", "kind", "text", "seconds", "shared_prefix", "error")
        spends = (
            {"token_usage": it.token_usage.model_dump(), "dollars": it.cost and it.cost.total_cost} for it in results
        )
        shared.print_json(
            [{name: getattr(it, name) for name in plain} | spend for it, spend in zip(results, spends, strict=True)]
        )
    for each in [] if as_json else results:
        facts = [
            each.kind,
            f"{each.seconds:.1f} s",
            spend_line(each.token_usage, each.cost),
            "shared prefix" * each.shared_prefix,
        ]
        shared.show(
            f"{each.name} ({' · '.join(filter(None, facts))})\n{f'failed: {each.error}' if each.error else each.text}\n"
        )
    raise typer.Exit(1 if any(each.error for each in results) else 0)


@commands.command()
def schedule(
    work: Annotated[str, typer.Argument(metavar="digest|reflect")],
    cron: Annotated[str, typer.Option(metavar="CRON", help='Such as "0 3 * * *" or @weekly.')] = "@daily",
    timezone: Annotated[str, typer.Option(metavar="ZONE")] = "UTC",
    project: shared.Project = None,
    question: Annotated[
        str | None, typer.Option(metavar="TEXT", help="For reflect. [default: the most useful lesson]")
    ] = None,
    since: Annotated[str, typer.Option(metavar="WHEN", help="For reflect: how far back it reads.")] = "7d",
    budget_dollars: common.BudgetDollars = None,
    work_dir: common.WorkDir = None,
) -> None:
    """Have a Habitat digest or reflect on a project by the clock. What it proposes waits for `umwelten promote`."""
    from umwelten.core.timetable import Timetable
    from umwelten.habitat.config import editing_config
    from umwelten.habitat.work_directory import WorkDirectory
    from umwelten.sessions.history import when

    if work not in ("digest", "reflect"):
        raise InputError(f'A schedule can digest or reflect, not "{one_line(work, 40)}"')
    folder, directory = (
        shared.open_knowledge(project).project,
        WorkDirectory.locate(work_dir, None, "HABITAT", common.DEFAULT_WORK_DIR),
    )
    name = f"{work}-{one_line(folder.name, 60)}-{hashlib.sha256(bytes(folder)).hexdigest()[:4]}"
    Timetable(name, cron, timezone), when(since)
    given = {"project": str(folder), "budgetDollars": budget_dollars} | (
        {"question": question, "since": since} if work == "reflect" else {}
    )
    entry = {"name": name, "cron": cron, "timezone": timezone, "tool": f"knowledge_{work}"}
    directory.prepare(onboard=True)
    with editing_config(directory.config_file) as config:
        listed = config["schedules"] = config.get("schedules") or []
        if not (known := [each for each in listed if isinstance(each, dict) and each.get("name") == name]):
            listed.append(entry)
        (known or [entry])[0].update(entry, args={key: value for key, value in given.items() if value is not None})
        if folder != directory.root:
            config["historyProjects"] = list(dict.fromkeys([*(config.get("historyProjects") or ()), str(folder)]))
    common.report(
        f"{directory.config_file} has the schedule {name}. It fires while `umwelten worker` or `habitat serve` runs."
    )
