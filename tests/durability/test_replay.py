"""Workflows that were running before an upgrade must replay after it. Recorded histories are never edited."""

import json

import pytest
from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from tests.durability.scenarios import SCENARIOS, play
from tests.support.machine import ROOT
from tests.support.temporal import histories
from umwelten.infra.temporal_client import DATA_CONVERTER
from umwelten.workers.assembly import WORKFLOWS
from umwelten.workflows.dispatch import Dispatch

FOLDER = ROOT / "tests" / "histories"
RECORDED = sorted(FOLDER.glob("*/*.json"))


async def replay(history, runtime=None):
    return await Replayer(
        workflows=[*WORKFLOWS, Dispatch],
        workflow_runner=SandboxedWorkflowRunner(
            restrictions=SandboxRestrictions.default.with_passthrough_modules(
                "umwelten.activities", "umwelten.core", "umwelten.infra"
            )
        ),
        data_converter=DATA_CONVERTER,
        runtime=runtime,
    ).replay_workflow(history, raise_on_replay_failure=False)


def load(path):
    return WorkflowHistory.from_json("recorded", path.read_text())


def anonymous(value):
    """Without the names of the machine and the files on which it was recorded."""
    if isinstance(value, dict):
        kept = {key: anonymous(item) for key, item in value.items() if key not in ("identity", "stackTrace")}
        return kept | ({"taskQueue": {"name": "queue"}} if "taskQueue" in kept else {})
    return [anonymous(item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("path", RECORDED, ids=lambda path: f"{path.parent.name}/{path.stem}")
async def test_a_recorded_history_replays_on_a_cold_worker(path):
    assert (await replay(load(path))).replay_failure is None


def test_every_scenario_has_been_recorded():
    assert {path.stem.split("-")[0] for path in RECORDED} >= {scenario.__name__ for scenario in SCENARIOS}


async def test_replay_notices_a_workflow_that_has_changed():
    history = load(next(path for path in RECORDED if path.stem.startswith("tools")))
    for event in history.events:
        if event.HasField("activity_task_scheduled_event_attributes"):
            event.activity_task_scheduled_event_attributes.activity_type.name = "something_else"

    assert isinstance((await replay(history)).replay_failure, workflow.NondeterminismError)


@pytest.mark.parametrize("scenario", SCENARIOS)
async def test_a_new_history_replays(engine, scenario, monkeypatch, request):
    monkeypatch.setenv("UMWELTEN_ROUNDS_PER_RUN", "3")
    runs = await histories(await play(scenario))

    for number, history in enumerate(runs, 1):
        assert (await replay(history)).replay_failure is None
        if release := request.config.getoption("--record"):
            (FOLDER / release).mkdir(exist_ok=True)
            text = json.dumps(anonymous(history.to_json_dict()), separators=(",", ":"))
            (FOLDER / release / f"{scenario.__name__}-{number}.json").write_text(f"{text}\n")
