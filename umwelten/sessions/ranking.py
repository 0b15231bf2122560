"""From terms to the best sessions, and the places in them that match."""

import itertools
import sqlite3
import time
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from umwelten.infra.secret_shapes import scrubbed
from umwelten.sessions import passages
from umwelten.sessions.index import FIRST_PLACES, PASSAGE_BITS
from umwelten.sessions.passages import DONE, SAID
from umwelten.sessions.query import Term, folded

SNIPPETS = 3
SNIPPET_CHARS = 200
PASSAGES_FOR_SNIPPETS = 2
# A session of today gains this share, and the gain halves each month.
RECENCY = 0.2
MONTH_SECONDS = 30 * 86400
FEWEST_TERMS_FOR_PART = 3


@dataclass(frozen=True)
class Snippet:
    message: int
    """The index of the message, or -1 for the session's title."""
    kind: str
    text: str
    matches: tuple[tuple[int, int], ...]
    """Where in `text` each match starts and ends."""

    def parts(self) -> Iterator[tuple[str, bool]]:
        """The text in pieces, each with whether it is a match."""
        position = 0
        for start, end in self.matches:
            if end > position:
                yield from ((self.text[position:start], False), (self.text[max(start, position) : end], True))
                position = end
        yield self.text[position:], False


@dataclass(frozen=True)
class Ranked:
    number: int
    score: float
    snippets: tuple[Snippet, ...]
    missing: tuple[str, ...]


Scored = tuple[int, float, list[int]]
"""A session's number, its score, and the passages that earned it, the best first."""


