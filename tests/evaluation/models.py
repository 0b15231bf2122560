"""Scripted models, and runs made of given scores. Tests in one process share a cache, so each model is a new one."""

import json
import re
import threading
import uuid

from umwelten.evaluation import EvalRun, Variant
from umwelten.testing import Reply, ScriptedModel


def model(script, name="model", **options):
    return ScriptedModel(script, name=f"{name}-{uuid.uuid4().hex[:8]}", **options)


def called(label, script, **options):
    return Variant(model(script, **options), label)


def sums(request):
    return str(sum(map(int, re.findall(r"\d+", request.prompt))))


def shown(request, tag):
    """What a judge was given between these tags."""
    found = re.search(rf"<({tag}-\w+)>\n(.*)\n</\1>", request.messages[1]["content"], re.DOTALL)
    return found and found[2]


class Counting:
    """A script that knows how many of its calls were under way at once."""

    def __init__(self, wanted):
        self.wanted, self.now, self.most = wanted, 0, 0
        self._lock, self._full = threading.Lock(), threading.Event()

    def __call__(self, request):
        with self._lock:
            self.now += 1
            self.most = max(self.most, self.now)
            if self.now == self.wanted:
                threading.Timer(0.3, self._full.set).start()  # time for one too many to come
        self._full.wait(30)
        with self._lock:
            self.now -= 1
        return Reply(sums(request))


def outcomes(run):
    return {each.case_id: each.outcome for each in run.results}


def write_run(folder, scores, **more):
    """As the TypeScript Umwelten writes one. By model, each case has a score, a list of them, or fields."""
    for name, own in scores.items():
        for case, given in enumerate(own):
            for repeat, score in enumerate(given if isinstance(given, list) else [given], 1):
                record = {"taskId": f"c{case:02}", "model": name, "provider": "vllm", "maxScore": 1, "repeat": repeat}
                record |= {
                    "prompt": f"Question {case}",
                    "responseText": f"{name} says {case}",
                    "durationMs": 100,
                    "cost": 0.01,
                }
                file = folder / record["taskId"] / f"{name}-vllm{'' if repeat == 1 else repeat}.json"
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(json.dumps(record | more | (score if isinstance(score, dict) else {"score": score})))
    return EvalRun.load(folder)
