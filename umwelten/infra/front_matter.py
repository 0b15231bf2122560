"""Markdown files that begin with a YAML header, read the way that people write them."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.files import read_config_text

_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^(---|\.\.\.)[ \t]*$", re.MULTILINE)
_PLAIN_VALUE = re.compile(r"^([\w-]+:[ \t]+|[ \t]*-[ \t]+)(\S(?:.*[^ \t\n])?)[ \t]*$", re.MULTILINE)
_INDENT = re.compile(r"^[ \t\u00a0]+", re.MULTILINE)
_MISSING_SPACE = re.compile(r"^([\w-]+):(?:\u00a0|(?=\S))", re.MULTILINE)


@dataclass(frozen=True)
class Document:
    """Header values are read as the text that was typed, so `role: no` is not False."""

    path: Path
    body: str
    _fields: dict[str, yaml.Node]
    _header: str = ""
    _first_line: int = 1
    _key_lines: dict[str, int] = field(default_factory=dict)

    def __contains__(self, key: str) -> bool:
        return key in self._fields

    def header_lines(self) -> list[tuple[int, str]]:
        return list(enumerate(self._header.split("\n"), self._first_line))

    def line_of(self, key: str) -> int:
        return self._key_lines.get(key, self._first_line)

    def mapping(self, key: str) -> dict[str, str]:
        node = self._fields.get(key)
        pairs = node.value if isinstance(node, yaml.MappingNode) else ()
        return {self._as_text(name): self._as_text(value) for name, value in pairs}

    def text(self, key: str) -> str | None:
        node = self._fields.get(key)
        return None if node is None else self._as_text(node) or None

    def lines(self, key: str) -> list[str] | None:
        """A list, or a text of several lines."""
        node = self._fields.get(key)
        if isinstance(node, yaml.SequenceNode):
            return [self._as_text(item) for item in node.value]
        text = self.text(key)
        return None if text is None else text.splitlines()

    def number(self, key: str) -> float | None:
        text = self.text(key)
        if text is not None and not re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", text):
            raise self.problem(key, f'must be a number, not "{one_line(text, 40)}"')
        return None if text is None else float(text)

    def problem(self, key: str, what: str) -> ConfigError:
        return ConfigError(f"{self.path} line {self.line_of(key)}: {key} {what}")

    def _as_text(self, node: yaml.Node) -> str:
        if isinstance(node, yaml.ScalarNode):
            # YAML reads the escapes that JSON writes for an emoji as two halves.
            text = str(node.value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            return "" if node.style is None and text in ("null", "~") else text.strip()
        # `- Note: be brief` is a mapping to YAML, and a sentence to whoever wrote it.
        return self._header[node.start_mark.index : node.end_mark.index].strip()


def read_document(path: Path) -> Document:
    text = read_config_text(path)
    opening = _OPENING.match(text)
    if opening is None:
        return Document(path, text.strip(), {})
    first_line = opening[0].count("\n") + 1
    closing = _CLOSING.search(text, opening.end())
    if closing is None:
        raise ConfigError(f"{path} line {first_line - 1}: the header that starts here has no closing ---")
    header, root = _compose(path, text[opening.end() : closing.start()], first_line)
    fields = {str(key.value): value for key, value in root.value} if root else {}
    lines = {str(key.value): first_line + key.start_mark.line for key, _ in root.value} if root else {}
    return Document(path, text[closing.end() :].strip(), fields, header, first_line, lines)


def _compose(path: Path, header: str, first_line: int) -> tuple[str, yaml.MappingNode | None]:
    """Parse the header as it is or, failing that, as it was meant."""
    problem = f"line {first_line}: the header must be lines of `name: value`"
    for reading in (header, _as_meant(header)):
        try:
            root = yaml.compose(reading, yaml.BaseLoader)
        except RecursionError:
            raise ConfigError(f"{path} line {first_line}: the header is nested too deeply") from None
        except (ValueError, OverflowError):
            problem = f"line {first_line}: the header has a \\U escape that is no character"
        except yaml.YAMLError as error:
            mark = getattr(error, "context_mark", None) or getattr(error, "problem_mark", None)
            cause = getattr(error, "problem", None) or one_line(error, 80)
            problem = f"line {first_line + (mark.line if mark else 0)}: the header is not valid YAML ({cause})"
        else:
            if root is None or isinstance(root, yaml.MappingNode):
                return reading, root
    raise ConfigError(f"{path} {problem}")


def _as_meant(header: str) -> str:
    """Mend tabs as indentation, a missing space after a name, and values that needed quotes."""

    def quote(line: re.Match[str]) -> str:
        needs_quotes = line[2][0] not in "\"'[{|>" and (": " in line[2] or line[2][0] in "@`*%" or line[2][-1] == ":")
        return line[1] + json.dumps(line[2], ensure_ascii=False) if needs_quotes else line[0]

    header = _INDENT.sub(lambda indent: indent[0].replace("\t", "  ").replace("\u00a0", " "), header)
    return _PLAIN_VALUE.sub(quote, _MISSING_SPACE.sub(r"\1: ", header))
