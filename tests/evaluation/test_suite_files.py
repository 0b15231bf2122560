"""Suites in YAML, and cases in CSV and JSONL, as people save them."""

import textwrap

import pytest

from tests.support.habitats import put
from tests.support.machine import ROOT
from umwelten import Budget, ConfigError, EvalSuite

HEAD = "models: [vllm:model]\nscorers: [includes]\n"
CASES = [("a", "Größe, in cm; please?", "007"), ("b", 'Say "no"\non two lines', "no")]
COMMAS = 'id,prompt,expected\na,"Größe, in cm; please?",007\nb,"Say ""no""\non two lines",no\n'
SEMICOLONS = 'id;prompt;expected\na;"Größe, in cm; please?";007\nb;"Say ""no""\non two lines";no\n'


def load(folder, suite, **files):
    put(folder, {"suite.yaml": suite} | {name.replace("_", "."): text for name, text in files.items()})
    return EvalSuite.load(folder / "suite.yaml")


def shape(suite):
    return [(each.id, each.prompt, each.expected) for each in suite.cases]


@pytest.mark.parametrize(
    "data",
    [
        COMMAS.encode(),
        SEMICOLONS.replace("\n", "\r\n").encode("utf-8-sig"),
        SEMICOLONS.encode("cp1252"),
        f"sep=;\n{SEMICOLONS}".encode(),
        ("Quiz, week 3;;\n;;\n" + SEMICOLONS.replace("007\n", "007\n;;\n\n") + ";;\n;;\n").encode("utf-8-sig"),
        ("Our cases\n\n" + COMMAS.replace("id,prompt,expected", " ID , Question ,Answer,,")).encode(),
        'id\tprompt\texpected\ra\tGröße, in cm; please?\t007\rb\t"Say ""no""\non two lines"\tno'.encode("utf-16"),
    ],
    ids=["plain", "Excel", "Windows", "sep", "title and blank rows", "loose header", "Unicode text"],
)
def test_a_csv_gives_the_same_cases_however_it_was_saved(tmp_path, data):
    assert shape(load(tmp_path, f"{HEAD}cases: cases.csv", cases_csv=data)) == CASES


def test_yaml_and_jsonl_give_them_too_and_what_was_typed_stays_text(tmp_path):
    inline = """
        cases:
        \t- {id: a, prompt: "Größe, in cm; please?", expected: 007}
        \t- more.jsonl
    """
    more = '\ufeff\r\n{"id": "b", "input": "Say \\"no\\"\\non two lines", "target": "no", "level": 3}\r\n\r\n'

    suite = load(tmp_path, HEAD + textwrap.dedent(inline), more_jsonl=more.encode())

    assert (shape(suite), suite.name, suite.cases[1].vars["level"]) == (CASES, "suite", 3)


def test_a_template_takes_columns_and_a_lone_column_keeps_its_commas(tmp_path):
    templated = (
        "prompt: What is the {{ Unit Price }} of {{thing}}?\nexpected: '{{sum}}'\nscorers: [number]\ncases: a.csv"
    )

    suite = load(tmp_path, templated, a_csv="Thing;Unit price;Sum;Max score\ntea {{thing}};cost;3,5;2,5\n")

    assert [(it.prompt, it.expected, it.max_score) for it in suite.cases] == [
        ("What is the cost of tea {{thing}}?", "3,5", 2.5)
    ]
    alone = load(tmp_path, "cases: b.csv", b_csv='Prompt\nOne, two; three\n"Four; five"\nOne, two; three\n').cases
    assert [each.prompt for each in alone] == ["One, two; three", "Four; five", "One, two; three"]
    assert alone[2].id == f"{alone[0].id}-2"


def test_every_option_can_be_given_also_in_the_originals_spelling(tmp_path):
    suite = load(
        tmp_path,
        """
        name: all
        models: [{model: "vllm:a", label: warm, temperature: 0.9}, ollama:qwen3:4b]
        allModels: vllm:b
        judgeModel: vllm:judge
        concurrency: {vllm: 2, default: 9}
        budget: {dollars: 0.5, tokens: 10000}
        threshold: 80%
        stimulus: {role: no, maxTokens: 20, instructions: [Be brief.], tools: code.py:look}
        cases:
          - &first
            turns: [One, Two]
            history: [user: Hi, assistant: Hello]
            maxScore: 5
            scorers: [python: code.py:check, judge: Kind., tool_calls: {name: look, arguments: {n: 1}}, max_cost: 0.1]
          - {<<: *first, id: again}
        """,
        code_py="def look(n: int) -> int:\n    return n\n\ndef check(text):\n    return True\n",
    )

    assert (suite.models[0].label, suite.models[0].options, suite.models[1].label) == (
        "warm",
        {"temperature": 0.9},
        "ollama:qwen3:4b",
    )
    assert (suite.threshold, suite.budget, suite.concurrency) == (
        0.8,
        Budget(dollars=0.5, tokens=10000),
        {"vllm": 2, "default": 9},
    )
    assert (suite.stimulus.role, suite.stimulus.max_tokens, list(suite.stimulus.tools)) == ("no", 20, ["look"])
    again = suite.cases[1]
    assert (again.turns, again.max_score, [each.role for each in again.history]) == (
        ("One", "Two"),
        5,
        ["user", "assistant"],
    )
    assert [each.name for each in again.scorers] == ["check", "judge", "tool_calls", "max_cost"]


