"""Tables on a terminal, and unwrapped in a pipe."""

from collections.abc import Collection, Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from umwelten.channels.terminal.text import harmless


def print_table(
    titles: Sequence[str], rows: Iterable[Sequence[str]], *, figures: Collection[int] = (), whole: Collection[int] = ()
) -> None:
    """`figures` are set to the right. Nothing is cut off: a narrow terminal folds all but those and `whole`."""
    table = Table(box=None, pad_edge=False)
    for index, title in enumerate(titles):
        table.add_column(
            title, justify="right" if index in figures else "left", no_wrap=index in (*figures, *whole), overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(harmless(cell)) for cell in row))
    console = Console()
    console.width = console.width if console.is_terminal else 1000
    console.print(table)
