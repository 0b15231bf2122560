"""The kinds of learning. Every Habitat needs them at its start, and none of the rest of this package."""

from typing import Literal, get_args

LearningKind = Literal["facts", "skill_candidates", "preferences", "open_loops", "mistakes"]
KINDS: tuple[LearningKind, ...] = get_args(LearningKind)
