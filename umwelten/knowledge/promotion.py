"""Promotion: a lesson as a change to one of the project's files, which is shown before it is made."""

import difflib
import itertools
import os
import re
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from umwelten.core.blocking import run_sync
from umwelten.core.messages import well_formed
from umwelten.core.skills.skill import DESCRIPTION_CHARS, Skill, read_skill
from umwelten.infra.entry_points import provided
from umwelten.infra.errors import ConfigError, InputError
from umwelten.infra.files import decode_text, write_atomically
from umwelten.infra.secret_shapes import scrubbed
from umwelten.infra.threads import in_thread
from umwelten.infra.times import iso
from umwelten.knowledge.documents import END, START, Page, essence, new_bullets
from umwelten.knowledge.gates import Gate, GateVerdict, PromotionRefused
from umwelten.knowledge.reflection import FOOTNOTE
from umwelten.knowledge.targets import Target, checked_target, ranked_targets
from umwelten.knowledge.titles import header_of, safe_line, slug_of
from umwelten.knowledge.undoing import changing, recorded

MAX_TEXT_CHARS = 1_000_000
TITLE_CHARS = 70
_LISTS = {
    "project-fact": ("FACTS.md", "# Facts"),
    "domain-language": ("CONTEXT.md", "# Language"),
    "user-model": (".umwelten/user-model.md", "# How the people of this project work"),
}


@dataclass(frozen=True)
class Promotion:
    """Nothing is written until `apply`."""

    target: Target
    path: Path
    diff: str
    """Empty if the project has this lesson already."""
    _before: bytes | None = field(repr=False)
    _after: bytes | None = field(repr=False)
    _project: Path = field(repr=False)
    _gate: Gate | None = field(default=None, repr=False)
    _verdicts: list[GateVerdict] = field(default_factory=list, repr=False, compare=False)

    @property
    def gate(self) -> Path | None:
        """The suite that it has to get past."""
        return self._gate.suite if self._gate and self.diff else None

    async def check(self, on_progress: Callable[[int, int], object] | None = None) -> GateVerdict | None:
        """Run that suite without the change and with it. None if there is no gate."""
        if self.gate is None:
            return None
        check_promotion = await in_thread(lambda: provided("umwelten.evaluation", "gate"))
        self._verdicts[:] = [await check_promotion(self._gate, self.path, self._after, on_progress)]
        return self._verdicts[0]

    def apply(self) -> bool:
        """False if there was nothing to change. It is refused if the file is no longer as the diff shows it.

        With a gate, it waits for `check` unless that has been made, and raises PromotionRefused unless it passes.
        """
        if not self.diff or self._after is None:
            return False
        if self.gate and (verdict := next(iter(self._verdicts), None) or run_sync(self.check())) and not verdict.passed:
            raise PromotionRefused(verdict)
        with changing(real := self.path.resolve()):
            if (now := Page.at(real).data) not in (self._before, self._after):
                raise ConfigError(f"{self.path} has changed since the diff was made; nothing was written")
            if now != self._after:
                with recorded(self._project, self.path, self.target, now, self._after):
                    write_atomically(real, self._after)
        return now != self._after


@dataclass(frozen=True)
class _Lesson:
    text: str
    title: str
    description: str | None
    source: str | None
    today: str

    @property
    def plain(self) -> str:
        """Without a Reflection's footnotes, which a rule or a skill has no use for."""
        if not re.search(r"(?m)^\[\^\d+\]: \S.*, message \d+: ", self.text):
            return self.text
        return FOOTNOTE.sub("", re.sub(r"(?m)^\[\^\d+\]: .*\n?", "", self.text)).strip()


def plan_promotion(
    project: Path,
    text: str,
    target: str | None = None,
    title: str | None = None,
    description: str | None = None,
    source: str | None = None,
    gate: Gate | None = None,
) -> Promotion:
    if len(text) > MAX_TEXT_CHARS:
        raise InputError(f"The text has {len(text):,} characters; the limit is {MAX_TEXT_CHARS:,}")
    text = scrubbed(re.sub(r"\r\n?", "\n", well_formed(text).replace("\0", ""))).strip()
    today = datetime.now(UTC).astimezone().date().isoformat()
    lesson = _Lesson(text, safe_line(title or title_of(text), 200), description, source, today)
    if not lesson.plain.strip("-*+• \n"):
        raise InputError("There is nothing to promote")
    chosen = checked_target(target) if target else ranked_targets(lesson.plain)[0]
    page, after = _change(project, chosen, lesson)
    if not page.path.resolve().is_relative_to(project.resolve()):
        raise ConfigError(f"{page.path} is a link to {page.path.resolve()}, which is outside the project")
    name = page.path.relative_to(project).as_posix()
    old, new = (_lines(page.text), _lines(page.text if after is None else decode_text(after)))
    diff = difflib.unified_diff(old, new, "/dev/null" if page.data is None else f"a/{name}", f"b/{name}", lineterm="")
    return Promotion(chosen, page.path, "".join(f"{line}\n" for line in diff), page.data, after, project, gate)