class Ranking:
    """By BM25: first the sessions in which a term was said, then those that have the terms only in tools' text."""

    def __init__(self, database: sqlite3.Connection, terms: Sequence[Term], case_sensitive: bool) -> None:
        self._database, self._terms, self._case_sensitive = database, terms, case_sensitive
        self._indexed = [term for term in terms if term.match]
        self._holders = {term: self._holding(term) for term in self._indexed} if len(terms) > 1 else {}

    def best(self, eligible: Mapping[int, float], limit: int) -> list[Ranked]:
        """Sessions with every term. If a long query has none, those with most of them. `eligible` has their times."""
        counts = Counter(number for each in self._holders.values() for number in each if number in eligible)
        most_missing = (len(self._terms) - 1) // 2 if len(self._terms) >= FEWEST_TERMS_FOR_PART else 0
        for missing in range(most_missing + 1):
            numbers = {it for it in eligible if counts.get(it, 0) >= len(self._holders) - missing}
            ranked = filter(None, (self._checked(*each, missing) for each in self._scored(numbers, eligible)))
            if found := list(itertools.islice(ranked, limit if limit > 0 else None)):
                return found
        return []

    def _holding(self, term: Term) -> set[int]:
        queries = (f"SELECT DISTINCT rowid >> {PASSAGE_BITS} FROM {it} WHERE {it} MATCH ?" for it in (SAID, DONE))
        return {number for query in queries for (number,) in self._database.execute(query, [term.match])}

    def _scored(self, numbers: set[int], times: Mapping[int, float]) -> Iterator[Scored]:
        """The larger table is ranked only if the smaller has not given enough."""
        if not self._indexed:
            yield from ((number, 0, []) for number in sorted(numbers, key=lambda number: -times[number]))
            return
        said = self._by_bm25(SAID, numbers, times)
        yield from ((number, 1 + score, rowids) for number, score, rowids in said)
        done = self._by_bm25(DONE, numbers - {number for number, _, _ in said}, times)
        yield from ((number, score / (1 + score), rowids) for number, score, rowids in done)

    def _by_bm25(self, table: str, numbers: set[int], times: Mapping[int, float]) -> list[Scored]:
        """A session's best passage counts most, and the next few a little."""
        found: dict[int, list[tuple[float, int]]] = {}
        query = f"""
            SELECT rowid, -bm25({table}) FROM {table}
            WHERE {table} MATCH ? AND rowid >> {PASSAGE_BITS} IN (SELECT value FROM json_each(?))
        """
        match = " OR ".join(term.match for term in self._indexed)
        for rowid, score in self._database.execute(query, [match, str([*numbers])]) if numbers else ():
            found.setdefault(rowid >> PASSAGE_BITS, []).append((score, rowid))
        scored, now = [], time.time()
        for number, each in found.items():
            each.sort(reverse=True)
            score = each[0][0] + sum(score for score, _ in each[1:4]) / 10
            age = max(now - times[number], 0) / MONTH_SECONDS
            scored.append((number, score * (1 + RECENCY * 0.5**age), [rowid for _, rowid in each]))
        return sorted(scored, key=lambda each: -each[1])

    def _checked(self, number: int, score: float, rowids: list[int], most_missing: int) -> Ranked | None:
        """With its snippets, unless the text shows that the session lacks too many terms after all."""
        lacking = {term for term, held in self._holders.items() if number not in held}
        unseen, found = set(self._terms) - lacking, list[tuple[set[Term], passages.Entry]]()
        for passage in self._passages(number, rowids, unseen):
            for entry in passage:
                text = self._comparable(entry.text)
                if terms := {term for term in self._terms if term.pattern.search(text)}:
                    found.append((terms, entry))
                    unseen -= terms
        missing = lacking | {term for term in unseen if term.is_literal}
        if len(missing) > most_missing or not (snippets := tuple(filter(None, map(self._snippet, _telling(found))))):
            return None
        return Ranked(number, score, snippets, tuple(term.text for term in self._terms if term in missing))

    def _passages(self, number: int, best: list[int], unseen: set[Term]) -> Iterator[list[passages.Entry]]:
        """The best ones, and then those that may have a term for as long as it is in `unseen`."""
        first, read = number << PASSAGE_BITS, best[:PASSAGES_FOR_SNIPPETS]
        yield from map(self._passage, read)
        for term, (table, place) in itertools.product(self._terms, FIRST_PLACES.items()):
            if term not in unseen:
                continue
            bounds = [first + place, first + place + FIRST_PLACES[DONE]]
            source = f"{table} WHERE {table} MATCH ? AND" if term.match else "passages WHERE ? = '' AND"
            query = f"SELECT rowid FROM {source} rowid >= ? AND rowid < ?"
            for (rowid,) in self._database.execute(query, [term.match, *bounds]).fetchall():
                if term in unseen and rowid not in read:
                    read.append(rowid)
                    yield self._passage(rowid)

    def _passage(self, rowid: int) -> list[passages.Entry]:
        [body] = self._database.execute("SELECT body FROM passages WHERE rowid = ?", [rowid]).fetchone()
        return passages.decoded(body)

    def _comparable(self, text: str) -> str:
        text = text if text.isascii() else unicodedata.normalize("NFC", text)
        return text if self._case_sensitive else folded(text)

    def _snippet(self, entry: passages.Entry) -> Snippet | None:
        """Secrets go first, since a cut could hide their shape. What matched only inside one is no match."""
        text = unicodedata.normalize("NFC", " ".join(scrubbed(entry.text).split()))
        comparable = self._comparable(text)
        spans = sorted((*hit.span(), term.text) for term in self._terms for hit in term.pattern.finditer(comparable))
        if not spans:
            return None

        def variety(place: int) -> int:
            return len(
                {term for start, _, term in spans[place : place + 20] if start < spans[place][0] + SNIPPET_CHARS}
            )

        first = spans[max(range(min(len(spans), 100)), key=variety)]
        start = max(min(first[0] - SNIPPET_CHARS // 4, len(text) - SNIPPET_CHARS), 0)
        start = text.find(" ", start, first[0]) + 1 or start if start else 0
        end = max(start + SNIPPET_CHARS, first[1])
        lead = "…" if start else ""
        shift = len(lead) - start
        inside = tuple((begin + shift, stop + shift) for begin, stop, _ in spans if start <= begin and stop <= end)
        return Snippet(entry.message, entry.kind, lead + text[start:end] + "…" * (end < len(text)), inside)


def _telling(found: Sequence[tuple[set[Term], passages.Entry]]) -> list[passages.Entry]:
    """Entries with most terms, and one with a term that none before it shows ahead of a repeat."""
    ordered, shown, novel = sorted(found, key=lambda each: -len(each[0])), set[Term](), []
    for terms, entry in ordered:
        novel += [] if terms <= shown else [entry]
        shown |= terms
    return list(dict.fromkeys([*novel, *(entry for _, entry in ordered)]))[:SNIPPETS]
