import base64
import json

import openai
import pytest
from pydantic import BaseModel

from tests.support.habitats import calls
from tests.support.served import name, story
from tests.support.waiting import until


@pytest.fixture
def client(ada):
    with openai.OpenAI(base_url=f"{ada.url}/v1", api_key=ada.token) as client:
        yield client


def talk(client, messages, text, **options):
    messages.append({"role": "user", "content": text})
    reply = client.chat.completions.create(model="shop", messages=messages, **options)
    messages.append({"role": "assistant", "content": reply.choices[0].message.content})
    return reply


def test_a_conversation_goes_on_in_its_session_with_its_tool_calls(client):
    messages = [{"role": "system", "content": "Speak like a sailor."}]
    first = talk(client, messages, calls(["read_file", {"path": "notes.md"}]))
    branch = list(messages)
    talk(client, messages, "RECALL")
    talk(client, messages, "SYSTEM")
    talk(client, branch, "RECALL")

    assert [each.id for each in client.models.list()] == ["shop"]
    assert (first.usage.total_tokens, first.choices[0].finish_reason) == (30, "stop")
    assert [role for role, _ in json.loads(messages[4]["content"])] == [
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]
    assert messages[-1]["content"].count("Speak like a sailor.") == 1
    assert json.loads(branch[-1]["content"]) == [[each["role"], each["content"]] for each in branch[1:-1]]


def test_a_stream_has_its_words_its_reasoning_and_its_usage(client):
    def chunks(text):
        asked = {"messages": [{"role": "user", "content": text}], "stream_options": {"include_usage": True}}
        return list(client.chat.completions.create(model="any", stream=True, **asked))

    *words, usage = chunks("STORY 20 0.01")
    thoughts = (getattr(each.choices[0].delta, "reasoning_content", "") for each in chunks("THINK")[:-1])

    assert "".join(each.choices[0].delta.content or "" for each in words) == story(20)
    assert (words[-1].choices[0].finish_reason, usage.usage.total_tokens) == ("stop", 15)
    assert "".join(thoughts) == "Let me see."


def test_an_approval_is_a_question_that_yes_answers(client, deployments):
    messages, target = [], name()
    talk(client, messages, calls(["deploy", {"target": target}]))
    assert (messages[-1]["content"].startswith("May deploy run?"), deployments(target)) == (True, 0)

    talk(client, messages, "Yes")

    assert (json.loads(messages[-1]["content"]), deployments(target)) == ([f"deployed {target}"], 1)


def test_a_schema_and_a_file_are_honoured(client):
    class Count(BaseModel):
        sheep: int

    parsed = client.chat.completions.parse(
        model="shop", messages=[{"role": "user", "content": 'SAY {"sheep": 3}'}], response_format=Count
    )
    file = {"type": "file", "file": {"filename": "a.txt", "file_data": base64.b64encode(b"wool prices").decode()}}

    assert parsed.choices[0].message.parsed == Count(sheep=3)
    assert "wool prices" in talk(client, [], [file, {"type": "text", "text": "RECALL"}]).choices[0].message.content


def test_a_repeated_request_is_one_task_and_a_failed_turn_is_not_retried(client, ada):
    keyed = [talk(client, [], "hi", extra_headers={"idempotency-key": "k"}).id for _ in range(2)]
    retried = [talk(client, [], "ho", extra_headers={"x-stainless-retry-count": str(count)}).id for count in (0, 1, 0)]
    with pytest.raises(openai.InternalServerError, match="no such luck"):
        talk(client, [], "FAIL")
    with pytest.raises(openai.APIError, match="no such luck"):
        list(client.chat.completions.create(model="shop", messages=[{"role": "user", "content": "FAIL"}], stream=True))
    with pytest.raises(openai.BadRequestError, match="last message"):
        client.chat.completions.create(model="shop", messages=[{"role": "assistant", "content": "hi"}])
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()

    assert (keyed[0] == keyed[1], retried[0] == retried[1] != retried[2]) == (True, True)
    assert ada.get("/api/tasks").json()["total"] == 5


def test_hanging_up_cancels_the_task(client, ada):
    with client.chat.completions.create(
        model="shop", messages=[{"role": "user", "content": "STORY 900 0.1"}], stream=True
    ) as stream:
        task_id = next(each for each in stream if each.choices[0].delta.content).id.removeprefix("chatcmpl-")

    assert until(lambda: ada.get(f"/api/tasks/{task_id}").json()["state"] == "canceled")
