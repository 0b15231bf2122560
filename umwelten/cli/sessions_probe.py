"""`umwelten sessions probe`."""

from typing import Annotated

import typer

from umwelten.channels.terminal.text import spend_line
from umwelten.cli import common, flags
from umwelten.cli import history_common as shared
from umwelten.infra.errors import one_line

commands = common.command_group()


@commands.command()
def probe(
    session_id: shared.SessionId = None,
    project: shared.Project = None,
    model: flags.ModelName = None,
    names: Annotated[
        list[str] | None,
        typer.Option("--probe", metavar="NAME", help="Only this annotation or compaction strategy. Repeatable."),
    ] = None,
    questions: Annotated[
        list[str] | None, typer.Option("--ask", metavar="TEXT", help="An annotation of your own. Repeatable.")
    ] = None,
    as_json: flags.AsJson = False,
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
        common.print_json(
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
