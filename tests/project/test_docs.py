"""The manual's code and the canonical examples run."""

import re
import sys
from pathlib import Path

import pytest

from tests.project.docs_model import answer
from tests.support.machine import ROOT
from umwelten.evaluation import EvalSuite
from umwelten.review.pages import Pages
from umwelten.review.tree import files_of
from umwelten.testing import Call

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLES = Pages(ROOT, files_of(ROOT)).examples()
PROGRAMS = {
    f"{page.name} {number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL), 1)
    if not code.startswith("def handler(")  # a Habitat's tool, which its own test runs
} | {Path(file).name: (ROOT / file).read_text() for file, kind in EXAMPLES.items() if kind == "canonical"}
# The tests in tests/gaia run these, on a Docker engine.
FOR_A_FLEET = {name: PROGRAMS.pop(name) for name in list(PROGRAMS) if "Gaia.start" in PROGRAMS[name]}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_runs_and_prints_what_it_says(machine, name):
    machine.model(answer)
    machine.env["OLLAMA_HOST"] = machine.env["VLLM_BASE_URL"]
    program = machine.write("../program.py", PROGRAMS[name])

    printed = machine.spawn(sys.executable, program).finish().out

    promised = re.findall(r"# prints: (.*)", PROGRAMS[name])
    assert promised
    assert [line for line in promised if line not in printed] == []


@pytest.mark.parametrize("file", [file for file, kind in EXAMPLES.items() if kind == "supported"])
def test_a_supported_suite_loads(file):
    assert len(EvalSuite.load(ROOT / file).cases) > 1


def test_every_variable_of_ours_is_in_the_manual():
    source = "".join(path.read_text() for path in (ROOT / "umwelten").rglob("*.py"))
    manual = (ROOT / "docs/configuration.md").read_text()

    assert [name for name in set(re.findall(r"UMWELTEN_[A-Z_]+", source)) if name not in manual] == []


def test_the_manuals_folder_tool_runs(machine):
    [header, code] = re.findall(
        r"`tools/word_count/.*?`:\n\n```\w+\n(.*?)```", (ROOT / "docs/habitat.md").read_text(), re.DOTALL
    )
    machine.write("tools/word_count/TOOL.md", header)
    machine.write("tools/word_count/handler.py", code)
    machine.model([Call("word_count", {"text": "one two"}), lambda request: request.results[0]])

    assert machine.run("habitat", "Count.").out == "2\n"
