"""The embedded model: a real Ollama with real weights. Only Ollama's registry is a stand-in."""

import json
import re

import pytest

from tests.support import parts
from tests.support.machine import ROOT
from tests.support.stand_in import Response, stand_in
from umwelten.core.models.providers import PROVIDERS
from umwelten.infra.files import lock_file
from umwelten.infra.programs import OLLAMA
from umwelten.infra.settings import settings

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture
def bare_machine(machine, tmp_path_factory):
    """No key, no local runtime, and a registry that has nothing. Two models at once take far longer than in turn."""
    machine.enter_context(lock_file(tmp_path_factory.getbasetemp().parent / "real-model.lock"))
    with parts.download("Ollama"):
        OLLAMA.fetch()
    url, _ = machine.enter_context(stand_in(lambda _: Response({"errors": []}, 404)))
    machine.env |= {provider.url_variable: url for provider in PROVIDERS.values() if provider.local}
    machine.env["UMWELTEN_EMBEDDED_MODEL"] = f"{url}/library/absent"
    return machine


def ask(machine, *arguments, **options):
    process = machine.start("habitat", *arguments, **options).finish(None, seconds=1700)
    if process.returncode and "Instruct could not be downloaded" in process.err:
        parts.refused("The model", process.err.splitlines()[-1])
    assert process.returncode == 0, process.err
    return process


@pytest.mark.full
def test_a_model_imported_from_hugging_face_answers_and_one_can_be_pulled_from_a_registry(bare_machine):
    machine, shared = bare_machine, settings().cache
    assert ask(machine, "-m", "embedded:smollm2-135m", "Say hello.").out.strip()
    [task] = machine.tasks()
    assert (task["cost"]["total_cost"], task["token_usage"]["estimated"]) == (0, False)
    assert task["token_usage"]["prompt_tokens"] < 600, "the prompt is short"
    machine.run("down")

    def registry(request):
        if "/manifests/" in request.path:
            return Response(next((shared / "models/manifests").rglob("smollm2-135m/latest")).read_bytes())
        blob = (shared / "models/blobs" / request.path.rpartition("/")[2].replace(":", "-")).read_bytes()
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("range", "")):
            return Response(blob[int(wanted[1]) : int(wanted[2]) + 1], 206)
        return Response(blob, headers={"location": url + request.path})

    url, _ = machine.enter_context(stand_in(registry))
    (machine.home / "cache").mkdir()
    (machine.home / "cache/programs").symlink_to(shared / "programs")
    machine.env |= {"UMWELTEN_EMBEDDED_MODEL": f"{url}/library/small", "UMWELTEN_CACHE": str(machine.home / "cache")}

    pulled = ask(machine, "Say hello.")

    assert pulled.out.strip()
    assert f"Downloading the model {url}/library/small" in pulled.err
    assert re.search(r"100% of 2\d\d MB", pulled.err)
    assert "fallback" not in pulled.err
    assert json.loads(machine.run("status", "--json").out)["ollama"]["running"]


@pytest.mark.parametrize("size", ["135m", pytest.param("1.7b", marks=pytest.mark.full)])
def test_the_real_small_model_holds_a_chat_and_gives_a_structured_answer(bare_machine, size):
    ask(bare_machine, "-m", f"embedded:smollm2-{size}", "Say hello.")  # which skips the test if it cannot be had
    program = f"""
        from typing import Literal
        from pydantic import BaseModel, Field
        from umwelten import Interaction, Stimulus, run_sync

        class Person(BaseModel):
            name: str = Field(max_length=30)
            city: Literal["Oslo", "Paris", "Lima"]

        chat = Interaction("embedded:smollm2-{size}", Stimulus(max_tokens=60))
        assert "Paris" in (reply := chat.chat_sync("What is the capital of France?").content), reply
        other = Interaction(chat.model, chat.stimulus)
        stream = other.stream_object(Person, "Marie lives in Paris. Give her name and city.")
        assert len(list(stream)) > 1
        print(run_sync(stream).object.city)
    """

    assert bare_machine.python(program).finish(seconds=600).out == "Paris\n"


def test_when_no_model_can_be_downloaded_both_causes_are_given(bare_machine):
    machine = bare_machine
    (machine.home / "cache").mkdir()
    (machine.home / "cache/programs").symlink_to(settings().cache / "programs")
    machine.env |= {"UMWELTEN_CACHE": str(machine.home / "cache"), "HF_ENDPOINT": machine.env["VLLM_BASE_URL"]}

    failed = machine.run("habitat", "Hello.", expect=1)

    assert "library/absent could not be downloaded" in failed.err
    assert re.search(r"Downloading HuggingFaceTB/SmolLM2-1.7B-Instruct \(about 3.4 GB\)|needs 12 GB free", failed.err)
    assert "Traceback" not in failed.err


@pytest.mark.full
def test_with_nothing_configured_the_fallback_model_tells_the_time_in_tokyo_by_calling_the_tool(bare_machine):
    answered = ask(bare_machine, "--session", "s", "What time is it in Tokyo?")

    _, call, result, _ = (line["message"]["content"] for line in bare_machine.transcript("s"))
    assert call[0]["name"] == "current_time"
    assert "Asia/Tokyo" in result[0]["content"]
    assert re.match(r"\d+:\d\d", result[0]["content"])[0] in answered.out
    assert "only good for a first look" in answered.err


@pytest.mark.parametrize(
    ("name", "suite", "cases", "passes"),
    [
        ("smollm2-135m", "instructions", 1, 0),
        pytest.param("smollm2-1.7b", "instructions", 8, 2, marks=pytest.mark.full),
        pytest.param("smollm2-1.7b", "tools", 5, 1, marks=pytest.mark.full),
    ],
)
def test_an_example_suite_runs_on_the_real_model(bare_machine, name, suite, cases, passes):
    file = ROOT / "examples" / "evals" / f"{suite}.yaml"

    process = bare_machine.start("eval", "run", file, "-m", f"embedded:{name}", "--limit", cases, "--json")

    if "could not be downloaded" in process.finish(None, seconds=1700).err:
        parts.refused("The model", process.err.splitlines()[-1])
    [standing] = (report := json.loads(process.out))["leaderboard"]
    assert (process.returncode, standing["passed"] + standing["failed"], standing["dollars"]) == (0, cases, 0)
    assert standing["passed"] >= passes and report["results"][0]["text"].strip()
