"""What a suite is made of: Cases to answer, and the Variants of a model that answer them."""

import copy
import os
import re
import types
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Never

from umwelten.core.messages import Message, checked_text, well_formed
from umwelten.core.models.resolve import Model, details_of
from umwelten.core.stimulus import Stimulus
from umwelten.core.submission import message_from
from umwelten.core.task import checked_id
from umwelten.evaluation.keys import key_of
from umwelten.infra.errors import InputError, refuse_unknown

if TYPE_CHECKING:
    from umwelten.evaluation.scorers.scorer import AnyScorer

_OPTIONS = ("prompt", "id", "expected", "scorers", "history", "attachments", "max_score", "name", "section", "vars")


@dataclass(init=False, slots=True)
class Case:
    """One thing to ask.

    Args:
        prompt: The user's message, or several, each of which is answered before the next. The last answer is scored.
        id: Pairs its results across runs. By default it is made from the prompt.
        expected: The right answer, for the scorers that are given none of their own.
        scorers: They apply as well as the suite's.
        history: Earlier messages, which the model is sent as they are.
        attachments: Files that go with the first message.
        max_score: Its points, and so its weight among the cases.
        vars: Anything else that a scorer or a Stimulus function needs to know.
    """

    turns: tuple[str, ...]
    id: str
    expected: str | None
    scorers: tuple["AnyScorer", ...]
    history: tuple[Message, ...]
    attachments: tuple[str | os.PathLike[str], ...]
    max_score: float
    name: str | None
    section: str | None
    vars: Mapping[str, Any]
    _is_named: bool = field(repr=False)

    def __init__(
        self,
        prompt: str | Sequence[str],
        *,
        id: str | None = None,
        expected: str | float | None = None,
        scorers: "Sequence[AnyScorer] | AnyScorer" = (),
        history: Sequence[Message | Mapping[str, Any]] = (),
        attachments: Sequence[str | os.PathLike[str]] = (),
        max_score: float = 1,
        name: str | None = None,
        section: str | None = None,
        vars: Mapping[str, Any] | None = None,
        **unknown: Never,
    ) -> None:
        refuse_unknown("A Case", unknown, _OPTIONS)
        self.turns = tuple(map(checked_text, as_list(prompt)))
        if not self.turns:
            raise InputError("A Case needs a prompt")
        self.max_score = checked_number("max_score", max_score, above=0)
        self.history = tuple(map(message_from, history))
        self.id = _id_for(self.turns, self.history) if id is None else checked_id("A case's id", id)
        self.expected = None if expected is None else well_formed(str(expected))
        self.scorers, self.attachments = tuple(as_list(scorers)), tuple(as_list(attachments))
        self.name, self.section = (each and well_formed(str(each)) for each in (name, section))
        self.vars, self._is_named = vars or _NO_VARS, id is not None

    @property
    def prompt(self) -> str:
        """The last message, whose answer is scored."""
        return self.turns[-1]


_NO_VARS: Mapping[str, Any] = types.MappingProxyType({})


class Variant:
    """A model with some of the Stimulus's options changed, such as `temperature` or `instructions`.

    Args:
        label: Its name in reports. By default the model's, with any reasoning effort.
    """

    def __init__(self, model: Model, label: str | None = None, **options: Any) -> None:
        Stimulus(**options)
        self.model, self.options, self.details = model, options, details_of(model)
        effort = options.get("reasoning_effort")
        self.label = checked_id("A label", label or str(self.details) + (f" ({effort})" if effort else ""))
        name = label or f"{self.details.name}-{self.details.provider}" + (f"-effort-{effort}" if effort else "")
        self._file_name = re.sub(r"[/:\\]", "-", name)
        self._more_context: str | None = None

    def __repr__(self) -> str:
        return f"Variant({self.label!r})"

    def _with(self, more_context: str | None, temperature: float | None) -> "Variant":
        other = copy.copy(self)
        other._more_context = more_context
        other.options = self.options | ({} if temperature is None else {"temperature": temperature})
        return other

    def _changes(self) -> object:
        return self.options, self._more_context

    def _apply(self, stimulus: Stimulus) -> None:
        for option, value in self.options.items():
            setattr(stimulus, option, value)
        if self._more_context:
            stimulus.system_context = "\n\n".join(filter(None, [stimulus.system_context, self._more_context]))


def as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def checked_number(
    name: str, value: Any, *, above: float | None = None, least: float = 0, most: float = 1e12, whole: bool = False
) -> Any:
    is_fit = type(value) in ((int,) if whole else (int, float)) and least <= value <= most
    if not is_fit or (above is not None and value <= above):
        bounds = f"from {least:g}" if above is None else f"above {above:g}"
        bounds += f" to {most:g}" if most < 1e12 else ""
        raise InputError(f"{name} must be a {'whole ' * whole}number {bounds}, not {value!r}")
    return value


def _id_for(turns: Sequence[str], history: Sequence[Message]) -> str:
    words = "-".join(re.findall(r"\w+", turns[-1][:200].lower())[:5])[:40]
    return f"{words or 'case'}-{key_of(turns, [each.content for each in history])[:6]}"
