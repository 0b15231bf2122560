"""What a person typed, as terms. None of it is ever syntax to the index."""

import contextlib
import re
import sqlite3
import unicodedata
from dataclasses import dataclass

from umwelten.core.messages import well_formed
from umwelten.infra.errors import InputError
from umwelten.sessions.index import TOKENIZER
from umwelten.sessions.passages import as_words

MAX_QUERY_CHARS = 2000
MAX_TERMS = 32
PREFIX_CHARS = 4

_PIECE = re.compile(r'(?<!\S)["“„]([^"“”]+)["”“](?=[\s?!.,;:]|$)|(\S+)')
_COMMON = frozenset(
    "a about an and are as at be been but by can did do does for from had has have how i in is it me my of on or "  # noqa: SIM905
    "our so that the their them then there these they this those to us was we were what when where which who why "
    "will with you your".split()
)


class _Folding(dict[int, str]):
    """Lower case without accents, one sign for one, so that a position in the folded text is one in the text."""

    def __missing__(self, code: int) -> str:
        sign = chr(code)
        base = unicodedata.normalize("NFD", sign)[0] if code < 0x250 or 0x1E00 <= code < 0x1F00 else sign
        self[code] = base.lower()[0]
        return self[code]


_APOSTROPHES = {0x2018: "'", 0x2019: "'"}
_FOLDING = _Folding(_APOSTROPHES)


def folded(text: str) -> str:
    return text.lower() if text.isascii() else text.translate(_FOLDING)


@dataclass(frozen=True)
class Term:
    text: str
    match: str
    """For the index. Empty if the term has no letter or digit, and then every passage has to be looked through."""
    pattern: re.Pattern[str]
    """Finds it in a text, which is folded unless case counts."""
    is_literal: bool
    """The index knows only words, so its matches have to be checked against the text."""


def terms_of(query: str, *, case_sensitive: bool = False) -> list[Term]:
    """Words and "quoted phrases". Beside others, the commonest English words are left out."""
    if len(query) > MAX_QUERY_CHARS:
        raise InputError(f"The query has {len(query):,} characters; the limit is {MAX_QUERY_CHARS:,}")
    found = _PIECE.findall(unicodedata.normalize("NFC", well_formed(query)).replace("\0", " "))
    pieces = [
        (" ".join(phrase.split()), True) if phrase else (_bare(word, len(found)), False) for phrase, word in found
    ]
    pieces = [each for each in dict.fromkeys(pieces) if each[0]]
    if not pieces:
        raise InputError("There is nothing to search for")
    telling = [(text, is_quoted) for text, is_quoted in pieces if is_quoted or text.lower() not in _COMMON]
    with contextlib.closing(sqlite3.connect(":memory:")) as scratch:
        scratch.execute(f"CREATE VIRTUAL TABLE words USING fts5 (said, tokenize = '{TOKENIZER}')")
        scratch.execute("CREATE VIRTUAL TABLE stems USING fts5vocab (words, instance)")
        chosen = (telling or pieces)[:MAX_TERMS]
        scratch.executemany(
            "INSERT INTO words (rowid, said) VALUES (?, ?)", enumerate(as_words(it) for it, _ in chosen)
        )
        stems = dict(scratch.execute("SELECT doc, term FROM stems"))
    return [_term(*each, stems.get(place), case_sensitive) for place, each in enumerate(chosen)]


def _bare(word: str, words: int) -> str:
    """In a sentence, the punctuation after a word is not part of it."""
    return re.sub(r"(?<=\w)[?!.,;:]+$", "", word) if words > 1 else word


def _term(text: str, is_quoted: bool, stem: str | None, case_sensitive: bool) -> Term:
    words = as_words(text)
    is_word = words == text and text.isalnum() and not is_quoted
    # `auth` finds `authentication`. `fixed` finds `fix` and `fixes` by its stem, and should not find `fixture`.
    is_prefix = (
        is_word and text.isalpha() and len(text) >= PREFIX_CHARS and not text.lower().endswith(("s", "ed", "ing"))
    )
    match = "" if stem is None else '"' + words.replace('"', '""') + '"' + "*" * is_prefix
    if is_word and stem and not case_sensitive:
        start = next(stem[:end] for end in range(len(stem), -1, -1) if folded(text).startswith(stem[:end]))
        start = start or folded(text)
        return Term(text, match, re.compile(rf"{re.escape(start)}(?<![^\W_]{re.escape(start)})[^\W_]*"), False)
    exact = text.translate(_APOSTROPHES) if case_sensitive else folded(text)
    pattern = r"\s+".join(map(re.escape, exact.split())).replace("'", "['\u2018\u2019]")
    return Term(text, match, re.compile(pattern), True)
