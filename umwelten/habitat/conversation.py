"""A conversation with a Habitat. Who answers, and with what, follows the folder from turn to turn."""

import copy
import json
import re
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

from umwelten.core import submission
from umwelten.core.errors import AttachmentError
from umwelten.core.handle import TaskHandle
from umwelten.core.host import Equipment, Host
from umwelten.core.interaction import Interaction, TurnOptions
from umwelten.core.messages import Message, ToolCall, checked_text
from umwelten.core.models.providers import EMBEDDED
from umwelten.core.models.resolve import Model, details_of
from umwelten.core.output import Output
from umwelten.core.spec import ModelOptions, ModelSpec, TaskSpec
from umwelten.core.stimulus import Stimulus
from umwelten.core.store import sessions
from umwelten.core.tools import AnyTool
from umwelten.habitat.agents.roster import find_agent
from umwelten.habitat.config import HabitatConfig
from umwelten.habitat.routing import Route
from umwelten.habitat.runtimes.running import find_runtime, runtime_tool
from umwelten.habitat.session_list import LONE_CALL
from umwelten.infra import telemetry
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.threads import in_thread

if TYPE_CHECKING:
    from umwelten.habitat.habitat import Habitat

# Stands for the model until a turn needs one. Finding it may start a download, which a runtime has no use for.
UNSETTLED = f"{EMBEDDED}:unsettled"


