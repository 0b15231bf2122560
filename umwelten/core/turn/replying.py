"""The step in which the model replies: what it is sent, and what its reply leads to."""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import replace

from umwelten.core import context
from umwelten.core.errors import ToolError
from umwelten.core.events import RetryEvent
from umwelten.core.messages import Message, ToolCall
from umwelten.core.models.failures import ProviderError
from umwelten.core.models.runner import ModelRequest
from umwelten.core.output import Misfit, Output, instruction
from umwelten.core.skills import restriction
from umwelten.core.store import budgets
from umwelten.core.store.turns import End, NextCall, Outcome
from umwelten.core.tools import AnyTool
from umwelten.core.turn import compacting, remembering
from umwelten.core.turn.model_call import GiveUp, ModelCall, OverBudget
from umwelten.core.turn.read_more import read_more_tool
from umwelten.infra import masking
from umwelten.infra.errors import one_line

log = logging.getLogger(__name__)

UNKNOWN_TOOL = "(unknown)"
LARGE_TOKENS = 50


async def reply(call: ModelCall) -> Outcome:
    history = await call.history()
    request = await _request(call, history)
    size = None
    if call.window or call.claim.task.spec.limits:
        size = compacting.size_of(request, history, call.model)
        if outcome := compacting.before_overflow(call, history, request, size):
            return outcome
    try:
        message = await call.ask(request, size)
    except OverBudget as error:
        if not error.is_about_size or call.claim.step.number > 1:
            raise
        return await _when_nothing_fits(call, history, error)
    except ProviderError as error:
        if call.refused_field(error):
            raise
        if error.is_overflow:
            return compacting.after_overflow(call, history, request, error)
        if outcome := _without_refused_files(call, history, request, error):
            return outcome
        raise
    if message.tool_calls and request.may_call_tools:
        outcome = _calling(call, message, request.tools)
    else:
        outcome = _answering(call, message)
    return replace(outcome, course={**outcome.course, "overflows": 0}) if call.claim.task.course.overflows else outcome


async def _request(call: ModelCall, history: Sequence[Message]) -> ModelRequest:
    spec, course = call.claim.task.spec, call.claim.task.course
    draft = call.host.history.draft_of(call.claim.task.session_id)
    prepared = context.prepare(history, call.model, call.caps, spec.first_message, course.left_out, draft)
    tools = list(call.equipment.tools.values())
    if prepared.is_shortened:
        tools.append(read_more_tool(call.host, call.caps))
    # What changes least comes first, for the sake of the provider's cache.
    system = [spec.system, spec.output and instruction(spec.output), await remembering.recall(call), *prepared.system]
    may_call_tools = call.claim.step.round < spec.max_tool_steps and not (course.repairs or course.superseded)
    prompt = "\n\n".join(part for part in system if part)
    return ModelRequest(prompt, prepared.messages, tools, spec.options, may_call_tools, spec.output, _draft=draft)


def _calling(call: ModelCall, message: Message, offered: Sequence[AnyTool]) -> Outcome:
    task, tools = call.claim.task, {tool.name: tool for tool in offered}

    def planned(asked: ToolCall) -> NextCall:
        tool = tools.get(asked.name)
        if tool is None:  # a name that the model made up is its own words, which must not reach Temporal
            return NextCall(asked, UNKNOWN_TOOL, "read")
        if name := tool._secret_parameter:
            given = context.parse_arguments(asked.arguments) or {}
            masking.learn({one_line(given.get("name", name), 100): str(given.get(name, ""))})
        refusal = restriction.refusal(task.spec.skill_tools, (task.spec.skill or "", *task.course.skills), asked)
        if call.finish_reason == "length" and asked is message.tool_calls[-1] and asked.arguments == "{}":
            refusal = "This call was not run: the reply reached its output limit before the arguments."
        if task.spec.refuses_calls:
            return NextCall(asked, tool.name, "read", False, "No tool can be run now. Answer from what you have.")
        needs_approval = tool.needs_approval or tool.name in task.spec.asking
        if needs_approval and not refusal:
            refusal = _fault_in(tool, asked)  # nobody is asked about a call that could not run
        return NextCall(asked, tool.name, tool.effect, needs_approval, refusal)

    loaded = restriction.loaded_by(task.spec.skill_tools, message.tool_calls)
    course = {"skills": (*task.course.skills, *loaded)} if loaded else {}
    return Outcome("model", [message], calls=list(map(planned, message.tool_calls)), course=course)


