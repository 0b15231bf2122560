"""Every option of a Stimulus, and what becomes of a wrong one."""

import re

import pytest

from tests.support.requests import extends
from umwelten import Budget, InputError, Interaction, Skill, Stimulus, tool
from umwelten.testing import Call, ScriptedModel


def add(a: int, b: int) -> int:
    return a + b


def test_the_prompt_has_its_parts_in_order():
    stimulus = Stimulus(
        role="tutor",
        objective="teach sums",
        instructions=["Be kind"],
        reasoning="Work it out first",
        output=["One line"],
        examples=["Like so", {"input": "1 + 1", "output": "2"}],
        tools={"plus": add},
        tool_instructions="Always use plus",
        system_context="It is Monday",
        skills=[Skill("tables", "Times tables", "Recite them")],
    )
    parts = (
        "tutor|teach sums|# Instructions|Be kind|Work it out|# Output Format|One line|Like so|Input: 1 + 1\nOutput: 2"
    )
    parts += "|# Tool Usage Instructions|Always use plus|# Additional Context|Monday|# Available Skills|tables: Times"

    assert re.search(".*".join(map(re.escape, parts.split("|"))), stimulus.get_prompt(), re.DOTALL)
    assert "Recite" not in stimulus.get_prompt()
    assert Stimulus(tool_instructions="Use none").get_prompt() == ""
    assert Stimulus(system_context="Only this.").get_prompt() == "Only this."


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"maxTokens": 5}, "no option maxTokens; did you mean max_tokens"),
        ({"runner_type": "vector"}, 'runner_type must be "base" or "memory"'),
        ({"temperature": "hot"}, "temperature"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"reasoning_effort": "lots"}, "reasoning_effort"),
        ({"role": 7}, "role must be a str"),
        ({"examples": [{"in": "a"}]}, "an input and an output"),
        ({"skills": [{"name": "a", "descripton": "b"}]}, "did you mean description"),
        ({"skills": ["pdf"]}, "a list of Skills"),
        ({"tools": add}, "a list of functions"),
    ],
)
def test_a_wrong_option_is_refused_whether_it_is_given_or_assigned(options, cause):
    with pytest.raises(InputError, match=cause):
        Stimulus(**options)
    with pytest.raises(InputError, match=cause):
        setattr(Stimulus(), *next(iter(options.items())))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Interaction("vllm:m", userId="a"), "did you mean user_id"),
        (lambda: Interaction("vllm:m", compaction="zip"), 'no compaction strategy "zip"; there are through-line'),
        (lambda: Interaction("vllm:m", context_window="8k"), "context_window"),
        (lambda: Interaction("vllm:m").set_max_steps(-1), "max_tool_steps"),
        (lambda: setattr(Interaction("vllm:m"), "budgets", None), "did you mean budget"),
        (lambda: setattr(Interaction("vllm:m"), "user_id", 5), "A user id"),
        (lambda: Interaction("vllm:m").chat_sync("Hi.", temperature=0), "A turn has no option temperature"),
        (lambda: Budget(usd=1), "no option usd; it has dollars"),
        (lambda: tool(add, approval=True), "did you mean needs_approval"),
    ],
)
def test_other_unknown_options_are_named(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


async def test_model_options_are_sent_only_if_set_and_each_request_extends_the_last(engine):
    model = ScriptedModel(lambda request: "Five." if request.results else Call("add", {"a": 2, "b": 3}))
    options = {"temperature": 0, "max_tokens": 9, "top_p": 0.5, "frequency_penalty": 1, "reasoning_effort": "low"}
    chat = Interaction(model, Stimulus(role="tutor", tools=[add], **options))

    for message in ("One.", "Two.", "Three."):
        await chat.chat(message)

    assert model.requests[0].body.items() >= options.items()
    assert "presence_penalty" not in model.requests[0].body
    assert all(map(extends, model.requests[1:], model.requests))


async def test_max_steps_belongs_to_the_conversation_and_not_to_a_shared_stimulus(engine):
    stimulus, model = Stimulus(tools=[add]), ScriptedModel(lambda _: Call("add", {"a": 1, "b": 1}))
    chat = Interaction(model, stimulus)
    chat.set_max_steps(2)

    reply = await chat.chat("Go.")

    assert (reply.metadata.finish_reason, len(model.requests), stimulus.max_tool_steps) == ("max_tool_steps", 3, 200)
