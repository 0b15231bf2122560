"""Which Tasks `umwelten tasks list` shows."""

import pytest

from tests.history.writing import claude
from tests.support.scholar import scholar


@pytest.mark.full
def test_the_calls_of_a_digest_are_listed_only_when_asked_for(machine):
    machine.model(scholar)
    claude(machine.home, "one", "FACT: Tea is hot.", cwd=machine.home)
    machine.run("run", "Hello.")

    machine.run("sessions", "index", "-p", machine.home)

    assert [task["prompt"] for task in machine.tasks("--limit", "1")] == ["Hello."]
    assert {task["channel"] for task in machine.tasks("--all")} == {"cli", "reading"}
