"""Every provider under its name and variables."""

import dataclasses

import pytest

from tests.support.formats import openai_reply
from tests.support.stand_in import stand_in
from umwelten import Interaction, TaskFailed
from umwelten.core.models.choice import Wish, choose_model
from umwelten.core.models.listed import litellm_providers
from umwelten.core.models.providers import PROVIDERS
from umwelten.core.models.resolve import runner_for
from umwelten.core.models.through_litellm import _import_litellm

DIRECT = [
    ("openrouter", "OPENROUTER_API_KEY", "https://openrouter.ai/api/v1", None),
    ("github-models", "GITHUB_TOKEN", "https://models.github.ai/inference", None),
    ("fireworks", "FIREWORKS_API_KEY", "https://api.fireworks.ai/inference/v1", None),
    ("minimax", "MINIMAX_API_KEY", "https://api.minimax.io/v1", "MINIMAX_BASE_URL"),
    ("deepinfra", "DEEPINFRA_API_KEY", "https://api.deepinfra.com/v1/openai", None),
    ("nvidia", "NVIDIA_API_KEY", "https://integrate.api.nvidia.com/v1", None),
    ("togetherai", "TOGETHER_API_KEY", "https://api.together.xyz/v1", None),
    ("lunaroute", "LUNAROUTE_API_KEY", "https://gw.lunaroute.com/v1", "LUNAROUTE_BASE_URL"),
    ("mycel", "MYCEL_API_KEY", "http://localhost:7438/v1", "MYCEL_URL"),
    ("vllm", "VLLM_API_KEY", "http://localhost:8000/v1", "VLLM_BASE_URL"),
    ("ollama", None, "http://localhost:11434/v1", "OLLAMA_HOST"),
    ("lmstudio", None, "http://localhost:1234/v1", "LMSTUDIO_BASE_URL"),
    ("llamaswap", None, "http://localhost:8080/v1", "LLAMASWAP_HOST"),
    ("llamaswap-nothink", None, "http://localhost:8080/v1", "LLAMASWAP_HOST"),
    ("llamabarn", None, "http://localhost:2276/v1", "LLAMABARN_HOST"),
    ("llamabarn-nothink", None, "http://localhost:2276/v1", "LLAMABARN_HOST"),
]


@pytest.mark.parametrize(("name", "key", "usual_url", "url_variable"), DIRECT, ids=[each[0] for each in DIRECT])
async def test_a_provider_is_called_at_its_address_with_its_key(
    engine, monkeypatch, name, key, usual_url, url_variable
):
    assert runner_for(f"{name}:m", {key or "": "k"}).base_url == usual_url
    with stand_in(lambda _: openai_reply("Hi.")) as (url, received):
        if url_variable:
            monkeypatch.setenv(url_variable, url)
        else:
            monkeypatch.setitem(PROVIDERS, name, dataclasses.replace(PROVIDERS[name], default_url=f"{url}/v1"))
        monkeypatch.setenv(key or "UNUSED", "test-key")

        assert (await Interaction({"provider": name, "name": "anthropic/claude"}).chat("Hello.")).content == "Hi."

    [request] = (each for each in received if (name, each.path) != ("mycel", "/v1/models"))  # that is for its prices
    assert (request.path, request.json["model"]) == ("/v1/chat/completions", "anthropic/claude")
    assert request.headers["authorization"] == ("Bearer test-key" if key else None)
    assert request.json.get("chat_template_kwargs") == ({"enable_thinking": False} if "nothink" in name else None)
    assert (b"cache_control" in request.data) == (name == "openrouter")


def test_litellms_providers_are_known_without_importing_it():
    assert litellm_providers() >= {getattr(each, "value", each) for each in _import_litellm().provider_list}


async def test_any_other_provider_of_litellms_works_under_its_own_name_and_is_priced(engine, monkeypatch):
    with stand_in(lambda _: openai_reply("Hi.")) as (url, received):
        monkeypatch.setenv("GROQ_API_BASE", url)
        monkeypatch.setenv("HOSTED_VLLM_API_BASE", url)
        monkeypatch.setenv("OPENAI_API_KEY", "not-for-them")
        chat = Interaction("groq:openai/gpt-oss-120b")
        with pytest.raises(TaskFailed, match="needs GROQ_API_KEY"):
            await chat.chat("Hello.")
        monkeypatch.setenv("GROQ_API_KEY", "test-key")

        reply = await chat.chat("Hello.")
        await Interaction("hosted_vllm:model").chat("Hello.")

    assert (reply.content, reply.metadata.cost.total_micros > 0) == ("Hi.", True)
    assert received[0].headers["authorization"] == "Bearer test-key"
    assert "not-for-them" not in str(received[1].headers)


@pytest.mark.parametrize(
    ("configured", "environ", "provider"),
    [(None, {}, "mistral"), ("ollama", {}, "ollama"), ("ollama", {"MISTRAL_API_KEY": "k"}, "mistral")],
)
def test_a_models_name_that_is_also_a_providers_goes_by_what_else_is_configured(configured, environ, provider):
    assert (
        choose_model([Wish("flags", None, "mistral:7b"), Wish("config", configured, None)], environ).provider
        == provider
    )
