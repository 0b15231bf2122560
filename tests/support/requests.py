"""What providers demand of a request's messages."""

import json
import re


def assert_valid(messages):
    talk = messages[1:] if messages[0]["role"] == "system" else messages
    assert talk[0]["role"] == "user"
    assert talk[-1]["role"] in ("user", "tool")
    awaited, seen, before = [], set(), None
    for message in talk:
        role = message["role"]
        assert role != "system"
        if role == "tool":
            assert message["tool_call_id"] == awaited.pop(0), "a result follows its call"
        else:
            assert not awaited, "every call has its result"
            assert message.get("tool_calls") or str(message["content"] or "").strip()
            assert (before, role) != ("assistant", "assistant")
        for call in message.get("tool_calls", ()):
            assert call["id"] and call["id"] not in seen
            assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", call["function"]["name"])
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            seen.add(call["id"])
            awaited.append(call["id"])
        before = role
    assert not awaited


def extends(later, earlier):
    """Whether a provider could serve all of the earlier request from its cache."""
    return later.messages[: len(earlier.messages)] == earlier.messages and later.body.get("tools") == earlier.body.get(
        "tools"
    )
