"""A scorer for instructions.yaml."""

from umwelten.evaluation import Answer, Score


def has_the_length(text: str, answer: Answer) -> Score:
    words, wanted = len(text.split()), answer.case.vars["words"]
    return Score(1) if words == wanted else Score(0, f"it has {words} words, not {wanted}")
