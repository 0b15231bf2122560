"""Turning a real conversation into a case, and adding it to a suite's file without disturbing the rest."""

import re
from pathlib import Path
from typing import Any

import yaml

from umwelten.core.messages import well_formed_json
from umwelten.evaluation.case_files import read_text
from umwelten.evaluation.fields import compose
from umwelten.evaluation.suite import EvalSuite
from umwelten.infra.errors import ConfigError, InputError
from umwelten.infra.files import decode_text, saving, write_atomically
from umwelten.infra.json_types import Json
from umwelten.infra.secret_shapes import scrubbed
from umwelten.knowledge.titles import slug_of
from umwelten.sessions.beats import beats_of
from umwelten.sessions.reading import Transcript


def case_from(
    transcript: Transcript, *, turn: int | None, expected: str | None, rubric: str | None, keeps_replies: bool
) -> Json:
    """Up to a turn, by default the last that was answered. Secrets are masked.

    Args:
        expected: What the answer should have had. With neither this nor a rubric, what was answered counts as right.
        keeps_replies: The earlier turns become history, and are not answered again.
    """
    session = transcript.session
    beats = beats_of(each for each in transcript.messages if each.role != "user" or each.text.strip())
    answered = [each.index + 1 for each in beats if each.answer.strip() or expected or rubric]
    if not answered or (turn is not None and turn not in answered):
        trouble = f"has no answered turn {turn}; it has {len(beats)}" if answered else "has no answered turn"
        raise InputError(f"{session.id} {trouble}")
    *earlier, last = beats[: turn or answered[-1]]
    case: Json = {"id": f"{slug_of(scrubbed(last.prompt)[:40], 'case')}-{session.native_id[-6:]}-{len(earlier) + 1}"}
    if keeps_replies and earlier:
        said = (({"user": each.prompt}, {"assistant": each.answer.strip()}) for each in earlier)
        case["history"] = [each for pair in said for each in pair if all(each.values())]
    asked = [each.prompt for each in earlier if not keeps_replies]
    case |= {"turns": [*asked, last.prompt]} if asked else {"prompt": last.prompt}
    scorers: list[Any] = [*([{"judge": rubric}] if rubric else ()), *(["includes"] if expected else ())]
    if expected or not rubric:
        case["expected"] = expected or last.answer.strip()
    if not scorers:
        # Another agent's tools have other names.
        called = last.tools if session.source == "habitat" else []
        scorers = ["judge", *([{"tool_calls": list(dict.fromkeys(called))}] if called else ())]
    case |= {"scorers": scorers, "vars": {"session": session.id}}
    return scrubbed(well_formed_json(case))  # type: ignore[no-any-return]


def as_yaml(value: object) -> str:
    return str(yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120))


def add_case(file: Path, case: Json, habitat: str | None) -> None:
    """A new file gets a suite around it. Whatever would not load afterwards is not written."""
    if file.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"A case is added to a suite in YAML, and {file} is none")
    text = read_text(file) if file.exists() else ""
    if text.strip():
        text, is_crlf = _with_case(file, text, as_yaml([case])), b"\r\n" in file.read_bytes()
    else:
        text, is_crlf = (
            as_yaml({"name": file.stem, **({"habitat": habitat} if habitat else {}), "cases": [case]}),
            False,
        )
    data = (text.replace("\n", "\r\n") if is_crlf else text).encode()
    with saving(file):
        write_atomically(draft := file.with_name(f".{file.name}"), data)
        try:
            if case["id"] not in (each.id for each in EvalSuite.load(draft)._checked()[0]) or decode_text(data) != text:
                raise ConfigError(f"The case cannot be added to {file}; --print shows it, to be put in by hand")
        except ConfigError as error:
            raise ConfigError(f"{str(error).replace(draft.name, file.name)}. Nothing was added") from None
        finally:
            draft.unlink()
        write_atomically(file.resolve(), data)


def _with_case(file: Path, text: str, item: str) -> str:
    text = text.removesuffix("\n") + "\n"
    root, lines = compose(file, text), text.split("\n")[:-1]
    pairs = root.value if isinstance(root, yaml.MappingNode) else ()
    place = next((index for index, (key, _) in enumerate(pairs) if key.value == "cases"), None)
    if place is None:
        return f"{text}cases:\n{_indented(item, '  ')}"
    key, node = pairs[place]
    end = pairs[place + 1][0].start_mark.line if pairs[place + 1 :] else len(lines)
    while end > key.start_mark.line + 1 and re.fullmatch(r"\s*|#.*|\.\.\.\s*", lines[end - 1]):
        end -= 1
    head, tail = ("".join(f"{line}\n" for line in part) for part in (lines[:end], lines[end:]))
    if isinstance(node, yaml.SequenceNode) and not node.flow_style:
        return head + _indented(item, " " * node.start_mark.column) + tail
    # `cases: more.csv` or `cases: [a, b]` becomes a list of lines.
    listed = node.value if isinstance(node, yaml.SequenceNode) else [node] * bool(node.value)
    kept = "".join(f"  - {text[each.start_mark.index : each.end_mark.index]}\n" for each in listed)
    return f"{text[: key.start_mark.index]}cases:{head[node.end_mark.index :]}{kept}{_indented(item, '  ')}{tail}"


def _indented(text: str, indent: str) -> str:
    return "".join(f"{indent * bool(line)}{line}\n" for line in text.split("\n")[:-1])


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_str(self, data: str) -> yaml.ScalarNode:
        is_odd = any(sign in data for sign in "\x85\u2028\u2029")  # YAML would take these for the ends of lines
        style = '"' if is_odd or data.endswith("\n\n") else "|" if "\n" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)
