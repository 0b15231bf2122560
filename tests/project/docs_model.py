"""The model that the manual's programs talk to. Its answers follow from what it is sent."""

import json

from tests.support.scholar import is_reading, scholar
from umwelten.testing import Call

CALLS = {"add": {"a": 2, "b": 3}, "calculator": {"operation": "add", "a": 2, "b": 3}, "refund": {"dollars": 40}}


def answer(request):
    if is_reading(request):
        return scholar(request)
    if '"changes"' in request.system:
        fact = {"action": "add", "number": None, "type": "activity", "text": "Keeps bees"}
        return json.dumps({"changes": [fact] if "I keep bees" in request.prompt else []})
    if "<conversation>" in request.prompt:
        return "They did sums."
    if "Keeps bees" in request.system:
        return "You keep bees."
    if "http://" in request.prompt:
        return request.results[0] if request.results else Call("markify", {"url": request.prompt.split()[-1]})
    if "room's history" in request.prompt:
        return request.results[0] if request.results else Call("room_history")
    for name, arguments in CALLS.items():
        if name in request.tools and not request.results:
            return Call(name, arguments)
    if '"faults"' in request.system:
        return '{"score": 3, "faults": ["fails on an empty list"]}'
    if '"total"' in request.system:
        return '{"total": 5}'
    if "refund" in request.tools:
        return request.results[0]
    return "Agreed. <done/>" if "# Dialogue" in request.system else "2 + 3 is 5."
