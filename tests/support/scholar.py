"""A scripted model for digests and Reflections, whose every answer depends on what it was given to read."""

import json
import re

from umwelten.testing import Reply


def is_reading(request):
    return "careful reader" in request.system


def scholar(request):
    """In a session, `FACT: …` and the like mark what there is to learn. A question asks for its last word."""
    text = next(each["content"] for each in request.messages if each["role"] == "user")
    if "UNREADABLE" in text:
        return Reply("cannot read that", status=400)
    if "Give one line for each beat" in request.system:
        asked = re.findall(r"^## Beat \d+\nPerson: (.*)", text, re.MULTILINE)
        marks = {"FACT": "facts", "MISTAKE": "mistakes", "SKILL": "skill_candidates"}
        learned = [{"kind": marks[mark], "text": it} for mark, it in re.findall(r"(FACT|MISTAKE|SKILL): (.*)", text)]
        return json.dumps({"lines": [f"Did: {it}" for it in asked], "throughLine": asked[0], "learnings": learned})
    if "classify it" in request.system:
        first, kind = text.split("\n")[0], "bug-fix" if "bug" in text else "feature"
        listed = {"topics": ["login"] * ("login" in text), "tags": [kind], "keyLearnings": [], "codeLanguages": []}
        phases = [{"name": "All of it", "firstBeat": 0, "lastBeat": 9999}]
        return json.dumps(
            {"summary": first, "phases": phases, "solutionType": kind, "successIndicators": "yes", **listed}
        )
    if "Retell it" in request.system:
        return text[:40]
    history, _, question = text.rpartition("Question: ")
    word = "FACT" if "most useful lesson" in question else re.findall(r"\w+", question)[-1]
    if "from notes" in request.system or "merge notes" in request.system:
        return "\n".join(line for line in history.split("\n") if word in line) or "They do not say."
    said = re.findall(r"^\[(S\d+#\d+)\] [^:]+: (.*)", history, re.MULTILINE)
    near = ((label, line[max(line.find(word) - 100, 0) :][:220]) for label, line in said if word in line)
    return "\n".join(f"{line} [{label}]" for label, line in near) or "NOTHING"
