"""The eight places to which a lesson can be promoted, and which of them a text suits."""

import re
from typing import Literal, get_args

from umwelten.infra.errors import InputError, one_line

Target = Literal[
    "agent-instruction", "project-fact", "domain-language", "adr", "skill", "artifact", "saved-reflection", "user-model"
]
TARGETS: tuple[Target, ...] = get_args(Target)
FALLBACK: Target = "saved-reflection"
FOR_LEARNINGS: dict[str, Target] = {
    "facts": "project-fact",
    "skill_candidates": "skill",
    "preferences": "user-model",
    "open_loops": "saved-reflection",
    "mistakes": "agent-instruction",
}

_CUES: dict[Target, tuple[str, ...]] = {
    "agent-instruction": (r"\b(always|never)\b", r"\b(must|should)\b", r"\b(do not|don't|avoid|make sure)\b"),
    "project-fact": (
        r"\b(is|are) (stored|cached|located|kept|built|deployed|defined)\b",
        r"\b(uses|runs on|lives in|depends on)\b",
    ),
    "domain-language": (r"\b(means|refers to|stands for|is defined as|is called)\b", r"\b(term|glossary|definition)\b"),
    "adr": (
        r"\b(decided|decision|chose)\b",
        r"\b(trade-?offs?|alternatives?|instead of)\b",
        r"\b(consequences|rationale)\b",
    ),
    "skill": (
        r"(?m)^\s*1[.)] .*\n(?s:.*)^\s*2[.)] ",
        r"\b(how to|steps?)\b",
        r"\b(procedure|workflow|recipe|checklist)\b",
    ),
    "artifact": (r"\A\s*<(!doctype|html)", r"\b(report|diagram|timeline)\b", r"(?m)^\|.*\|$"),
    "user-model": (
        r"\b(prefers?|likes|dislikes)\b",
        r"\bthe (user|person) (wants|tends|usually|often|prefers|likes)\b",
    ),
}


def ranked_targets(text: str) -> list[Target]:
    """All eight, the best first, by the words that the text has. Without a cue that is `saved-reflection`."""
    sample = text[:20_000].lower()
    scores: dict[Target, float] = {
        name: sum(bool(re.search(it, sample)) for it in cues) for name, cues in _CUES.items()
    }
    scores[FALLBACK] = 0.5
    return sorted(TARGETS, key=lambda name: -scores[name])


def checked_target(name: str) -> Target:
    if found := next((each for each in TARGETS if each == name.strip().lower().replace("_", "-")), None):
        return found
    raise InputError(f'There is no target "{one_line(name, 40)}"; there are {", ".join(TARGETS)}')