class Conversation(Interaction):
    """Tools that the caller added to its Stimulus stay."""

    def __init__(
        self,
        habitat: "Habitat",
        session_id: str,
        user_id: str | None,
        channel: str,
        route: Callable[[], Route],
        is_operator: bool,
    ) -> None:
        super().__init__(UNSETTLED, id=session_id, user_id=user_id)
        self._habitat, self._channel, self._is_operator = habitat, channel, is_operator
        self._find_route, self._route = route, Route()
        self._speaker: str | None = None
        """The name that marks this user's messages once others have spoken in the session."""
        self._is_for_one_message = False
        """Then the look at the folder with which it was made is recent enough."""
        self._loaded = Stimulus()
        self._config = HabitatConfig()
        self._name = habitat._identity

    async def refresh(self, *, needs_model: bool = False) -> None:
        """Apply what has changed in the folder since the last look, and keep what the caller has changed."""
        fresh = await in_thread(lambda: self._look(needs_model))
        own = {name: tool for name, tool in self.stimulus.tools.items() if tool is not self._loaded.tools.get(name)}
        removed = self._loaded.tools.keys() - self.stimulus.tools.keys()
        for option, value in vars(fresh).items():
            if value != getattr(self._loaded, option):
                setattr(self.stimulus, option, copy.copy(value))
        self.stimulus.tools = {name: tool for name, tool in fresh.tools.items() if name not in removed} | own
        config = self._habitat._host.directory.config()
        if config.budget != self._config.budget:
            self.budget = config.budget
        if config.fallback_models != self._config.fallback_models:
            self.fallbacks = list(config.fallback_models)
        if self.fallbacks == config.fallback_models:
            self.fallbacks = [each for each in config.fallback_models if details_of(each) != details_of(self.model)]
        self._loaded, self._config, self._name = fresh, config, self._habitat._identity

    async def call_tool(self, name: str, arguments: Mapping[str, Any], note: str, options: TurnOptions) -> TaskHandle:
        """A Task that is this one call, under the tool's rules. `note` is its message in the session."""
        await self.refresh()
        if name not in self.stimulus.tools:
            raise InputError(f'There is no tool "{one_line(name, 80)}"')
        message = Message(role="user", content=checked_text(note))
        return await self._send_call(self.stimulus.tools[name], arguments, f"tool:{name}", message, options)

    def _look(self, needs_model: bool) -> Stimulus:
        host = self._habitat._host
        route = self._route = self._find_route()
        agent = find_agent(host.directory.config(), route.agent_id) if route.agent_id else None
        if route.runtime:
            find_runtime(host.offering().runtimes, route.runtime)
        has_no_model = route.runtime or self._channel in ("schedule", LONE_CALL) or (agent and agent.is_bridge)
        if self.model == UNSETTLED and (needs_model or not has_no_model):
            if self._habitat._settled is None:
                host.stimulus(agent)  # a broken file is reported before any download
            self.model = self._habitat._model_now()
        return host.stimulus(agent, is_operator=self._is_operator, small=_is_small(self.model))

    async def _send(self, text: str | None, options: TurnOptions, output: Output | None, **changes: Any) -> TaskHandle:
        if text and self._speaker:
            users = await self._habitat._host.database.read(sessions.users_of, self.id)
            name = one_line(re.sub(r"[\[\]]", "", self._speaker), 64)
            text = f"[{name}]: {checked_text(text)}" if users - {self.user_id, None} else text
        route = await in_thread(self._find_route)
        if route.agent_id and text and self._habitat.get_agent(route.agent_id).is_bridge:
            return await self._send_to_bridge(route.agent_id, text, options, output)
        if route.runtime is None or changes.get("purpose") == "compact":
            if self.model == UNSETTLED:
                await self.refresh(needs_model=True)
            return await super()._send(text, options, output, **changes)
        await self.refresh()
        message = await submission.prompt_from(text, options.get("attachments", ()))
        if message is None or output:
            raise InputError(f"The runtime {route.runtime} takes a message, and answers in text")
        arguments = {"runtime": route.runtime, "agent": route.agent_id, "prompt": _as_prompt(message, route.runtime)}
        return await self._send_call(runtime_tool, arguments, f"runtime:{route.runtime}", message, options)

    async def _send_to_bridge(
        self, agent_id: str, text: str, options: TurnOptions, output: Output | None
    ) -> TaskHandle:
        if output or options.get("attachments"):
            raise InputError(f"The Bridge agent {agent_id} takes only text, and answers in text")
        await self.refresh()
        if "agent_ask" not in self.stimulus.tools:
            raise InputError(f"The Bridge agent {agent_id} is reached with agent_ask, which this caller does not have")
        arguments, message = {"agentId": agent_id, "message": text}, Message(role="user", content=checked_text(text))
        return await self._send_call(
            self.stimulus.tools["agent_ask"], arguments, f"bridge:{agent_id}", message, options
        )

    async def _send_call(
        self, tool: AnyTool, arguments: Mapping[str, Any], label: str, message: Message, options: TurnOptions
    ) -> TaskHandle:
        host = self._habitat._host
        envelope = self._envelope(host, options)
        budget = submission.merged(self.budget, options.get("budget"))
        spec = TaskSpec(
            purpose="call",
            call=ToolCall(id="call", name=tool.name, arguments=json.dumps(arguments)),
            models=(ModelSpec(name=label),),
            system="",
            tools=(tool.name,),
            is_attended=self._decider() is not None,
            is_operator=self._is_operator,
            chain=self._chain,
            message_id=options.get("message_id"),
            options=ModelOptions(),
            max_tool_steps=1,
            model_attempts=1,
            limits=await submission.limits_of(envelope.task_id, budget, ()),
            agent_id=self.stimulus.id,
            agent_name=self.stimulus.name,
            traceparent=telemetry.traceparent(),
        )
        self._offer = host.offers[self.id] = Equipment(tools={tool.name: tool}, decider=self._decider())
        return await submission.submit(host, envelope, spec, self._offer, message, None, self._reply_to)

    def _answerer(self) -> str:
        means = self._route.runtime or super()._answerer()
        return f"{self._route.agent_id} on {means}" if self._route.agent_id else means

    async def _host(self) -> Host:
        return self._habitat._host

    def _host_now(self) -> Host:
        return self._habitat._host

    async def _callers_tools(self) -> Collection[str]:
        if not self._is_for_one_message:
            await self.refresh()
        return [name for name, tool in self.stimulus.tools.items() if tool is not self._loaded.tools.get(name)]

    def _habitat_name(self) -> str | None:
        return self._name


def _is_small(model: Model) -> bool:
    return model != UNSETTLED and details_of(model).provider == EMBEDDED


def _as_prompt(message: Message, runtime: str) -> str:
    for each in message.attachments:
        if not each.text:
            raise AttachmentError(f"{each.name} has no text, and the runtime {runtime} is given only text")
    return "\n\n".join([*(f"{each.name}:\n{each.text}" for each in message.attachments), message.content]).strip()
