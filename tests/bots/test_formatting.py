"""Every part of an answer fits its platform, and together they hold all of it."""

import random
import re

import pytest

from tests.bots.service import units
from tests.bots.telegram_service import mentions, read_html
from umwelten.channels.discord import formatting as discord
from umwelten.channels.telegram import formatting as telegram

FAMILY = "👨‍👩‍👧"
PIECES = [
    *("**", "*", "_", "__", "~~", "`", "```", "\n```py\n", "\n```\n", "\n", "\n\n", "\n> ", "\n- ", "\n  - ", "\n# "),
    *("[", "]", "](https://example.com/?a&b)", "]: ", "\n|a|b|\n|-|-|\n|", "|", "<b>", "</i>", "&", "\\", " ", " "),
    *(" @somebody ", "😀" * 90, FAMILY, "记忆" * 60, "<" * 70, "tea " * 80),
]


def on_telegram(text, **options):
    """What each message reads as. The stand-in raises at markup that Telegram would refuse."""
    shown = []
    for part in telegram.parts(text, **options):
        words, live, entities = read_html(part.marked_up)
        assert words.strip() and max(units(part.marked_up), units(part.plain)) <= 4096 and entities <= 100
        assert mentions(live) == mentions(part.plain) == []
        shown.append(words)
    return shown


def on_discord(text, **options):
    shown = [part.marked_up for part in discord.parts(text, **options)]
    assert all(each.strip() and units(each) <= 2000 and len(re.findall("`{3,}", each)) % 2 == 0 for each in shown)
    return shown


@pytest.mark.parametrize(
    ("text", "lengths"),
    [("!" * 4096, [4096]), ("!" * 4097, [4096, 1]), ("😀" * 2049, [2048, 1]), ("&" * 820, [819, 1])],
    ids=["full", "one more", "emoji", "escaped"],
)
def test_telegram_counts_utf_16_units_after_formatting(text, lengths):
    assert list(map(len, on_telegram(text))) == lengths


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        ("a_b <c> & d", "a_b &lt;c&gt; &amp; d"),
        ("# Tea\n**a** *b* ~~c~~ `<d>`", "<b>Tea</b>\n\n<b>a</b> <i>b</i> <s>c</s> <code>&lt;d&gt;</code>"),
        ("__init__.py and 2*3*4", "__init__.py and 2*3*4"),
        ("3. a\n   - b\n4. c", "3. a\n    • b\n4. c"),
        ("```py\na < b\n```", '<pre><code class="language-py">a &lt; b</code></pre>'),
        ("|tea|n|\n|-|-|\n|记忆|22|", "<pre>tea   n\n----  --\n记忆  22</pre>"),
        ("|do|n|\n|-|-|\n|`ls | wc`|2|", "|do|n|\n|-|-|\n|<code>ls | wc</code>|2|"),
        ("```ls -l\n```", "<pre>ls -l</pre>"),
        ("[a](https://example.com/?a&b)", '<a href="https://example.com/?a&amp;b">a</a>'),
        ("[you](tg://user?id=1)", "you (tg://user?id=1)"),
        ("@somebody a@example.com", "<code>@somebody</code> a@example.com"),
        (
            "[Ada]: hello\n\nSee [1].\n\n[1]: https://example.com",
            "[Ada]: hello\n\nSee [1].\n\n[1]: https://example.com",
        ),
    ],
)
def test_markdown_becomes_telegrams_html(markdown, html):
    assert [part.marked_up for part in telegram.parts(markdown)] == [html]


def test_bold_across_a_cut_is_closed_and_opened_again():
    bold = f"**{'tea ' * 900}{'pot ' * 200}end**"

    for parts, (before, after) in ((telegram.parts(bold), ("<b>", "</b>")), (discord.parts(bold), ("**", "**"))):
        inside = [re.fullmatch(f"{re.escape(before)}([a-z ]+){re.escape(after)}", part.marked_up)[1] for part in parts]
        assert len(inside) > 1 and " ".join(inside) == bold.strip("*")


def test_a_long_block_of_code_keeps_its_fences_and_lines_in_every_discord_message():
    lines = [f"    print({number:04})  # a line" for number in range(200)]
    code = "\n".join(lines)
    assert len(code) > 5000

    shown = on_discord(f"```python\n{code}\n```")

    assert len(shown) == 3 and all(each.startswith("```python\n") and each.endswith("\n```") for each in shown)
    assert [line for each in shown for line in each.split("\n")[1:-1]] == lines


def test_discord_gets_a_table_as_code_and_a_notice_as_it_is_written():
    assert on_discord("Stock:\n\n|tea|n|\n|-|-|\n|green|2|") == ["Stock:\n\n```\ntea    n\n-----  -\ngreen  2\n```"]
    assert on_discord("# *a_b* https://example.com/a_b", is_markdown=False) == [r"\# \*a\_b\* https://example.com/a_b"]


@pytest.mark.parametrize("shown", [on_telegram, on_discord])
def test_a_cut_goes_through_no_emoji(shown):
    parts = shown("a" + FAMILY * 600)

    assert len(parts) > 1 and "".join(parts).replace(FAMILY, "") == "a"
    assert sum(each.count(FAMILY) for each in parts) == 600


@pytest.mark.parametrize("shown", [on_telegram, on_discord])
@pytest.mark.parametrize("text", ["- " * 30 + "kettle", "> " * 30 + "kettle", "*" * 1500 + "kettle" + "*" * 1500])
def test_text_that_is_nested_very_deeply_is_not_lost(shown, text):
    assert "kettle" in "".join(shown(f"Tea {text}\n\n{text}")).partition("kettle")[2]


@pytest.mark.parametrize(
    "seeds", [range(25), pytest.param(range(25, 1500), marks=pytest.mark.full)], ids=["few", "many"]
)
def test_any_mixture_of_markup_fits_and_loses_no_word(seeds):
    for seed in seeds:
        chance = random.Random(seed)
        words = [f"w{number}é" for number in range(chance.randint(1, 100))]
        text = "".join(f"{''.join(chance.choices(PIECES, k=2))} {word} " for word in words)

        for shown in (on_telegram, on_discord):
            for is_markdown in (True, False):
                found = re.findall(r"w\d+é", "".join(shown(text, is_markdown=is_markdown)))
                assert found == words, (seed, shown.__name__, is_markdown)
