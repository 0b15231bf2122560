"""`umwelten supplier`, in real processes, on a stand-in runtime and on the real small model."""

import itertools
import json
import os
import plistlib
import signal

import pytest

from tests.cli.test_embedded_model import ask, bare_machine  # noqa: F401
from tests.exchange.running import Mycel, body, words_in
from tests.support.habitats import configure
from tests.support.stand_in import Response, stand_in
from tests.support.waiting import until
from umwelten import ConfigError
from umwelten.cli.supplier_wishes import Wishes
from umwelten.core.models.providers import PROVIDERS
from umwelten.exchange import ledger, offers
from umwelten.infra.errors import ServiceError
from umwelten.supplier import managed
from umwelten.supplier.headroom import saturation_of
from umwelten.supplier.runtimes import Backend
from umwelten.supplier.state import Folder, Options


@pytest.fixture
def box(machine, upstream):
    """A machine whose only runtime is the stand-in, and whose cache has no weights."""
    nothing, _ = machine.enter_context(stand_in(lambda _: Response({}, 404)))
    machine.env |= {each.url_variable: nothing for each in PROVIDERS.values() if each.local}
    machine.env |= {"VLLM_BASE_URL": upstream.url(), "UMWELTEN_CACHE": str(machine.home / "cache")}
    return machine


def on_offer(mycel, supplier):
    return {each.offer.model: each.offer for each in mycel.read(offers.listed) if each.supplier.id == supplier}


def test_a_capability_counts_only_if_a_probe_has_seen_it(box, upstream):
    upstream.models = ["clever", "chatty", "mute", "embedder"]

    probed = box.run("supplier", "probe", "--no-headroom", "--json")

    assert {each["model"]: each["capabilities"] for each in json.loads(probed.out)} == {
        "clever": ["chat", "streaming", "tool-calling", "structured-output", "reasoning"],
        "chatty": ["chat", "streaming"],
        "embedder": ["embeddings"],
    }
    assert 'mute is not offered: to "What is the capital of Italy?" it said "word' in probed.err


@pytest.mark.parametrize(
    ("speed", "wait", "how"),
    [(150, 900, "batches"), (89, 100, "contends"), (100, 201, "queues"), (149, 200, "inconclusive")],
)
def test_saturation_goes_by_throughput_and_then_by_the_wait(speed, wait, how):
    low = {"tokensPerSecond": 100, "ttftMs": 100, "errors": 0}

    assert saturation_of(low, low | {"tokensPerSecond": speed, "ttftMs": wait}) == how


@pytest.mark.parametrize("levels", [[], [0, 4], [1, 1000]])
def test_levels_that_were_written_into_the_config_by_hand_are_checked(tmp_path, monkeypatch, levels):
    monkeypatch.setenv("UMWELTEN_SUPPLIER_DIR", str(tmp_path))
    configure(tmp_path, concurrency=levels)

    with pytest.raises(ConfigError, match=r"config\.json line \d+: concurrency: .*from 1 to 8"):
        Folder().options()


def test_files_are_remembered_so_that_a_service_finds_them_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    given = Wishes(serve=["a.gguf,qwen3:4b"], binary="./ollama").given()

    assert given == {"serve": [str(tmp_path / "a.gguf"), "qwen3:4b"], "binary": str(tmp_path / "ollama")}
    assert Wishes(binary="ollama").given() == {"binary": "ollama"}


def test_one_command_discovers_probes_dials_withdraws_restores_and_comes_back_without_probing(mycel, box, upstream):
    buyer, (supplier, key) = mycel.buyer(10**9), mycel.supplier("chatty", guarantees=["eu"])
    flags = ("--mycel", mycel.url, "--health-interval", "0.2")
    assert "credential is not accepted" in box.run("supplier", "serve", *flags, "--credential", "guess", expect=1).err
    assert not upstream.seen

    process = box.start("supplier", "serve", *flags, env={"SUPPLIER_CREDENTIAL": key})

    offer = until(lambda: on_offer(mycel, supplier).get("chatty"), "the Offer")
    assert ([each.concurrency for each in offer.headroom], offer.headroom_meta["coldStartFirstTouch"]) == ([1, 4], True)
    assert buyer.ask("chatty", headers={"x-exchange-require-guarantee": "eu"}).json()["usage"]["completion_tokens"] == 3
    with buyer.streaming("chatty", "WORDS 100 HOLD 5") as response:
        assert len(list(itertools.islice(words_in(response.iter_lines()), 5))) == 5
    until(lambda: upstream.seen[-1].has_ended, "the runtime to be stopped")
    published_at, probes = mycel.read(offers.listed, "chatty")[0].published_at, len(upstream.seen)
    assert f"as {supplier}, offering chatty" in box.run("supplier", "status").out
    assert mycel.read(offers.listed, "chatty")[0].published_at == published_at
    upstream.models = []
    until(lambda: not on_offer(mycel, supplier), "the withdrawal")
    upstream.models = ["chatty"]
    until(lambda: on_offer(mycel, supplier), "the Offer again")
    process.terminate()
    assert "Traceback" not in process.finish().err

    resumed = box.start("supplier", "serve", "--resume")
    until(lambda: "Offering chatty" in resumed.err)
    assert len(upstream.seen) == probes and (box.home / ".umwelten/supplier/credential").stat().st_mode & 0o077 == 0
    box.run("supplier", "install-service", "--kind", "systemd")
    unit = (box.home / ".config/systemd/user/umwelten-supplier.service").read_text()
    assert '"supplier" "serve" "--resume"' in unit and key not in unit
    job = plistlib.loads(box.run("supplier", "install-service", "--kind", "launchd", "--print").out.encode())
    assert job["EnvironmentVariables"]["VLLM_BASE_URL"] == upstream.url()
    box.run("supplier", "withdraw")
    assert not on_offer(mycel, supplier)


