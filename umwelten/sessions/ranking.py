"""From terms to the best sessions, and the places in them that match."""

import itertools
import json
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
PASSAGES_A_BATCH = 1000
# Up to this many, naming the sessions in a query saves more than it costs.
FEW_SESSIONS = 2000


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
    """By BM25, in three ranks: sessions in which every term was said, then some, then those that only tools name."""

    def __init__(
        self, database: sqlite3.Connection, terms: Sequence[Term], case_sensitive: bool, eligible: Mapping[int, float]
    ) -> None:
        """`eligible` has the time of each session that may be found, by its number."""
        self._database, self._terms, self._case_sensitive, self._times = database, terms, case_sensitive, eligible
        self._indexed = [term for term in terms if term.match]
        self._holders: dict[tuple[str, Term], set[int]] = {}

    def best(self, limit: int | None) -> list[Ranked]:
        """Sessions with every term. If a long query has none, those with most of them."""
        most_missing = (len(self._terms) - 1) // 2 if len(self._terms) >= FEWEST_TERMS_FOR_PART else 0
        for missing in range(most_missing + 1):
            ranked = filter(None, (self._checked(*each, missing) for each in self._scored(missing)))
            if found := list(itertools.islice(ranked, limit)):
                return found
        return []

    def _scored(self, missing: int) -> Iterator[Scored]:
        """The larger table is looked at only if the smaller has not given enough."""
        if not self._indexed:
            yield from ((number, 0, []) for number in sorted(self._times, key=lambda number: -self._times[number]))
            return
        given: set[int] = set()
        for rank, table, within in ((2, SAID, [SAID]), (1, SAID, [SAID, DONE]), (0, DONE, [SAID, DONE])):
            if rank == 1 and len(self._terms) == 1:
                continue
            for number, score, rowids in self._by_bm25(table, self._having(within, missing) - given):
                given.add(number)
                yield number, rank + score / (1 + score), rowids

    def _having(self, tables: Sequence[str], missing: int) -> set[int]:
        """The sessions that these tables give all terms but so many. With one term, its ranking will tell."""
        if len(self._terms) == 1:
            return set(self._times)
        held = (set[int]().union(*(self._holding(table, term) for table in tables)) for term in self._indexed)
        counts = Counter(itertools.chain.from_iterable(held))
        return {
            number for number, count in counts.items() if count >= len(self._indexed) - missing
        } & self._times.keys()

    def _holding(self, table: str, term: Term) -> set[int]:
        if (table, term) not in self._holders:
            query = f"SELECT json_group_array(rowid >> {PASSAGE_BITS}) FROM {table} WHERE {table} MATCH ?"
            self._holders[table, term] = set(json.loads(self._database.execute(query, [term.match]).fetchone()[0]))
        return self._holders[table, term]

    def _by_bm25(self, table: str, numbers: set[int]) -> Iterator[Scored]:
        """A session's best passage counts most, and the next few a little. Few queries get past the first batch."""
        if not numbers:
            return
        among = (
            f"AND rowid >> {PASSAGE_BITS} IN ({', '.join(map(str, numbers))})" if len(numbers) < FEW_SESSIONS else ""
        )
        query = f"SELECT rowid, -bm25({table}) FROM {table} WHERE {table} MATCH ? {among} ORDER BY 2 DESC"
        rows = self._database.execute(query, [" OR ".join(term.match for term in self._indexed)])
        left, now = set(numbers), time.time()
        while batch := rows.fetchmany(PASSAGES_A_BATCH):
            found: dict[int, list[tuple[int, float]]] = {}
            for row in (row for row in batch if row[0] >> PASSAGE_BITS in left):
                found.setdefault(row[0] >> PASSAGE_BITS, []).append(row)
            left -= found.keys()
            scored = []
            for number, each in found.items():
                score = each[0][1] + sum(score for _, score in each[1:4]) / 10
                age = max(now - self._times[number], 0) / MONTH_SECONDS
                scored.append((number, score * (1 + RECENCY * 0.5**age), [rowid for rowid, _ in each]))
            yield from sorted(scored, key=lambda each: -each[1])

    def _checked(self, number: int, score: float, rowids: list[int], most_missing: int) -> Ranked | None:
        """With its snippets, unless the text shows that the session lacks too many terms after all."""
        doubtful = self._indexed if most_missing else ()
        lacking = {it for it in doubtful if not any(number in self._holding(table, it) for table in (SAID, DONE))}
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
