"""`umwelten usage`."""

import asyncio
import itertools
import typing
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated

import typer
from sqlalchemy import Connection

from umwelten.channels.terminal.text import dollars
from umwelten.cli import checks, common, flags
from umwelten.cli.stores import Where, hosts
from umwelten.cli.tables import print_table
from umwelten.core.store.usage import Heading, Total, entries, entries_of_evaluations

HEADINGS: tuple[Heading, ...] = typing.get_args(Heading)
SHOWN_ROWS = 20

Totals = dict[tuple[str | None, ...], Total]

commands = common.command_group()


@commands.command()
def usage(
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LIST",
            help=f"Add up by these, with commas: {', '.join(HEADINGS)}. [default: each in turn]",
            autocompletion=lambda: list(HEADINGS),
        ),
    ] = None,
    since: flags.Since = None,
    until: flags.Until = None,
    work_dir: Where = None,
    as_json: flags.AsJson = False,
) -> None:
    """Show tokens and spend: of every model call, retries, compaction, memory and evaluations included."""
    groupings = [_headings(each) for each in by or HEADINGS]
    start, end = checks.period_from(since, until)
    tables: dict[tuple[Heading, ...], Totals] = {each: defaultdict(Total) for each in [(), *groupings]}

    def add_up(tx: Connection) -> None:
        for headings, total in itertools.chain(entries(tx, start, end), entries_of_evaluations(tx, start, end)):
            for grouping, totals in tables.items():
                totals[tuple(headings[name] for name in grouping)].add(total)

    async def gather() -> None:
        for host in await hosts(work_dir):
            await host.database.read(add_up)

    asyncio.run(gather())
    whole = tables.pop(())[()]
    if as_json:
        parts = {
            ",".join(grouping): [
                dict(zip(grouping, key, strict=True)) | _as_json(total) for key, total in _ordered(grouping, totals)
            ]
            for grouping, totals in tables.items()
        }
        common.print_json({"total": _as_json(whole), **parts})
    elif not whole.requests:
        common.report("Nothing has been used" + (" in that time." if since or until else "."))
    else:
        for grouping, totals in tables.items():
            _print(grouping, totals, whole, most=None if by else SHOWN_ROWS)
        if whole.unpriced_requests:
            common.report(f"? stands for {whole.unpriced_requests:,} requests to models whose price is unknown.")


def _headings(given: str) -> tuple[Heading, ...]:
    if not (names := checks.headings_from(given, HEADINGS)):
        checks.check_choice("--by", given, HEADINGS)
    return typing.cast("tuple[Heading, ...]", tuple(names))


def _ordered(grouping: Sequence[Heading], totals: Totals) -> list[tuple[tuple[str | None, ...], Total]]:
    """The newest day first, and otherwise the dearest."""
    rows = sorted(totals.items(), key=lambda row: (_micros(row[1]), row[1].spend.usage.total), reverse=True)
    return sorted(rows, key=lambda row: str(row[0][0]), reverse=True) if grouping[0] == "day" else rows


def _micros(total: Total) -> int:
    return total.spend.cost.total_micros if total.spend.cost else 0


def _as_json(total: Total) -> dict[str, object]:
    """`cost` is null if any of it is unknown, and `known_cost` is the rest."""
    known = _micros(total) / 1e6
    costs = {"cost": None if total.unpriced_requests else known, "known_cost": known}
    return {
        "requests": total.requests,
        **total.spend.usage.model_dump(),
        **costs,
        "unpriced_requests": total.unpriced_requests,
    }


def _print(grouping: Sequence[Heading], totals: Totals, whole: Total, most: int | None) -> None:
    def cells(total: Total) -> list[str]:
        used, known = total.spend.usage, dollars(total.spend.cost)
        cost = known if not total.unpriced_requests else f"{known} + ?" if _micros(total) else "?"
        return [
            *(f"{n:,}" for n in (total.requests, used.prompt_tokens, used.cached_tokens, used.completion_tokens)),
            cost,
        ]

    ordered, blank = _ordered(grouping, totals), [""] * (len(grouping) - 1)
    rows = [[*(name or "(none)" for name in key), *cells(total)] for key, total in ordered[:most]]
    if len(ordered) > len(rows):
        rows.append([f"({len(ordered) - len(rows):,} more with --by {grouping[0]})"])
    titles = [*map(str.upper, grouping), "REQUESTS", "TOKENS IN", "CACHED", "TOKENS OUT", "COST"]
    print_table(titles, [*rows, ["Total", *blank, *cells(whole)]], figures=range(len(grouping), len(titles)))
    print()
