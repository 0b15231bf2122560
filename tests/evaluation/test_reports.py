"""Reports in each form, and on the folders of the TypeScript Umwelten."""

import csv
import io
import json

import pytest
from junitparser import Error, Failure, JUnitXml, Skipped
from markdown_it import MarkdownIt

from tests.evaluation.models import model, write_run
from tests.support.habitats import put
from umwelten import Case, EvalSuite, InputError
from umwelten.evaluation import EvalRun, compare_models

HOSTILE = '=HYPERLINK("x") <img src=x> | [a](b) ``` \x1b[31m \0 ]]> \ud83d'


@pytest.fixture
def run(tmp_path):
    wrong = {"score": 0, "details": HOSTILE, "responseText": HOSTILE, "taskId": "@<b>*odd*|"}
    own = [1, wrong, {"score": 0, "error": "HTTP 500"}, {"score": 0, "details": "Judge error: no JSON"}]
    return write_run(tmp_path / "quiz/runs/001", {"a": own, "b": [1, 1, 1, 1]})


def test_junit_has_each_outcome_as_its_own_kind(run):
    suites = {each.name: each for each in JUnitXml.fromstring(run.report().render("junit").encode())}

    kinds = {case.name: [type(each) for each in case.result] for case in suites["quiz.vllm:a"]}
    assert kinds == {
        "c00": [],
        "@<b>*odd*|": [Failure],
        "c02": [Error],
        "c03": [Skipped],
        "the rest of the run": [Error],
    }
    assert (suites["quiz.vllm:a"].tests, suites["quiz.vllm:a"].failures) == (5, 1)


def test_a_models_text_is_no_formula_markup_or_escape(run, tmp_path):
    report = run.report()

    rows = list(csv.DictReader(io.StringIO(report.save(tmp_path / "all.csv").read_text("utf-8-sig"))))
    assert (len(rows), rows[0]["case_id"], rows[0]["text"][:12]) == (8, "'@<b>*odd*|", "'=HYPERLINK(")
    for format in ("markdown", "narrative"):
        page = MarkdownIt("commonmark").enable("table").render(report.render(format).split("---\n", 2)[2])
        assert "<td>@&lt;b&gt;*odd*|</td>" in page and "&lt;img src=x&gt;" in page
        assert not any(tag in page for tag in ("<img", "<a ", "<b>", "<em>"))
    assert "\x1b" not in report.render("console") and "<img" not in report.render("html")


def test_json_has_the_sections_the_figures_and_every_result(run):
    found = json.loads(run.report().render("json"))

    assert list(found)[:6] == ["id", "title", "timestamp", "type", "summary", "sections"]
    assert {each["type"] for each in found["sections"]} == {"table", "list", "metrics", "text"}
    assert [(it["model"], it["score"]["value"], it["unscored"]) for it in found["leaderboard"]] == [
        ("vllm:b", 1, 0),
        ("vllm:a", 0.5, 1),
    ]
    assert (found["passed"], len(found["results"]), found["results"][1]["text"]) == (False, 8, "a says 0")


def test_a_format_that_does_not_fit_is_refused_before_a_file_is_touched(run, tmp_path):
    (kept := tmp_path / "kept.xml").write_text("mine")

    for file, cause in ((kept, "Only the report of a run"), (tmp_path / "a.pdf", "names no format")):
        with pytest.raises(InputError, match=cause):
            compare_models(run).report().save(file)

    assert kept.read_text() == "mine"


async def test_a_folder_of_the_original_is_read_whole_and_never_written_to(here):
    long = "word " * 500
    record = {"taskId": "essay", "model": "org/big-one", "provider": "vllm", "score": 7, "maxScore": 5, "cost": 0}
    transcript = record | {"score": None, "messages": [{"role": "assistant", "content": long}]}
    folder = put(
        here / "output/evaluations/old/runs/003",
        {
            "essay/org-big-one-vllm-effort-high.json": json.dumps(record | {"responseText": long[:2000]}),
            "essay/org-big-one-vllm-effort-high.transcript.json": json.dumps(transcript),
            "essay/responses/writer-task/org-big-one-vllm.json": json.dumps({"content": long, "metadata": record}),
            "essay/torn-vllm.json": '{"taskId": "es',
        },
    )
    put(
        here / "output/evaluations/asked", {"responses/a-vllm.json": json.dumps({"content": "Hi.", "metadata": record})}
    )

    old = EvalRun.load("old")

    [result] = old.results
    assert (result.model, result.score, result.text) == ("vllm:org/big-one (high)", 1, long)
    assert "No result can be read in 1 file: essay/torn-vllm.json" in str(old.report())
    assert EvalRun.load("asked").results[0].text == "Hi."
    suite = EvalSuite("old", [Case("Hi")], models=[model(["Hello"])])
    with pytest.raises(InputError, match="is left as it is"):
        await suite.run(run=3)
    assert ((await suite.run()).number, len(list(folder.rglob("*.json")))) == (4, 4)