def test_a_buyer_who_does_not_read_holds_up_its_own_model_and_nobody_else(mycel, box, upstream):
    upstream.models = ["flood"]
    buyer, (supplier, key) = mycel.buyer(10**12), mycel.supplier("flood")
    box.start("supplier", "dial", "--mycel", mycel.url, "--credential", key, "--no-probe")
    until(lambda: on_offer(mycel, supplier))

    with buyer.streaming("flood", "WORDS 4000 TIMES 3000") as response:  # 60 MB
        assert buyer.ask("flood").status_code == 200
        record = mycel.record(response)

    assert record.outcome == "buyer-aborted" and upstream.seen[0].sent < 2000


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("model", ["smollm2-135m", pytest.param("smollm2-1.7b", marks=pytest.mark.full)])
def test_the_real_model_is_bought_by_the_official_client_and_by_a_habitat_and_is_paid_for(bare_machine, model):  # noqa: F811
    mycel = Mycel(machine := bare_machine).serve("--stall-seconds", 600)
    buyer, (supplier, key) = mycel.buyer(), mycel.supplier(model)
    if model not in machine.run("supplier", "candidates").out:
        ask(machine, "-m", f"embedded:{model}", "-w", machine.home / "first", "Hi")  # which skips if it cannot be had
    flags = ("--serve", model, "--port", 0, "--ctx-size", 2048, "--parallel", 2, "--no-headroom")
    how = ["dial", "--no-probe"] if model == "smollm2-135m" else ["serve"]  # probes take minutes on a busy CPU
    process = machine.start("supplier", *how, "--mycel", mycel.url, "--credential", key, *flags)
    machine.callback(lambda: (process.terminate(), process.wait()))
    until(lambda: on_offer(mycel, supplier) or "not offered" in process.err or process.poll(), "the Offer", 900)
    offer = on_offer(mycel, supplier).get(model)
    assert offer, process.err
    assert (offer.serving_mode, offer.context_tokens) == ("managed", 2048)
    assert "streaming" in offer.capabilities, machine.run("supplier", "status", "--json").out

    question = body(model, "What is the capital of France?", temperature=0, max_tokens=30)
    streamed = buyer.official().chat.completions.create(
        **question, stream=True, extra_headers={"X-Mycel-Require-Quantization": offer.quantization}
    )
    assert "Paris" in "".join(each.choices[0].delta.content or "" for each in streamed)
    short = buyer.official().chat.completions.create(**body(model, "Tell a long story."), max_completion_tokens=5)
    assert short.choices[0].finish_reason == "length" and short.usage.completion_tokens <= 10
    configure(machine.work, enabledToolSets=[], budget={"tokens": 300})
    machine.env |= {"MYCEL_URL": mycel.url, "MYCEL_API_KEY": buyer.key}
    machine.write("STIMULUS.md", "---\ninstructions: Answer in one sentence.\n---\n")
    assert machine.run("habitat", "-m", f"mycel:{model}", "--user", "Zoë", "What is the capital of France?").out.strip()

    first, *_, second = bought = buyer.requests
    assert (first.subject, second.subject, second.outcome) == ("ada", "Zoë", "completed")
    assert round(machine.tasks()[0]["cost"]["total_cost"] * 10**6) == second.charge and buyer.balance == 10**7 - sum(
        it.charge for it in bought
    )
    assert (
        json.loads(machine.run("mycel", "settle", supplier, "--json").out)[0]["paid"]
        == sum(it.cost for it in bought)
        > 0
    )
    assert mycel.balance(ledger.SUPPLIER + supplier) == 0
    mycel.assert_balanced()
    os.killpg(int((machine.home / ".umwelten/supplier/runtime.pid").read_text().split()[0]), signal.SIGKILL)
    until(lambda: "Offering nothing" in process.err and process.err.count(f"Offering {model}") == 2, "it to come back")


async def test_a_managed_runtime_that_never_answers_is_reported_and_stopped(tmp_path, monkeypatch):
    (program := tmp_path / "mute").write_text("#!/bin/sh\nexec sleep 30\n")
    program.chmod(0o755)
    monkeypatch.setattr(managed, "START_SECONDS", 0.2)

    async with Backend() as backend:
        runtime = managed.Managed(Options(binary=str(program), port=0), tmp_path, backend, [])
        with pytest.raises(ServiceError, match=r"did not answer within 0\.2 s; see .*runtime\.log"):
            await runtime.start()

    assert not runtime.is_alive
