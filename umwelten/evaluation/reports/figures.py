"""How reports write their figures."""

from umwelten.evaluation.comparison import Difference
from umwelten.evaluation.reports.report import Bar, Table
from umwelten.evaluation.statistics import Interval

NONE = "-"


def percent(value: float | None) -> str:
    return NONE if value is None else f"{value:.1%}"


def bounds(interval: Interval | None) -> str | Bar:
    return Bar(f"{interval.low * 100:.1f} to {interval.high * 100:.1f}", interval) if interval else NONE


def with_bounds(interval: Interval | None, otherwise: str = NONE) -> str:
    return f"{interval.value:.1%} ({interval.low * 100:.0f} to {interval.high * 100:.0f})" if interval else otherwise


def money(dollars: float | None) -> str:
    if dollars is None:
        return "unknown"
    return f"${dollars:,.2f}" if dollars >= 1 or not dollars else f"${dollars:.{4 if dollars >= 0.001 else 6}f}"


def duration(seconds: float | None) -> str:
    return NONE if seconds is None else f"{seconds:.{2 if seconds < 10 else 0}f} s"


def verdict_on(found: Difference) -> str:
    if found.difference is None:
        return "no case in common"
    if not (found.worse or found.better):
        return "the same"
    return ("better" if found.difference.value > 0 else "worse") if found.is_clear else "within chance"


def sentence_on(found: Difference) -> str:
    who = found.candidate if found.candidate == found.baseline else f"From {found.baseline} to {found.candidate}"
    if (change := found.difference) is None:
        return f"{who}: no case has a score on both sides."
    counts = f"{len(found.worse):,} of {found.cases:,} cases worse, {len(found.better):,} better"
    weight = "more than chance explains" if found.is_clear else "chance could explain that"
    spread = f"{change.low * 100:+.1f} to {change.high * 100:+.1f} points; {weight}"
    told = f"{who}: {percent(found.before)} to {percent(found.after)}, {counts}"
    return f"{told} ({spread})." if found.worse or found.better else f"{told}."


def differences_table(title: str, differences: list[Difference]) -> Table:
    rows = [
        [
            it.candidate if it.candidate == it.baseline else f"{it.candidate} against {it.baseline}",
            f"{it.cases:,}",
            *(
                (
                    f"{it.difference.value * 100:+.1f}",
                    f"{it.difference.low * 100:+.1f} to {it.difference.high * 100:+.1f}",
                )
                if it.difference
                else (NONE, NONE)
            ),
            NONE if it.p_value is None else "<0.001" if it.p_value < 0.001 else f"{it.p_value:.3f}",
            f"{len(it.better):,}",
            f"{len(it.worse):,}",
            verdict_on(it),
        ]
        for it in differences
    ]
    columns = ["Model", "Cases", "Points", "95% interval", "p", "Better", "Worse", "Verdict"]
    note = "Paired over the cases that both have a score for. Fewer than six that differ are always within chance."
    return Table(title, columns, rows, range(1, 7), note)
