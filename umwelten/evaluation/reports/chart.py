"""Where things go in a chart of quality against cost or time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from umwelten.evaluation.reports.report import Point

WIDTH, HEIGHT = 540, 320
LEFT, RIGHT, TOP, BOTTOM = 46, 524, 14, 274
_LINE, _CHAR = 14, 6.6
_LABEL_CHARS = 30


@dataclass(frozen=True)
class Mark:
    label: str
    title: str
    x: float
    y: float
    low: float
    high: float
    label_x: float
    label_y: float
    anchor: str
    is_best: bool
    """No other has as high a score for less."""


@dataclass(frozen=True)
class Chart:
    title: str
    axis: str
    ticks: Sequence[tuple[float, str]]
    marks: Sequence[Mark]
    note: str

    @property
    def levels(self) -> list[tuple[float, str]]:
        return [(_y(level / 4), f"{level * 25}%") for level in range(5)]


def charts_of(points: Sequence[Point]) -> list[Chart]:
    found = [
        _chart(
            points,
            "Cost against quality",
            "Dollars for 1,000 answers",
            "${:g}",
            lambda it: it.dollars and it.dollars * 1000,
        ),
        _chart(points, "Time against quality", "Seconds for an answer", "{:g} s", lambda it: it.seconds),
    ]
    return found if points else []


def _chart(
    points: Sequence[Point], title: str, axis: str, unit: str, value_of: Callable[[Point], float | None]
) -> Chart:
    known = [(value, each) for each in points if (value := value_of(each)) is not None]
    place, ticks = _scale([value for value, _ in known])
    marks: list[Mark] = []
    taken = [(place(value) - 6, place(value) + 6, _y(each.score.value)) for value, each in known]
    for value, each in known:
        x, y, score = place(value), _y(each.score.value), each.score
        label = each.model if len(each.model) <= _LABEL_CHARS else f"…{each.model[1 - _LABEL_CHARS :]}"
        is_flipped = x + 10 + len(label) * _CHAR > WIDTH
        start = x - 10 - len(label) * _CHAR if is_flipped else x + 10
        label_y = _free_line(taken, start, start + len(label) * _CHAR, y)
        is_best = not any((it.score.value, -less) > (score.value, -value) and less <= value for less, it in known)
        told = f"{each.model}: {score.value:.1%}, {unit.format(float(f'{value:.3g}'))}"
        where = (x - 10, label_y, "end") if is_flipped else (x + 10, label_y, "start")
        marks.append(Mark(label, told, x, y, _y(score.low), _y(score.high), *where, is_best))
    unknown = ", ".join(each.model for each in points if value_of(each) is None)
    return Chart(
        title, axis, [(place(it), unit.format(it)) for it in ticks], marks, unknown and f"Unknown for {unknown}."
    )


def _scale(values: Sequence[float]) -> tuple[Callable[[float], float], list[float]]:
    """Logarithmic where the values are far apart."""
    least, most = min(values, default=0), max(values, default=0) or 1
    if least > 0 and most / least > 30:
        low, high = math.floor(math.log10(least)), math.ceil(math.log10(most))
        powers = [10.0**power for power in range(low, high + 1)]
        return lambda value: round(LEFT + (math.log10(value) - low) / (high - low) * (RIGHT - LEFT), 1), powers
    size = 10.0 ** math.floor(math.log10(most / 4))
    step = next(size * each for each in (1, 2, 5, 10) if size * each * 5 >= most * 1.02)
    ticks = [float(f"{step * count:.3g}") for count in range(math.ceil(most * 1.02 / step) + 1)]
    return lambda value: round(LEFT + value / ticks[-1] * (RIGHT - LEFT), 1), ticks


def _free_line(taken: list[tuple[float, float, float]], start: float, end: float, y: float) -> float:
    """The nearest line on which a label covers no other, and no point."""
    lines = (y + _LINE * side * step for step in range(20) for side in (1, -1))
    inside = (line for line in lines if TOP - 1 <= line <= BOTTOM + 1)
    free = (
        it
        for it in inside
        if all(abs(it - at) >= _LINE - 1 or end < left or right < start for left, right, at in taken)
    )
    taken.append((start, end, line := next(free, y)))
    return line


def _y(score: float) -> float:
    return round(BOTTOM - score * (BOTTOM - TOP), 1)
