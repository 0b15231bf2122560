"""The activity of the Dialogue workflow."""

from collections.abc import Mapping

from temporalio import activity

from umwelten.activities.contracts import DialogueInput
from umwelten.activities.failures import host_of
from umwelten.activities.heartbeat import heartbeating
from umwelten.core.dialogue import advancing
from umwelten.core.host import Host
from umwelten.core.plan import DialoguePlan


class DialogueActivities:
    def __init__(self, hosts: Mapping[str, Host]) -> None:
        self._hosts = hosts

    @activity.defn
    async def advance(self, dialogue: DialogueInput) -> DialoguePlan:
        return await heartbeating(advancing.advance(host_of(self._hosts, dialogue.store), dialogue.dialogue_id))
