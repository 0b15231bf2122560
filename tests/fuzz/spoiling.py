"""Strategies that begin with a valid document and spoil it a little, which reaches further than random bytes do."""

import codecs
import contextlib
import copy
import itertools
import json
import re

from hypothesis import strategies as st

from umwelten.infra.errors import UmweltenError

LONG_NUMBER, DEEP = "9" * 5000, "[" * 3000 + "]" * 3000
# As JSON text, since Python cannot write all of them.
ODD_VALUES = (
    *("null", "true", "false", "0", "-1", "1.5", "1e999", "-1e999", "1e308", "NaN", "9" * 30, "9" * 400, LONG_NUMBER),
    *('""', '" "', '"x"', '"7"', r'"\u0000"', r'"\ud83d"', r'"a\nb"', '"²"', '"~nobody-at-all"', f'"{"x" * 300}"'),
    *("[]", "[null]", "[1]", '["x"]', "[[]]", "[{}]", "{}", '{"x": 1}', '{"type": []}', r'{"\ud83d": "\ud83d"}'),
    *("[" * 150 + "]" * 150, "[" * 400 + "]" * 400, DEEP),
)
ODD_PIECES = (
    *"\0\t\n\r \"'\\:,-#&*!|>%@`[]{}()<~/=\x0b\x1f\x85\xa0\u2028\ufeff²İé😀",
    *("---\n", ": ", "- ", "&a ", "*a", "? ", "```", r'"\ud83d"', r'"\0"', r'"\U99999999"', r'"a\nb"', "1e999"),
    *("x" * 300, LONG_NUMBER, "- " * 600),
)
_GONE = "gone"


def _places(value, above=()):
    for key, each in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield (*above, key)
        yield from _places(each, (*above, key))


def changed(document, *changes):
    """Its JSON text, with another JSON text at each of these places."""
    root = [copy.deepcopy(document)]
    for number, (place, text) in sorted(enumerate(changes), key=lambda each: -len(each[1][0])):
        *above, key = (0, *place)
        holder = root
        for step in above:
            holder = holder[step]
        if text == _GONE and isinstance(holder, dict):
            holder.pop(key, None)
        else:
            holder[key] = None if text == _GONE else f"@@{number}"
    return re.sub(r'"@@(\d)"', lambda mark: changes[int(mark[1])][1], json.dumps(root[0]))


def spoilt_json(*documents):
    """The text of one of them, with a value or two swapped or left out."""

    def of(document):
        change = st.tuples(st.sampled_from([*_places(document), ()]), st.sampled_from([*ODD_VALUES, _GONE]))
        return st.lists(change, min_size=1, max_size=2).map(lambda changes: changed(document, *changes))

    return st.one_of(*map(of, documents))


def spoilt_text(text, pieces=ODD_PIECES):
    """With a few stretches replaced, most of them at the edge of a word. A long one cuts the text off."""

    def apply(edits):
        result = text
        for at, length, piece in sorted(edits, reverse=True):
            result = result[:at] + piece + result[at + length :]
        return result

    edges = [found.start() for found in re.finditer(r"\b|\W|$", text)]
    edit = st.tuples(st.sampled_from(edges), st.sampled_from([0, 0, 0, 1, 3, 8, len(text)]), st.sampled_from(pieces))
    return st.lists(edit, min_size=1, max_size=3).map(apply)


def mixtures(*pieces, most=12):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


CUTS = st.lists(st.integers(0, 1000), max_size=12)


def cut_up(whole, cuts):
    ends = sorted({0, len(whole), *(each % (len(whole) + 1) for each in cuts)})
    return [whole[start:end] for start, end in itertools.pairwise(ends)]


_ENCODINGS = [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")]
WAYS_TO_SAVE = st.tuples(
    st.sampled_from([*_ENCODINGS, (codecs.BOM_UTF16_BE, "utf-16-be")]), st.sampled_from(["\n", "\r\n"])
)


def saved(text, way):
    (mark, encoding), ending = way
    return mark + text.replace("\n", ending).encode(encoding)


@contextlib.contextmanager
def or_a_clear_error(naming=""):
    """Any other exception fails the test."""
    try:
        yield
    except UmweltenError as error:
        assert "\n" not in str(error)
        assert naming in str(error)
