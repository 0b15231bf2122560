"""Evaluation: suites, scorers, statistics and reports."""

from umwelten.evaluation.answer import Answer, MadeCall
from umwelten.evaluation.cases import Case, Variant
from umwelten.evaluation.combining import Combined, CombinedStanding, Dimension, combine
from umwelten.evaluation.comparison import Comparison, Difference, compare, compare_models
from umwelten.evaluation.ranking import Match, Ranking, Rating, rank
from umwelten.evaluation.reports.report import EvalReport
from umwelten.evaluation.results import CaseResult
from umwelten.evaluation.runs import EvalRun
from umwelten.evaluation.scorers.container import code
from umwelten.evaluation.scorers.judge import judge
from umwelten.evaluation.scorers.limits import max_cost, max_seconds
from umwelten.evaluation.scorers.scorer import Score
from umwelten.evaluation.scorers.structure import json_schema, tool_calls
from umwelten.evaluation.scorers.text import exact, excludes, includes, number, regex
from umwelten.evaluation.standings import Standing
from umwelten.evaluation.statistics import Interval
from umwelten.evaluation.suite import EvalSuite

__all__ = [
    "Answer",
    "Case",
    "CaseResult",
    "Combined",
    "CombinedStanding",
    "Comparison",
    "Difference",
    "Dimension",
    "EvalReport",
    "EvalRun",
    "EvalSuite",
    "Interval",
    "MadeCall",
    "Match",
    "Ranking",
    "Rating",
    "Score",
    "Standing",
    "Variant",
    "code",
    "combine",
    "compare",
    "compare_models",
    "exact",
    "excludes",
    "includes",
    "json_schema",
    "judge",
    "max_cost",
    "max_seconds",
    "number",
    "rank",
    "regex",
    "tool_calls",
]
