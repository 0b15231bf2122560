"""Limits on cost and time. Keeping to one earns nothing, and breaking one makes the score 0."""

from umwelten.evaluation.answer import Answer
from umwelten.evaluation.cases import checked_number
from umwelten.evaluation.scorers.scorer import Score, Scorer, Scoring


def max_cost(dollars: float) -> Scorer:
    """An answer whose price is unknown cannot be scored."""
    return _Limit("max_cost", dollars)


def max_seconds(seconds: float) -> Scorer:
    return _Limit("max_seconds", seconds)


class _Limit(Scorer):
    is_limit = True

    def __init__(self, name: str, most: float) -> None:
        self.name, self.most = name, checked_number(name, most)

    async def score(self, answer: Answer, scoring: Scoring) -> Score:
        if self.name == "max_seconds":
            used, told = answer.seconds, f"it took {answer.seconds:.2f} s, and the limit is {self.most:g}"
        elif answer.cost:
            used, told = answer.cost.total_cost, f"it cost ${answer.cost.total_cost:f}, and the limit is ${self.most:f}"
        else:
            return Score(None, "the model's price is unknown")
        return Score(1) if used <= self.most else Score(0, told)
