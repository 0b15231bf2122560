"""Structured output."""

from typing import Literal

import pytest
from pydantic import BaseModel, field_validator

from umwelten import InputError, Interaction, InvalidObject, Stimulus
from umwelten.testing import Call, Reply, ScriptedModel

pytestmark = pytest.mark.usefixtures("engine")


class City(BaseModel):
    name: str
    sights: list[str]

    @field_validator("name")
    @classmethod
    def is_capitalised(cls, name):
        assert name.istitle(), "a name is capitalised"
        return name


LYON = '{"name": "Lyon", "sights": ["Old Town", "The Park"]}'


@pytest.mark.parametrize(
    "reply", [LYON, f"```json\n{LYON}\n```", f"Sure [1st try]! {LYON} Enjoy.", f"<think>{{maybe}}</think>\n{LYON}"]
)
async def test_an_object_is_read_however_the_model_wraps_it(reply):
    model = ScriptedModel([reply])

    response = await Interaction(model).generate_object(City, "A city?")

    assert (response.object, response.content) == (City.model_validate_json(LYON), LYON)
    sent = model.requests[0].body["response_format"]["json_schema"]
    assert (sent["name"], sent["strict"], sent["schema"]["additionalProperties"]) == ("City", True, False)
    assert '"sights"' in model.requests[0].system


async def test_a_reply_that_does_not_fit_goes_back_with_the_reason_and_all_of_it_is_counted():
    model = ScriptedModel([LYON[:-10], LYON.replace("Lyon", "lyon"), LYON])

    response = await Interaction(model).generate_object(City, "A city?")

    assert response.object.name == "Lyon"
    assert "not valid JSON" in model.requests[1].prompt
    assert "name: Assertion failed, a name is capitalised" in model.requests[2].prompt
    assert response.metadata.token_usage.total == 45


@pytest.mark.parametrize("repairs", [0, 2])
async def test_an_object_that_never_validates_raises_and_the_conversation_goes_on(repairs):
    model = ScriptedModel(['{"name": "Lyon"}'] * (repairs + 1) + ["Fine."])
    chat = Interaction(model)

    with pytest.raises(InvalidObject, match=r"no valid City .* sights: Field required") as failure:
        await chat.generate_object(City, "A city?", repairs=repairs)

    assert failure.value.text == '{"name": "Lyon"}'
    assert (await chat.chat("Never mind.")).content == "Fine."
    assert "response_format" not in model.requests[-1].body


async def test_partial_objects_grow_while_streaming_and_start_again_after_a_repair():
    stream = Interaction(
        ScriptedModel([Reply(each, seconds_per_chunk=0.02) for each in ('{"name": "lyon"}', LYON)])
    ).stream_object(City, "Go.")

    partials = [partial async for partial in stream]

    assert {"name": "lyon"} in partials
    assert {"name": "Lyon", "sights": ["Old"]} in partials
    assert partials[-1] == (await stream).object.model_dump()


async def test_tools_can_be_used_first_since_the_schema_is_enforced_only_when_they_are_off():
    def look() -> str:
        return "Lyon"

    model = ScriptedModel([Call("look"), "It is Lyon.", LYON])

    await Interaction(model, Stimulus(tools=[look])).generate_object(City, "Where?")

    assert [("response_format" in each.body, each.body.get("tool_choice")) for each in model.requests] == [
        (False, None),
        (False, None),
        (True, "none"),
    ]


async def test_a_provider_that_refuses_schemas_is_asked_again_without():
    model = ScriptedModel([Reply("response_format is unavailable", status=400), LYON])

    assert (await Interaction(model).generate_object(City, "Go.")).object.name == "Lyon"
    assert "response_format" not in model.requests[1].body


async def test_an_output_format_holds_for_every_turn_and_may_be_any_type_or_a_json_schema():
    model = ScriptedModel(['["x"]', "[1, 2]", '{"n": -1}', '{"n": 1}', "Words."])
    chat = Interaction(model)

    chat.set_output_format(list[int])
    assert (await chat.chat("Numbers?")).object == [1, 2]
    chat.set_output_format({"type": "object", "properties": {"n": {"type": "integer", "minimum": 0}}})
    assert (await chat.generate_object(message="One?")).object == {"n": 1}
    chat.set_output_format(None)
    assert (await chat.chat("Words?")).object is None

    assert "$.n: -1 is less than the minimum" in model.requests[3].prompt
    assert model.requests[2].body["response_format"]["json_schema"]["strict"] is False


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (None, "needs a schema"),
        (Stimulus(), "A schema is"),
        ({"type": "thing"}, "not valid at"),
        ({"name": "string"}, "no JSON Schema"),
        ("A city?", "A schema is"),
    ],
)
async def test_what_is_no_schema_is_refused(schema, cause):
    with pytest.raises(InputError, match=cause):
        await Interaction(ScriptedModel([])).generate_object(schema)


@pytest.mark.parametrize(
    ("schema", "replies", "value"),
    [
        (City, [f"As [1] says:\n{LYON}"], City.model_validate_json(LYON)),
        (list[int], ["As in [1], it is [2, 3]", "[2, 3]"], [2, 3]),
        (list[int], ['{"primes": [2, 3], "more": [5', "[2, 3, 5]"], [2, 3, 5]),
        (list[int], ["The list [1] is: [4, 5, 6", "[4]"], [4]),
        (dict[str, int], ['{name: "}", "child": {"n": 1}}', '{"n": 2}'], {"n": 2}),
        (dict[str, int], ['Use {"n": <int>}. So: {"n": 5}. See ["Sums" p. 3].'], {"n": 5}),
        (Literal["yes", "no"], ["yes\n"], "yes"),
    ],
)
async def test_among_other_text_exactly_one_value_has_to_fit(schema, replies, value):
    assert (await Interaction(ScriptedModel(replies)).generate_object(schema, "Go.")).object == value
