"""The worker that runs a Host's jobs."""

from collections.abc import Mapping

from temporalio.client import Client
from temporalio.worker import Worker

from umwelten.activities.dialogue import DialogueActivities
from umwelten.activities.digest import DigestActivities
from umwelten.activities.evaluation import EvaluationActivities
from umwelten.activities.failures import for_temporal
from umwelten.activities.filtering import FailureFilter
from umwelten.activities.firing import FiringActivities
from umwelten.activities.push import PushActivities
from umwelten.activities.reply import ReplyActivities
from umwelten.activities.steward import StewardActivities
from umwelten.activities.turn import TurnActivities
from umwelten.core.host import Host
from umwelten.workers.running import new_worker
from umwelten.workflows.dialogue import Dialogue
from umwelten.workflows.digest import Digest
from umwelten.workflows.evaluation import Evaluation
from umwelten.workflows.firing import Firing
from umwelten.workflows.push import Push
from umwelten.workflows.reply import Reply
from umwelten.workflows.stewarding import Announcing, Lifecycle
from umwelten.workflows.turn import Turn

WORKFLOWS = [Turn, Dialogue, Firing, Push, Reply, Lifecycle, Announcing, Digest, Evaluation]


def assemble(client: Client, queue: str, hosts: Mapping[str, Host]) -> Worker:
    turn, dialogue, digest = TurnActivities(hosts), DialogueActivities(hosts), DigestActivities(hosts)
    evaluation = EvaluationActivities(hosts)
    activities = [
        turn.admit,
        turn.call_model,
        turn.call_tool,
        turn.quick_step,
        turn.stop,
        turn.deliver,
        dialogue.advance,
        digest.next_sessions,
        digest.digest_session,
        evaluation.next_cases,
        evaluation.evaluate,
        FiringActivities(hosts).fire,
        PushActivities(hosts).push,
        ReplyActivities(hosts).reply,
        StewardActivities(hosts).take_step,
    ]
    return new_worker(client, queue, WORKFLOWS, activities, FailureFilter(for_temporal))
