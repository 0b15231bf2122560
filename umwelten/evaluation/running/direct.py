"""Getting a Case answered by a bare model, which takes no more than its calls."""

from dataclasses import dataclass

from umwelten.core import context
from umwelten.core.attachments import attachment
from umwelten.core.messages import Message
from umwelten.core.models.runner import ModelRequest, ModelRunner
from umwelten.core.response import Spend
from umwelten.core.skills.loading import files_of
from umwelten.core.stimulus import Stimulus
from umwelten.core.submission import check_readable
from umwelten.evaluation.answer import Answer, Work
from umwelten.evaluation.cases import Case, Variant
from umwelten.evaluation.keys import key_of
from umwelten.evaluation.running.caller import OUT_OF_TIME, Caller
from umwelten.infra.threads import in_thread


@dataclass(frozen=True)
class Frame:
    """A Stimulus as it stood when the run began."""

    stimulus: Stimulus
    system: str
    needs_turns: bool
    key: str

    @classmethod
    def of(cls, given: Stimulus, variant: Variant) -> "Frame":
        """This may block."""
        variant._apply(stimulus := given.copy())
        skills, system = stimulus.get_skills(), stimulus.get_prompt()
        tools = [
            (each.name, each.description, each.parameters, each.needs_approval, each.function)
            for each in stimulus.tools.values()
        ]
        files = [(skill.path / name).read_bytes() for skill in skills if skill.path for name in files_of(skill)]
        shape = system, stimulus.model_options(), stimulus.max_tool_steps, stimulus.runner_type
        key = key_of(shape, tools, [skill.instructions for skill in skills], files)
        return cls(stimulus, system, bool(tools or skills or stimulus.runner_type == "memory"), key)


async def first_message(case: Case) -> Message:
    files = await in_thread(lambda: tuple(map(attachment, case.attachments))) if case.attachments else ()
    return Message(role="user", content=case.turns[0], attachments=files)


async def answer_directly(
    caller: Caller, variant: Variant, runner: ModelRunner, frame: Frame, case: Case, sample: str
) -> Answer:
    """Nothing is shortened or compacted: a case that is too long for a model is an error of that model's."""
    first, options = await first_message(case), frame.stimulus.model_options()
    check_readable(first.attachments, runner)
    messages, spend, seconds, is_cached, reason = list(case.history), Spend(), 0.0, True, "stop"
    whole = context.Caps(reads_pdf=runner.caps.reads_pdf, user_message=2**40, tool_result=2**40)
    for prompt in (first, *(Message(role="user", content=text) for text in case.turns[1:])):
        messages.append(prompt)
        prepared = context.prepare(messages, str(runner.details), whole)
        system = "\n\n".join(filter(None, [frame.system, *prepared.system]))
        called = await caller.ask_in_activity(runner, ModelRequest(system, prepared.messages, (), options), sample)
        got, is_cached = called.completion, is_cached and called.is_cached
        messages.append(got.message.model_copy(update={"tool_calls": ()}))
        spend, seconds, reason = spend + got.spend, seconds + got.seconds, got.finish_reason
        if reason == OUT_OF_TIME:
            break
    work = Work(system=frame.system, messages=tuple(messages), spend=spend, seconds=seconds, finish_reason=reason)
    return Answer(case, variant.label, work, reason == OUT_OF_TIME, is_cached)
