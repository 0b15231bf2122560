"""The manual's code runs, and its links lead somewhere."""

import re
import sys

import pytest

from tests.support.machine import ROOT
from umwelten.testing import Call

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PROGRAMS = {
    f"{page.name} {number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL), 1)
    if "asyncio.run(" in code
} | {path.name: path.read_text() for path in (ROOT / "examples").glob("*.py")}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_runs_and_prints_what_it_says(machine, name):
    def add_up(request):
        if "add" in request.tools and not request.results:
            return Call("add", {"a": 2, "b": 3})
        return "2 + 3 is 5."

    machine.model(add_up)
    machine.env["OLLAMA_HOST"] = machine.env["VLLM_BASE_URL"]
    program = machine.write("../program.py", PROGRAMS[name])

    printed = machine.spawn(sys.executable, program).finish().out

    promised = re.findall(r"# prints: (.*)", PROGRAMS[name])
    assert promised
    assert [line for line in promised if line not in printed] == []


def test_links_between_pages_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())]

    assert len(links) > 10
    for page, link in links:
        target, _, anchor = link.partition("#")
        path = page.parent / target if target else page
        assert path.exists(), f"{page.name} links to {link}"
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], link


def test_every_variable_of_ours_is_in_the_manual():
    source = "".join(path.read_text() for path in (ROOT / "umwelten").rglob("*.py"))
    manual = (ROOT / "docs/configuration.md").read_text()

    assert [name for name in set(re.findall(r"UMWELTEN_[A-Z_]+", source)) if name not in manual] == []
