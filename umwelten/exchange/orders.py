"""An Order: a buyer's request, checked and counted, with what it needs of an Offer."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import pydantic_core

from umwelten.exchange import parties
from umwelten.exchange.buyers import Buyer
from umwelten.exchange.meter import tokens_in
from umwelten.exchange.offers import check_capabilities
from umwelten.exchange.refusals import Refused, invalid
from umwelten.exchange.selection import Needs
from umwelten.infra.errors import one_line
from umwelten.infra.json_types import Json

CHAT, EMBEDDINGS = "/chat/completions", "/embeddings"
MESSAGE_TOKENS = 4
IMAGE_TOKENS, SMALL_IMAGE_TOKENS = 1000, 85
MOST_CHOICES = 16
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
# These say how to answer. Any other field may be read by the model, and is counted.
_SETTINGS = {
    *("model", "stream", "stream_options", "max_tokens", "max_completion_tokens", "n", "temperature", "top_p", "top_k"),
    *("min_p", "seed", "stop", "frequency_penalty", "presence_penalty", "repetition_penalty", "logit_bias", "logprobs"),
    *(
        "top_logprobs",
        "tool_choice",
        "parallel_tool_calls",
        "reasoning_effort",
        "verbosity",
        "user",
        "metadata",
        "store",
    ),
    *("safety_identifier", "prompt_cache_key", "service_tier", "modalities", "dimensions", "encoding_format"),
}
# A vendor bills for these by something else than tokens, or turns to another model.
_UNPRICED = ("audio", "web_search_options", "plugins", "models", "prediction", "best_of")


@dataclass(frozen=True)
class Order:
    buyer: Buyer
    path: str
    model: str
    body: Json = field(repr=False)
    needs: Needs
    prompt_tokens: int
    most_tokens: int | None
    """That it has asked for in all of its choices, as its model counts them."""
    repeat_key: str | None
    """From its Idempotency-Key."""

    @property
    def is_streamed(self) -> bool:
        return self.path == CHAT and bool(self.body.get("stream"))

    @property
    def body_hash(self) -> str:
        return hashlib.sha256(json.dumps([self.path, self.body], sort_keys=True).encode()).hexdigest()


def order_of(buyer: Buyer, path: str, body: object, headers: Mapping[str, str]) -> Order:
    """A large body takes a while."""
    if not isinstance(body, dict):
        raise invalid("The body must be a JSON object")
    if not parties.is_a_name(model := body.get("model")):
        raise invalid("`model` must name a model; GET /v1/models lists them", "model")
    tokens = sum(_of_a_chat(body) if path == CHAT else _of_an_input(body.get("input")))
    tokens += sum(
        _of(value) for name, value in body.items() if name not in {*_SETTINGS, "messages" if path == CHAT else "input"}
    )
    limits = [_whole(body, name, 2**31) for name in ("max_tokens", "max_completion_tokens")]
    most = max(filter(None, limits), default=0) * (_whole(body, "n", MOST_CHOICES) or 1) or None
    key = headers.get("idempotency-key")
    if key is not None and not 0 < len(key) <= 255:
        raise Refused(400, "invalid_header", "An Idempotency-Key has 1 to 255 characters")
    repeat_key = key and parties.hash_of(json.dumps([buyer.application.id, buyer.subject, key]))
    needs = _needs(buyer, headers, set(_inferred(body)) if path == CHAT else {"embeddings"}, str(model))
    needs = replace(needs, prompt_tokens=tokens) if path == CHAT else needs  # each input has a context of its own
    return Order(buyer, path, str(model), body, needs, max(tokens, 1), most if path == CHAT else 0, repeat_key)


def _needs(buyer: Buyer, headers: Mapping[str, str], inferred: set[str], model: str) -> Needs:
    def listed(name: str) -> list[str]:
        given = ",".join(headers.get(f"{prefix}-{name}", "") for prefix in ("x-exchange", "x-mycel"))
        return [each.strip() for each in given.split(",") if each.strip()]

    capabilities, contexts = listed("require-capability"), listed("min-context")
    check_capabilities(capabilities)
    if contexts[1:] or not all(each.isascii() and each.isdecimal() and len(each) < 12 for each in contexts):
        raise Refused(400, "invalid_header", "X-Mycel-Min-Context must be one whole number of tokens, such as 32768")
    return Needs(
        frozenset([*inferred, *capabilities]),
        frozenset([*buyer.application.guarantees, *listed("require-guarantee")]),
        frozenset(map(str.lower, listed("require-quantization"))),
        max(map(int, contexts), default=0),
        not buyer.application.models or model in buyer.application.models,
    )


def _inferred(body: Json) -> Iterator[str]:
    shape, thinking = body.get("response_format") or {}, body.get("reasoning")
    effort = thinking.get("effort", thinking.get("enabled", True)) if isinstance(thinking, dict) else None
    wanted = {
        "chat": True,
        "streaming": body.get("stream"),
        "tool-calling": (body.get("tools") or body.get("functions")) and body.get("tool_choice") != "none",
        "structured-output": shape.get("type") in ("json_schema", "json_object"),
        "reasoning": (body.get("reasoning_effort") or effort) not in (None, False, "none"),
    }
    return (name for name, is_wanted in wanted.items() if is_wanted)


def _of_a_chat(body: Json) -> Iterator[int]:
    for name, kind, what in (
        ("stream", bool, "true or false"),
        ("tools", list, "a list"),
        ("response_format", dict, "an object"),
        ("stream_options", dict, "an object"),
    ):
        if not isinstance(body.get(name), kind | None):
            raise invalid(f"`{name}` must be {what}", name)
    extras = [name for name in _UNPRICED if body.get(name) not in (None, [])]
    extras += ["modalities"] * (body.get("modalities") not in (None, ["text"]))
    extras += ["service_tier"] * (body.get("service_tier") not in (None, "auto", "default", "flex"))
    extras += ["tools"] * any(
        not isinstance(it, dict) or it.get("type", "function") not in ("function", "custom")
        for it in body.get("tools") or ()
    )
    if extras:
        raise _unpriced(f"what `{extras[0]}` asks for", extras[0])
    messages = body.get("messages")
    if not (messages and isinstance(messages, list)) or not all(
        isinstance(it, dict) and isinstance(it.get("role"), str) for it in messages
    ):
        raise invalid("`messages` must be a list of one or more objects, each with a `role`", "messages")
    for message in messages:
        if message["role"] not in _ROLES:
            raise invalid(f"A message's `role` must be one of {', '.join(_ROLES)}", "messages")
        if message.get("audio"):
            raise _unpriced("a message's `audio`", "messages")
        yield MESSAGE_TOKENS + sum(_of(value) for name, value in message.items() if name not in ("role", "content"))
        if not isinstance(content := message.get("content"), str | list | None):
            raise invalid("A message's `content` must be a text or a list of parts", "messages")
        yield from map(_of_a_part, content) if isinstance(content, list) else [_of(content)]


def _of_a_part(part: object) -> int:
    match part:
        case {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            return tokens_in(text)
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url) as image}:
            if not url.startswith("data:"):  # a Supplier's runtime would fetch it from inside its own network
                raise invalid("An image has to be in the request, as a data URL", "messages")
            return SMALL_IMAGE_TOKENS if isinstance(image, dict) and image.get("detail") == "low" else IMAGE_TOKENS
        case {"type": str(kind)} if kind not in ("text", "image_url"):
            raise _unpriced(f'a part of the type "{one_line(kind, 40)}"', "messages")
    raise invalid("A part of a message must be a text or an image", "messages")


def _of_an_input(given: object) -> Iterator[int]:
    def is_tokens(value: object) -> bool:
        return isinstance(value, list) and bool(value) and all(type(each) is int for each in value)

    for each in given if isinstance(given, list) and given and not is_tokens(given) else [given]:
        if not (is_tokens(each) or (each and isinstance(each, str))):
            raise invalid(
                "`input` must be a text, a list of tokens, or a list of either, and none of them empty", "input"
            )
        yield tokens_in(each) if isinstance(each, str) else len(each)  # type: ignore[arg-type]


def _of(value: object) -> int:
    return tokens_in(value if isinstance(value, str) else pydantic_core.to_json(value).decode()) if value else 0


def _whole(body: Json, name: str, most: int) -> int | None:
    if (value := body.get(name)) is not None and not (type(value) is int and 1 <= value <= most):
        raise invalid(f"`{name}` must be a whole number from 1 to {most:,}", name)
    return value


def _unpriced(what: str, param: str) -> Refused:
    return Refused(400, "unpriced_request", f"The Exchange has no price for {what}", param=param)