def title_of(text: str) -> str:
    """Its heading, or else its first sentence."""
    body = re.sub(r"(?s)\A---\n.*?\n---\n", "", FOOTNOTE.sub("", text[:5000])).strip()
    named = re.search(r"(?is)<title>(.*?)</title>", body) if body.startswith("<") else None
    first = named[1] if named else re.split(r"(?<=[.!?:])\s|\n", re.sub(r"\A([#>*+•\s-]+|\d+[.)] )", "", body))[0]
    words = " ".join(first.replace("**", "").split()).rstrip(".:")
    return words if len(words) <= TITLE_CHARS else words[:TITLE_CHARS].rpartition(" ")[0] or words[:TITLE_CHARS]


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _change(project: Path, target: Target, lesson: _Lesson) -> tuple[Page, bytes | None]:
    """The file, and what it is to hold. None if it has the lesson already."""
    slug, ours = slug_of(lesson.title, "note"), project / ".umwelten"
    if target == "agent-instruction":
        return _instruct(Page.at(project / "AGENTS.md"), lesson)
    if target in _LISTS:
        return _list(Page.at(project / _LISTS[target][0]), target, lesson)
    if target == "skill":
        return _skill(project, lesson)
    if target == "adr":
        folder = project / "docs" / "adr"
        numbered = (
            re.match(r"(?i)(?:adr[-_ ]?)?(?!\d{4}-\d\d-\d\d\D)(\d{1,5})\D", each.name) for each in folder.glob("*")
        )
        numbers = (int(found[1]) for found in numbered if found)
        number = f"{max(numbers, default=0) + 1:04}"
        heading = "" if lesson.text.startswith("# ") else f"# {lesson.title}\n\nDate: {lesson.today}\n\n"
        return _new_file(folder, f"{number}-{lesson.today}-{slug}.md", heading, lesson)
    if target == "artifact":
        ending = "html" if re.match(r"(?i)<(!doctype html|html)", lesson.text) else "md"
        return _new_file(ours / "artifacts", f"{lesson.today}-{slug}.{ending}", "", lesson)
    header = header_of(title=lesson.title, date=iso(), source=lesson.source)
    return _new_file(ours / "reflections", f"{lesson.today}-{slug}.md", header, lesson)


def _instruct(page: Page, lesson: _Lesson) -> tuple[Page, bytes | None]:
    marked = page.marked_lines()
    if not (bullets := new_bullets(page, lesson.plain)):
        return page, None
    if marked:
        return page, page.with_lines(marked[1], bullets)
    return page, page.with_section(f"## Reflections\n\n{START}\n{bullets}{END}\n")


def _list(page: Page, target: Target, lesson: _Lesson) -> tuple[Page, bytes | None]:
    if not (bullets := new_bullets(page, lesson.plain)):
        return page, None
    dated = f"> _Recorded: {lesson.today}_\n" if target == "user-model" else ""
    if not page.text.strip():
        return page, page.with_section(f"{_LISTS[target][1]}\n\n{dated}{bullets}")
    last = page.text.rstrip("\n").rpartition("\n\n")[2]
    if last.startswith(dated) and re.search(r"(?m)^- .*\Z", last) and not page.text.endswith("\n\n"):
        return page, page.with_lines(None, bullets)
    return page, page.with_section(dated + bullets)


def _new_file(folder: Path, name: str, head: str, lesson: _Lesson) -> tuple[Page, bytes | None]:
    """Unless one has this text, whatever its day or number. A file of that name with another text stays."""
    if known := _holding(sorted(folder.glob("*")), lesson.text):
        return known, None
    stem, _, ending = name.rpartition(".")
    names = (folder / f"{stem}{f'-{number}' * (number > 1)}.{ending}" for number in itertools.count(1))
    return Page(next(each for each in names if not os.path.lexists(each)), None), f"{head}{lesson.text}\n".encode()


def _holding(files: Iterable[Path], text: str) -> Page | None:
    wanted = essence(text)
    pages = (Page.at(each) for each in files if each.is_file() and each.stat().st_size < 8 * MAX_TEXT_CHARS)
    return next((page for page in pages if wanted in essence(page.text)), None)


def _skill(project: Path, lesson: _Lesson) -> tuple[Page, bytes | None]:
    """A skill of that name gains the text as a further section."""
    has_header = bool(re.match(r"---\n(?s:.*?)\n---\n", lesson.plain))
    given = _loaded(f"{lesson.plain}\n".encode(), lesson.title, "The text") if has_header else None
    body, name = (given.instructions, given.name) if given else (lesson.plain, lesson.title)
    name = slug_of(name, "skill")
    page = Page.at(project / ".agents" / "skills" / name / "SKILL.md")
    opening = re.sub(r"\A#.*", "", body).strip().partition("\n\n")[0]
    summary = opening if opening.casefold().startswith(lesson.title.casefold()) else f"{lesson.title}. {opening}"
    header = header_of(name=name, description=safe_line(lesson.description or summary, DESCRIPTION_CHARS // 3))
    if not page.text.strip():
        after = page.with_lines(None, f"{lesson.plain}\n" if given else f"{header}{body}\n")
    else:
        after = (page.data or b"") if _holding([page.path], body) else page.with_section(f"{body}\n")
        if not page.text.lstrip().startswith("---"):  # without a header it never loaded
            after = Page(page.path, after).with_lines(0, header)
    _loaded(after, name, str(page.path))
    return page, None if after == page.data else after


def _loaded(data: bytes, name: str, whose: str) -> Skill:
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, slug_of(name, "skill"), "SKILL.md")).parent.mkdir()
        file.write_bytes(data)
        try:
            return read_skill(file)
        except ConfigError as error:
            raise ConfigError(f"{str(error).replace(str(file), whose)}. That skill would not load") from None
