"""The commands agree on wrong values, on times, and on folders that are not there."""

import json
import shlex
from datetime import UTC, datetime, time, timedelta

import pytest

from umwelten.cli import checks, common
from umwelten.cli.main import app
from umwelten.infra.errors import InputError
from umwelten.infra.times import span_of


@pytest.fixture
def refusal(monkeypatch, tmp_path):
    monkeypatch.setattr(common, "prepare", lambda: None)  # it would take over this process's logging
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))

    def of(line):
        with pytest.raises(InputError) as raised:
            app(shlex.split(line), standalone_mode=False)
        return raised.value

    return of


@pytest.mark.parametrize(
    "line",
    [
        *("search x --since", "sessions list --until", "sessions list --source", "sessions export --format"),
        *("browse --since", "reflect Why --source", "promote Text --to", "usage --by", "usage --until"),
        *("sessions schedule digest --cron", "sessions schedule digest --timezone"),
        *("eval report x --format", "eval rank x --mode", "supplier probe --provider"),
        *("mycel usage --by", "mycel usage --month", "mycel statement x --since", "mycel supplier register x --kind"),
    ],
)
def test_a_wrong_value_is_wrong_usage(refusal, line):
    error = refusal(f"{line} junk")

    assert isinstance(error, checks.UsageError) and "junk" in str(error)


@pytest.mark.parametrize(
    "line",
    [
        *("tasks list -w", "usage -w", "eval list -w", "token ada -w", "promote --list -w", "search x -w"),
        *("habitat pairing list -w", "habitat schedules -w", "habitat secrets list -w", "sessions habitat list -w"),
        *("sessions list -p", "sessions show -p", "search x -p", "sessions digest topics -p"),
    ],
)
def test_a_folder_that_is_not_there_is_named(refusal, line):
    error = refusal(f"{line} typo")

    assert (type(error), str(error)) == (InputError, "There is no folder typo")


def test_the_supplier_status_is_in_snake_case_though_its_file_is_not(refusal, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("UMWELTEN_SUPPLIER_DIR", str(tmp_path))
    (tmp_path / "state.json").write_text('{"findings": {"myModel": {"fingerprint": "f", "probedAt": 1}}}')

    app(["supplier", "status", "--json"], standalone_mode=False)

    status = json.loads(capsys.readouterr().out)
    assert list(status) == ["is_running", "mycel_url", "findings", "offered", "supplier_id", "is_connected"]
    assert status["findings"]["myModel"]["probed_at"] == 1


def test_spend_is_counted_from_an_hour_or_by_whole_days():
    now = datetime.now(UTC)
    days_ago = (now.timestamp() - checks.period_from("7d", None, UTC).start) / 86400
    midnight = datetime.combine(now - timedelta(30), time(), UTC)

    assert checks.period_from("12H", None).start == pytest.approx(now.timestamp() - 12 * 3600, abs=60)
    assert span_of("1 w").start == pytest.approx(now.timestamp() - 7 * 86400, abs=60)
    assert 5.99 < days_ago < 7 and checks.period_from("7d", None, UTC).start % 86400 == 0
    assert checks.period_from(f"{midnight:%F}T06:00", f"{midnight:%F}", UTC) == (
        midnight.timestamp() + 6 * 3600,
        midnight.timestamp() + 86400,
    )