@pytest.mark.parametrize(
    ("suite", "cause"),
    [
        ("", "suite.yaml is empty"),
        ("name: x", "line 1: cases is missing"),
        ("cases: [Hi]\nrepeats: many", 'line 2: repeats must be a number, not "many"'),
        ("cases: [Hi]\nthreshold: 80", "line 2: threshold must be a number from 0 to 1"),
        ("cases: [Hi]\nmodles: [vllm:a]", "line 2: modles is not a known field; did you mean models"),
        ("cases: [Hi]\nmodels:\n  - vllm:a\n  - vlm:b", 'line 4: models: Unknown provider "vlm"'),
        ("cases: [Hi]\nmodels: [vllm:a, vllm:a]", "line 2: models: vllm:a is among the models twice"),
        ("cases: [Hi]\nstimulus:\n  role: x\n  max_tokens: 0", "line 4: max_tokens: Stimulus max_tokens"),
        ("cases: [Hi]\nhabitat: nowhere", "line 2: habitat names .*nowhere, which is not there"),
        ("cases: [Hi]\ncases: [Ho]", "line 2: cases is given twice, first on line 1"),
        ("cases:\n  - prompt: What is: this", r"line 2: this is not valid YAML .*needs quotes"),
        ("cases:\n  - prompt: Hi\n  - expected: 4", "line 3: prompt is missing"),
        ("cases:\n  - prompt: Hi\n    expeced: 4", "line 3: expeced is not a known field"),
        ("cases:\n  - prompt: {{x}}", "line 2: prompt needs quotes"),
        ("scorers: [exact]\ncases:\n  - Hi", "line 3: exact has no value of its own, so the case needs `expected`"),
        (
            "scorers: [number]\ncases:\n  - {prompt: Hi, expected: four}",
            "line 3: number needs `expected` to be a number",
        ),
        ("cases:\n  - {id: A, prompt: Hi}\n  - {id: a, prompt: Ho}", "line 3: there is already a case with the id a"),
        ("cases: [Hi]\nscorers:\n  - include: x", "line 3: include is not a known field; did you mean includes"),
        ("cases: [Hi]\nscorers:\n  - regex: '('", 'line 3: regex: "\\(" is not a regular expression'),
        ("cases: [Hi]\nscorers:\n  - max_cost", "line 3: max_cost needs its dollars"),
        ("cases: [Hi]\nscorers:\n  - json_schema: {type: thing}", "line 3: json_schema: The JSON Schema is not valid"),
        ("cases: [Hi]\nscorers:\n  - python: bad.py:f", "line 3: python: .*bad.py line 1: SyntaxError"),
        ("prompt: 'Of {{land}}?'\ncases:\n  - vars: {town: x}", "line 3: land is missing"),
        ("cases: &loop [*loop]", "has an alias inside itself"),
        pytest.param("cases: " + "[" * 100_000, "nested too deeply|nesting depth", id="deep"),
        ("cases: absent.csv", "line 1: cases names .*absent.csv, which is not there"),
        ("cases: headless.csv", "headless.csv line 1: no header row names the column prompt"),
        ("cases: wide.csv", "wide.csv line 4: it has 3 cells, and the header 2"),
        ("cases: open.csv", "open.csv line 3: a quote is never closed"),
        ("cases: points.csv", 'points.csv line 2: max_score must be a number, not "lots"'),
        ("cases: book.csv", "book.csv is a workbook; save it as CSV"),
        ("cases: torn.jsonl", "torn.jsonl line 3: this is not one JSON value"),
    ],
)
def test_a_bad_suite_is_refused_by_file_line_and_field(tmp_path, suite, cause):
    files = {
        "bad_py": "def f(:",
        "headless_csv": "a,b\n1,2",
        "wide_csv": 'id,prompt\na,"Two\nlines"\nb,One, two',
        "open_csv": 'id,prompt\na,Hi\nb,"Ho\nc,Hu',
        "points_csv": "prompt,max_score\nHi,lots",
        "book_csv": b"PK\3\4\0\0",
        "torn_jsonl": '{"prompt": "Hi"}\n\n{"prompt": "H',
    }
    with pytest.raises(ConfigError, match=cause):
        load(tmp_path, suite, **files)


def test_the_example_suites_load():
    suites = [EvalSuite.load(each) for each in sorted((ROOT / "examples" / "evals").glob("*.yaml"))]

    assert {each.name: len(each.cases) for each in suites} == {
        "coding": 5,
        "instructions": 8,
        "reasoning": 12,
        "tools": 5,
    }
