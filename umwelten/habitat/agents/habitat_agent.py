"""HabitatAgent: one sub-agent, for a program to talk to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

from umwelten.core.interaction import Interaction, TurnOptions
from umwelten.core.stimulus import Stimulus
from umwelten.habitat.config import AgentEntry
from umwelten.infra.threads import in_thread

if TYPE_CHECKING:
    from umwelten.habitat.habitat import Habitat


@dataclass(frozen=True)
class HabitatAgent:
    """Get one from `await habitat.get_or_create_habitat_agent(id)`. It has the session that `agent_ask` uses."""

    id: str
    interaction: Interaction

    async def ask(self, message: str, **options: Unpack[TurnOptions]) -> str:
        return (await self.interaction.chat(message, **options)).content


async def build_agent_stimulus(agent: AgentEntry | Mapping[str, Any] | str, habitat: "Habitat") -> Stimulus:
    """The Stimulus that an agent would have now. It is given by id, or as an entry that need not be listed."""
    entry = habitat.get_agent(agent) if isinstance(agent, str) else AgentEntry.model_validate(agent)
    return await in_thread(lambda: habitat._host.stimulus(entry))
