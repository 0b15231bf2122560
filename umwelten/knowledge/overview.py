"""What a project's digests add up to."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from umwelten.knowledge.digest import Digest
from umwelten.knowledge.kinds import KINDS
from umwelten.knowledge.learnings import Candidate
from umwelten.sessions import reading
from umwelten.sessions.lines import moment
from umwelten.sessions.query import folded
from umwelten.sessions.reading import Transcript
from umwelten.sessions.records import SourceMessage

MOST = 20
HEADINGS = dict(zip(KINDS, ("Facts", "Skill candidates", "Preferences", "Open loops", "Mistakes"), strict=True))


def matching(
    digests: Iterable[Digest],
    query: str = "",
    *,
    tags: Sequence[str] = (),
    topic: str = "",
    tool: str = "",
    kind: str = "",
    success: str = "",
) -> list[Digest]:
    """Those with every word and every tag."""

    def fits(digest: Digest) -> bool:
        analysis = digest.analysis
        outcomes = (str(beat.get("outcome", "")) for beat in digest.beats)
        said = [digest.title, digest.summary, *digest.all_facts, *outcomes, *analysis.key_learnings]
        text = folded("\n".join([*said, *analysis.topics, *analysis.tags, *analysis.related_files]))
        return (
            all(word in text for word in folded(query).split())
            and set(map(folded, tags)) <= set(map(folded, analysis.tags))
            and folded(topic) in folded("\n".join(analysis.topics))
            and (not tool or folded(tool) in map(folded, analysis.tools_used))
            and kind in ("", analysis.solution_type)
            and success in ("", analysis.success_indicators)
        )

    return list(filter(fits, digests))


def tallies(digests: Sequence[Digest]) -> dict[str, dict[str, int]]:
    """In how many sessions each value comes up, the commonest first. The timeline is by month."""
    analyses = [each.analysis for each in digests]

    def counted(values: Iterable[Iterable[str]]) -> dict[str, int]:
        return dict(Counter(value for each in values for value in sorted(set(each))).most_common(MOST))

    return {
        "topics": counted(map(str.lower, each.topics) for each in analyses),
        "tags": counted(map(str.lower, each.tags) for each in analyses),
        "tools": counted(each.tools_used for each in analyses),
        "languages": counted(map(str.lower, each.code_languages) for each in analyses),
        "files": counted(each.related_files for each in analyses),
        "types": counted([each.solution_type] for each in analyses),
        "success": counted([each.success_indicators] for each in analyses),
        "sources": counted([each.source] for each in digests),
        "timeline": dict(sorted(Counter(each.day[:7] for each in digests).items())),
    }


def learned(digests: Sequence[Digest], candidates: Sequence[Candidate]) -> list[Candidate]:
    """The candidates, and the facts of digests that left none. Each text comes once."""
    facts = (Candidate("", "facts", fact, it.session_id, it.digested_at) for it in digests for fact in it.all_facts)
    with_candidates, found = {each.session_id for each in candidates}, dict[str, Candidate]()
    for each in [*candidates, *(fact for fact in facts if fact.session_id not in with_candidates)]:
        found.setdefault(folded(each.text), each)
    return list(found.values())


def overview_of(digests: Sequence[Digest], candidates: Sequence[Candidate]) -> dict[str, Any]:
    known = learned(digests, candidates)
    return {
        "sessions": [{"id": it.session_id, "day": it.day, "title": it.title, "summary": it.summary} for it in digests],
        "learnings": {kind: [each.text for each in known if each.kind == kind] for kind in KINDS},
        **tallies(digests),
    }


def overview_markdown(name: str, overview: dict[str, Any]) -> str:
    counts = ((title, overview[key]) for title, key in (("Topics", "topics"), ("Kinds of work", "types")))
    sections = {title: [f"{value} ({count})" for value, count in found.items()] for title, found in counts}
    sections |= {HEADINGS[kind]: texts for kind, texts in overview["learnings"].items()}
    sections["Sessions"] = [f"{each['day']} `{each['id']}`: {each['summary']}" for each in overview["sessions"]]
    parts = (
        f"## {title}\n\n" + "\n".join(f"- {' '.join(it.split())}" for it in items)
        for title, items in sections.items()
        if items
    )
    return "\n\n".join([f"# {name}", *parts]) + "\n"


def digest_markdown(digest: Digest) -> str:
    analysis = digest.analysis
    facts = [analysis.solution_type, f"success: {analysis.success_indicators}", ", ".join(analysis.tags)]
    sections = {
        "Phases": [f"{each.get('name')}" for each in digest.phases],
        "Beats": [f"{each.get('outcome') or each.get('user') or ''}" for each in digest.beats],
        "Learnings": list(dict.fromkeys([*analysis.key_learnings, *digest.all_facts])),
        "Files": [f"`{each}`" for each in analysis.related_files],
    }
    parts = (
        f"## {title}\n\n" + "\n".join(f"- {it}" for it in items) for title, items in sections.items() if any(items)
    )
    return "\n\n".join([digest.summary, " · ".join(filter(None, facts)), *parts])


def as_transcript(digest: Digest) -> Transcript:
    """For a Reflection that reads digests in place of their sessions."""
    session = reading.blank(digest.source or "digest", digest.session_id)
    session.native_id, session.title = digest.session_id.removeprefix(f"{session.source}:"), digest.title
    session.started = moment(digest.ended_at or digest.digested_at)
    return Transcript(session, [SourceMessage("system", digest_markdown(digest))])
