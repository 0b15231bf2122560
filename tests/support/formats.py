"""Replies as OpenAI, Anthropic and Gemini stream them, and their errors. Each reply used the same tokens."""

import json

from tests.support.stand_in import Response, events

FRESH, CACHED, ANSWER, THOUGHT = 100, 1000, 30, 20


def words(text):
    return [part for part in text.partition(" ") if part]


def openai_reply(text="", thought="", calls=()):
    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {"id": "reply-1", "object": "chat.completion.chunk", "created": 0, "model": "m", "choices": [choice]}

    sent = [chunk({"reasoning_content": part}) for part in words(thought)] + [
        chunk({"content": part}) for part in words(text)
    ]
    for index, (name, arguments) in enumerate(calls):
        sent.append(
            chunk(
                {
                    "tool_calls": [
                        {"index": index, "id": f"call_{index}", "type": "function", "function": {"name": name}}
                    ]
                }
            )
        )
        sent += [
            chunk({"tool_calls": [{"index": index, "function": {"arguments": part}}]})
            for part in words(json.dumps(arguments))
        ]
    usage = {
        "prompt_tokens": FRESH + CACHED,
        "completion_tokens": ANSWER + THOUGHT,
        "total_tokens": FRESH + CACHED + ANSWER + THOUGHT,
        "prompt_tokens_details": {"cached_tokens": CACHED},
        "completion_tokens_details": {"reasoning_tokens": THOUGHT},
    }
    return events(*sent, chunk({}, "tool_calls" if calls else "stop"), chunk({}) | {"choices": [], "usage": usage})


def anthropic_reply(text="", thought="", calls=()):
    blocks = [{"type": "thinking", "thinking": thought, "signature": "c2lnbmVk"}] * bool(thought)
    blocks += [{"type": "text", "text": text}] * bool(text)
    blocks += [
        {"type": "tool_use", "id": f"toolu_{n}", "name": name, "input": given} for n, (name, given) in enumerate(calls)
    ]
    return anthropic_stream(*blocks, cache_writes=0)


def anthropic_stream(*blocks, cache_writes=200):
    """A reply as the Messages API streams it."""
    usage = {"input_tokens": FRESH, "cache_read_input_tokens": CACHED, "cache_creation_input_tokens": cache_writes}
    message = {
        "id": "msg",
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": [],
        "usage": usage | {"output_tokens": 1},
    }
    sent = [{"type": "message_start", "message": message}]
    for index, block in enumerate(blocks):
        start, deltas = block, []
        if block["type"] == "thinking":
            start = {"type": "thinking", "thinking": ""}
            deltas = [{"type": "thinking_delta", "thinking": part} for part in block["thinking"].partition(" ")]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        elif block["type"] == "text":
            start, deltas = {"type": "text", "text": ""}, [{"type": "text_delta", "text": block["text"]}]
        elif block["type"] == "tool_use":
            start, written = block | {"input": {}}, words(json.dumps(block["input"])) if block["input"] else [""]
            deltas = [{"type": "input_json_delta", "partial_json": part} for part in written]
        sent.append({"type": "content_block_start", "index": index, "content_block": start})
        sent += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        sent.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": "tool_use" if blocks[-1]["type"] == "tool_use" else "end_turn"}
    return events(
        *sent,
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": ANSWER + THOUGHT}},
        {"type": "message_stop"},
    )


def gemini_reply(text="", thought="", calls=()):
    def chunk(*parts, **more):
        return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **more}]}

    sent = [chunk({"text": part, "thought": True}) for part in words(thought)] + [
        chunk({"text": part}) for part in words(text)
    ]
    asked = [{"functionCall": {"name": name, "args": given}} for name, given in calls] or [{"text": ""}]
    usage = {
        "promptTokenCount": FRESH + CACHED,
        "cachedContentTokenCount": CACHED,
        "candidatesTokenCount": ANSWER,
        "thoughtsTokenCount": THOUGHT,
        "totalTokenCount": FRESH + CACHED + ANSWER + THOUGHT,
    }
    return events(*sent, chunk(*asked, finishReason="STOP") | {"usageMetadata": usage})


def openai_error(status, message):
    return Response({"error": {"message": message, "type": "error", "param": None, "code": None}}, status)


def anthropic_error(status, message):
    return Response({"type": "error", "error": {"type": "invalid_request_error", "message": message}}, status)


def gemini_error(status, message):
    return Response({"error": {"code": status, "message": message, "status": "INVALID_ARGUMENT"}}, status)
