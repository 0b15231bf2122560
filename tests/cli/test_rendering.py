"""What a terminal shows of a model's text."""

import io

import pytest
from rich.console import Console

from umwelten.channels.terminal.markdown import last_screenful, print_markdown

URL = "https://example.com/" + "x" * 60


def shown(show):
    console = Console(file=io.StringIO(), force_terminal=True, color_system=None, width=40, height=10)
    show(console)
    return console.file.getvalue()


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("<answer>\n42\n</answer>", "<answer>42</answer>"),
        ("List<String> and [bold]x[/bold]", "List<String>and[bold]x[/bold]"),
        (f"| a |\n| - |\n| {URL} |", URL),
        (f"See [this][1].\n\n[1]: {URL}", URL),
        ("| type |\n| - |\n| `str | None` |", "str|None"),
        ("|" + "h|" * 20 + "\n|" + "-|" * 20 + "\n|" + "v|" * 19 + "last|", "last"),
        ("".join("  " * depth + f"- item{depth}\n" for depth in range(12)), "item11"),
        (">" * 12 + " deep", "deep"),
    ],
)
def test_no_text_is_left_out(text, kept):
    assert kept in "".join(shown(lambda console: print_markdown(console, text)).split())


def test_a_line_ends_where_the_model_ended_it():
    lines = shown(lambda console: print_markdown(console, "Ada Lovelace\n12 St James's Square")).splitlines()

    assert [line.strip() for line in lines] == ["Ada Lovelace", "12 St James's Square"]


def test_of_a_block_taller_than_the_screen_the_newest_lines_are_shown():
    code = "```\n" + "".join(f"line {number}\n" for number in range(50))

    lines = shown(lambda console: console.print(last_screenful(console, code))).splitlines()

    assert len(lines) < 10
    assert "line 49" in "".join(lines)
