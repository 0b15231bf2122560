"""An evaluation's suite, its files of cases, and numbers and timetables as people type them."""

import csv
import io
from datetime import UTC, datetime

from hypothesis import example, given
from hypothesis import strategies as st

from tests.fuzz.spoiling import (
    LONG_NUMBER,
    WAYS_TO_SAVE,
    changed,
    mixtures,
    or_a_clear_error,
    saved,
    spoilt_json,
    spoilt_text,
)
from umwelten.core.timetable import Timetable
from umwelten.evaluation.case_files import rows_in
from umwelten.evaluation.scorers.text import typed_number
from umwelten.evaluation.suite_file import load_suite

CASE = {"id": "a", "prompt": "2+2?", "expected": "4", "max_score": 2, "history": [{"user": "Hi"}], "vars": {"a": 1}}
SUITE = {
    "models": ["ollama:a", {"model": "ollama:b", "temperature": 0.5}],
    "stimulus": {"role": "cook", "max_tokens": 9, "skills_dirs": ["."]},
    "budget": {"dollars": 1, "tokens": 9},
    "repeats": 2,
    "concurrency": {"ollama": 2},
    "scorers": [{"number": {"tolerance": 1}}, {"regex": "4"}, {"includes": ["4"]}],
    "cases": [CASE | {"attachments": []}],
}
AS_YAML = (
    "repeats: 2\nscorers: [exact]\ncases:\n  - prompt: 2+2?\n    expected: 4\n  - prompt: Why?\n    expected: So\n"
)


@given(spoilt_json(SUITE) | spoilt_text(AS_YAML))
@example(changed(SUITE, (("stimulus", "skills_dirs"), '"~nobody-at-all"')))
@example(changed(SUITE, (("stimulus", "skills_dirs"), "x" * 300)))
@example(changed(SUITE, (("cases", 0), "Say " + "x" * 300 + " of a.csv")))
@example(r'"a\nb": 1')
@example(changed(SUITE, (("models",), r'"a\nb"')))
def test_a_suite_loads_or_its_fault_is_named(folder, text):
    (file := folder / "suite.yaml").write_text(text)

    with or_a_clear_error("suite.yaml"):
        assert load_suite(file).cases


@given(
    st.tuples(st.just("cases.jsonl"), spoilt_json(CASE))
    | st.tuples(st.just("cases.csv"), spoilt_text('sep=,\nprompt,expected,max_score\n"2+2?",4,1\n'))
)
def test_a_file_of_cases_loads_or_its_fault_is_named(folder, named):
    (folder / named[0]).write_text(named[1])
    (file := folder / "suite.yaml").write_text(f"scorers: [exact]\ncases: {named[0]}")

    with or_a_clear_error(str(folder)):
        assert load_suite(file).cases


CELLS = mixtures("a", "é", " ", ",", ";", "\t", "|", '"', "\n", "=", most=5).map(lambda text: f"x{text}x")


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=3), st.sampled_from(",;\t|"), WAYS_TO_SAVE)
def test_cases_read_back_as_a_spreadsheet_saved_them(folder, rows, delimiter, way):
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerows(
        [("Prompt", "Expected"), *rows]
    )
    (file := folder / "saved.csv").write_bytes(saved(text.getvalue(), way))

    assert [tuple(row.data().values()) for row in rows_in(file, ["prompt"])] == rows


@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]))
def test_a_sum_reads_back_as_any_country_writes_it(cents, signs):
    assert typed_number(f"{cents / 100:,.2f}".translate(str.maketrans(",.", signs))) == cents / 100


@given(
    spoilt_text("*/5 9-17 1,15 JAN-DEC MON", (*"0*/-,#LW? \n²", "31", "60", "LW", "SUN", "9" * 30, LONG_NUMBER)),
    st.sampled_from(["UTC", "Europe/Paris", "Australia/Lord_Howe"]) | spoilt_text("Europe/Paris"),
)
def test_a_timetable_is_refused_or_is_next_due_at_a_time_that_it_allows(cron, zone):
    now = datetime(2026, 3, 29, 0, 59, tzinfo=UTC)

    with or_a_clear_error():
        timetable = Timetable("tea", cron, zone)
        due, fields = timetable.next_after(now), timetable.fields()
        assert due > now
        assert due.day in fields["day_of_month"]
        assert due.isoweekday() % 7 in fields["day_of_week"]
