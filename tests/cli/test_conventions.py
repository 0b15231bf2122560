"""What holds for every command, found by walking the whole tree."""

import os
import re
import subprocess
from collections import defaultdict

import pytest

from tests.support.machine import ROOT, UMWELTEN
from umwelten.cli import reference
from umwelten.cli.completion import kept_outline
from umwelten.cli.main import COMMANDS

REPORTING = ("List", "Show", "Count", "Search", "Find", "Report", "Compare", "Rank", "Check", "Add up")
WORDED_ALIKE = """
    --json --work-dir --sessions-dir --env-prefix --host --port --project --provider --model --yes --force
    --budget-dollars --budget-tokens --budget-steps --cron --timezone
"""


def walk(commands, above=""):
    for command in commands:
        yield above + command.name, command
        yield from walk(command.commands, f"{above}{command.name} ")


def flags_of(command):
    return {flag for each in command.parameters for flag in each.flags}


@pytest.fixture(scope="module")
def outlines():
    return reference.outlines()


@pytest.fixture(scope="module")
def tree(outlines):
    return dict(walk(outlines))


@pytest.fixture(scope="module")
def options(tree):
    """By the first of their flags."""
    found = defaultdict(dict)
    for path, command in tree.items():
        for each in filter(lambda each: each.flags, command.parameters):
            found[each.flags[0]][path] = each
    return found


def test_every_command_option_and_argument_has_help(tree):
    helps = {path: command.help for path, command in tree.items()}
    helps |= {f"{path} {it.flags or it.value}": it.help for path, command in tree.items() for it in command.parameters}

    assert {"habitat serve", "habitat secrets set", "mycel client create"} <= set(tree)
    assert [name for name, help in helps.items() if not re.match(r"(?!Repeatable)[A-Z].*\.", help, re.DOTALL)] == []


def test_a_flag_has_its_short_form_everywhere_that_the_letter_is_free(tree, options):
    lacking = {
        (path, flag)
        for flag, uses in options.items()
        for short in {each for option in uses.values() for each in option.flags if len(each) == 2}
        for path in uses
        if short not in flags_of(tree[path])
    }

    # Among the commands on history, -f is --format.
    assert {each for each in lacking if not re.fullmatch(r"(sessions \w+|reflect) --file", " ".join(each))} == set()


@pytest.mark.parametrize("flag", WORDED_ALIKE.split())
def test_a_shared_flag_begins_its_help_alike(options, flag):
    # There, --port is the managed runtime's, and the others pick among many.
    uses = {path: it for path, it in options[flag].items() if not re.match(r"supplier |mycel usage", path)}

    assert len({re.split(r"\.( |$)", each.help)[0] for each in uses.values()}) == 1, uses


def test_whatever_lists_shows_or_reports_has_json(tree):
    reporting = {
        path: command
        for path, command in tree.items()
        if (command.help.startswith(REPORTING) or command.name in ("list", "show", "status", "logs", "statement"))
        and (command.parameters or not command.commands)
    }

    assert len(reporting) > 40
    assert [path for path, command in reporting.items() if "--json" not in flags_of(command)] == ["browse"]


def test_every_server_takes_a_host_and_a_port(tree):
    servers = ["habitat serve", "habitat web", "habitat gaia", "mycel serve", "worker"]

    assert {path for path, command in tree.items() if {"--host", "--port"} <= flags_of(command)} == set(servers)


def test_the_reference_is_up_to_date(outlines):
    is_current = (ROOT / "docs/cli.md").read_text("utf-8") == reference.page(outlines)

    assert is_current, "docs/cli.md is out of date; run scripts/cli-reference"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["status", "--jsno"], "(see `umwelten status --help`)"),
        (["stauts"], "Did you mean 'status'?"),
        (["--show-completion", "csh"], 'not "csh"'),
    ],
)
def test_wrong_usage_is_one_line_and_exit_code_2(arguments, cause):
    done = subprocess.run([UMWELTEN, *arguments], capture_output=True, text=True)

    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout, cause in line) == (2, "", True), line


@pytest.mark.parametrize("flag", ["--version", "--help"])
def test_a_reader_that_has_gone_is_not_complained_of(flag):
    reading, writing = os.pipe()
    os.close(reading)

    with os.fdopen(writing, "w") as pipe:
        done = subprocess.run([UMWELTEN, flag], stdout=pipe, stderr=subprocess.PIPE)

    assert (done.returncode, done.stderr) == (1, b"")


def test_bash_completes_commands_flags_and_values_without_loading_a_command(tmp_path, monkeypatch):
    monkeypatch.setenv("UMWELTEN_CACHE", str(tmp_path / "cache"))
    for name in ("habitat", "sessions"):
        kept_outline(COMMANDS[name][0], name)
    wanted = {
        "habitat -w serve se": "serve secrets",
        "habitat secrets set --fr": "--from-op",
        "sessions export --format = ''": "markdown json html",
        "sessions export -o ''": "",
    }
    script = f"""
        source <({UMWELTEN} --show-completion bash)
        tab() {{
            COMP_WORDS=(umwelten "$@") COMP_CWORD=$#
            $(complete -p umwelten | sed 's/.*-F //; s/ .*//') {UMWELTEN}
            echo "${{COMPREPLY[*]}}"
        }}
        export PYTHONPROFILEIMPORTTIME=1
    """ + "\n".join(f"tab {words}" for words in wanted)

    done = subprocess.run(
        ["bash", "-c", script], capture_output=True, text=True, env=os.environ | {"HOME": str(tmp_path)}
    )

    assert done.stdout.splitlines() == list(wanted.values())
    assert [line for line in done.stderr.splitlines() if not line.startswith("import time:")] == []
    assert "umwelten.cli.completion" in done.stderr and "umwelten.cli.common" not in done.stderr
    assert [each.name for each in tmp_path.iterdir()] == ["cache"]
