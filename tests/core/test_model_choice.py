"""Which model is used when little or nothing is configured, and what it costs."""

import pytest

from tests.support.postgresql import free_port
from tests.support.stand_in import Response, stand_in
from umwelten import ConfigError, ServiceError, TokenUsage
from umwelten.core.models.choice import Wish, choose_model
from umwelten.core.models.listed import litellm_models
from umwelten.core.models.prices import cost_of
from umwelten.core.models.providers import PROVIDERS
from umwelten.core.models.resolve import runner_for
from umwelten.core.models.through_litellm import _import_litellm
from umwelten.testing import ScriptedModel


@pytest.fixture
def nothing_running():
    """Every local runtime's address leads to a server of ours that is not one."""
    with stand_in(lambda _: Response(b"<html>", 404)) as (url, _):
        yield {provider.url_variable: url for provider in PROVIDERS.values() if provider.local}


def chosen(environ, *wishes):
    choice = choose_model([Wish(f"source {index}", *wish) for index, wish in enumerate(wishes)], environ)
    return f"{choice.provider}:{choice.name}"


@pytest.mark.parametrize(
    ("wishes", "expected"),
    [
        ([("vllm", "a"), ("ollama", "b"), ("lmstudio", "c")], "vllm:a"),
        ([(None, None), ("ollama", "b"), ("lmstudio", "c")], "ollama:b"),
        ([(None, None), (None, None), ("lmstudio", "c")], "lmstudio:c"),
        ([(None, "ollama:qwen3:4b"), ("vllm", "b")], "ollama:qwen3:4b"),
        ([(None, "openrouter/a/b:free")], "openrouter:a/b:free"),
        ([("deepinfra", "openai/gpt-oss-120b")], "deepinfra:openai/gpt-oss-120b"),
        ([(None, "qwen3:4b"), ("ollama", "b")], "ollama:qwen3:4b"),
        ([("ollama", None), ("vllm", "b"), ("ollama", "c")], "ollama:c"),
        ([("google", None), ("vllm", "b")], "google:gemini-flash-latest"),
    ],
)
def test_flags_come_before_config_and_config_before_the_environment_and_its_keys(wishes, expected):
    assert chosen({"ANTHROPIC_API_KEY": "key"}, *wishes) == expected


def test_then_a_key_then_a_running_runtime_then_the_embedded_model(nothing_running):
    with ScriptedModel([], name="local-7b").serve() as url:
        running = nothing_running | {"LMSTUDIO_BASE_URL": url}
        assert chosen(running | {"OPENROUTER_API_KEY": "key"}) == "openrouter:openrouter/auto"
        assert chosen(running | {"GITHUB_TOKEN": "for git", "OPENAI_API_KEY": " "}) == "lmstudio:local-7b"
    assert chosen(nothing_running) == "embedded:None"


def test_of_a_running_ollamas_models_a_local_one_that_calls_tools_is_taken(nothing_running):
    models = {
        "embedder": {"capabilities": ["embedding"]},
        "big:cloud": {"capabilities": ["tools"], "remote_host": "elsewhere"},
        "small": {"capabilities": ["completion", "tools"]},
    }

    def ollama(request):
        listing = {"data": [{"id": name} for name in models]}
        return Response(models[request.json["model"]] if request.path == "/api/show" else listing)

    with stand_in(ollama) as (url, _):
        assert chosen(nothing_running | {"OLLAMA_HOST": url.removeprefix("http://")}) == "ollama:small"


def test_an_address_that_was_set_and_is_dead_is_an_error_and_not_a_reason_to_download(nothing_running):
    with pytest.raises(ServiceError, match="VLLM_BASE_URL"):
        chosen(nothing_running | {"VLLM_BASE_URL": f"127.0.0.1:{free_port()}"})


@pytest.mark.parametrize(
    ("wish", "cause"),
    [((None, "gpt-5"), "has no provider"), (("mycel", None), "needs a model"), ((None, "nope:x"), "Unknown provider")],
)
def test_half_a_model_is_refused_with_what_is_missing(wish, cause):
    with pytest.raises(ConfigError, match=cause):
        chosen({}, wish)


@pytest.mark.parametrize("provider", [p for p in PROVIDERS.values() if p.default_model and p.url_variable])
@pytest.mark.parametrize("prompt_tokens", [10_000, 400_000])
def test_costs_agree_with_litellm(provider, prompt_tokens):
    litellm = _import_litellm()
    theirs = litellm.Usage(prompt_tokens, 2000, prompt_tokens + 2000, prompt_tokens_details={"cached_tokens": 3000})
    usage = TokenUsage(prompt_tokens=prompt_tokens, completion_tokens=2000, cached_tokens=3000)

    cost = cost_of(usage, litellm_models()[provider.litellm_name][provider.default_model].facts.price_at(prompt_tokens))

    expected = litellm.cost_per_token(f"{provider.litellm_name}/{provider.default_model}", usage_object=theirs)
    assert (cost.prompt_cost, cost.completion_cost) == pytest.approx(expected, abs=2e-6)


async def test_an_unlisted_model_has_an_unknown_cost_rather_than_none():
    facts = await runner_for("openai:no-such-model", {"OPENAI_API_KEY": "key"}).facts()

    assert cost_of(TokenUsage(prompt_tokens=5), facts.price) is None