def _fault_in(tool: AnyTool, asked: ToolCall) -> str | None:
    try:
        tool.check(asked.arguments)
    except Exception as error:
        return str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"
    return None


def _answering(call: ModelCall, message: Message) -> Outcome:
    spec, course = call.claim.task.spec, call.claim.task.course
    if message.tool_calls:
        message = message.model_copy(update={"tool_calls": (), "provider_blocks": None})
    is_out_of_steps = call.claim.step.round >= spec.max_tool_steps and bool(spec.tools)
    finish_reason = "max_tool_steps" if is_out_of_steps else call.finish_reason
    if spec.output:
        try:
            (call.equipment.output or Output(spec.output.json_schema)).parse(message.content)
        except Misfit as misfit:
            cause = f"{misfit}; it was cut off at the output limit" if call.finish_reason == "length" else str(misfit)
            if course.repairs >= spec.output.repairs:
                error = f"{call.model} gave no valid {spec.output.name} in {course.repairs + 1} tries: {cause}"
                return Outcome(End("failed", "invalid_object", error.replace(" 1 tries", " 1 try")), [message])
            words = f"That answer does not fit the schema: {cause}\nGive the corrected JSON and nothing else."
            event = RetryEvent(
                step=call.claim.step.number, attempt=call.claim.attempt, reason=f"invalid object: {cause}"
            )
            repair = Message(role="user", content=words, is_error=True)
            return Outcome("model", [message, repair], [event], course={"repairs": course.repairs + 1})
    changes: dict[str, object] = {"repairs": 0} if course.repairs else {}
    if spec.memory_file:
        return Outcome("remember", [message], course=changes | {"answered": finish_reason})
    return Outcome(End("completed", finish_reason), [message], course=changes)


async def _when_nothing_fits(call: ModelCall, history: Sequence[Message], error: OverBudget) -> Outcome:
    """A message that a budget has refused before would otherwise fail every later turn too."""
    refused = set()
    for last in await call.host.database.read(budgets.refused_prompts, call.claim.task.session_id):
        # Whatever was added just before it was part of that request.
        refused |= set(itertools.takewhile(lambda place: history[place].role == "user", range(last, -1, -1)))
    if large := sorted(place for place in refused if _size_of(history[place]) > LARGE_TOKENS):
        log.warning("An earlier message that is too large for the budget is left out.")
        return Outcome("model", course={"left_out": tuple(large)})
    has_grown = any(message.role == "assistant" for message in history)
    raise OverBudget(f"{error}; compacting the conversation would make it smaller" if has_grown else str(error))


def _size_of(message: Message) -> float:
    return context.tokens_of(message) + sum(context.tokens_in(each.text) for each in message.attachments)


def _without_refused_files(
    call: ModelCall, history: Sequence[Message], request: ModelRequest, error: ProviderError
) -> Outcome | None:
    """A file that a provider will not take would otherwise fail every later turn too."""
    sent = {each for message in request.messages for each in message.attachments}
    holding = [place for place, message in enumerate(history) if any(each in sent for each in message.attachments)]
    answered = max(
        (place for place, each in enumerate(history) if each.role == "assistant" and each.model == call.model),
        default=-1,
    )
    untried = [place for place in holding if place > answered]
    just_sent = set(untried) & set(context.question_before(history, len(history)))
    is_suspect = error.blames_files or (error.is_bad_request and untried and not just_sent)
    if not holding or not is_suspect:
        return None
    blamed = sorted(just_sent) or untried or holding
    names = ", ".join(each.name for place in blamed for each in history[place].attachments if each in sent)
    note = Message(role="system", content=f"{call.model} refused {names}.", model=call.model, withheld=tuple(blamed))
    reason = f"{names} could not be sent. {call.runner.explain(error)}"
    if just_sent:
        raise GiveUp(reason, "attachment", (note,))
    log.warning("%s. Going on without.", reason)
    return Outcome(
        "model", [note], [RetryEvent(step=call.claim.step.number, attempt=call.claim.attempt, reason=reason)]
    )
