"""A scripted model, for testing agents without a real one."""

from umwelten.testing.script import Call, Reply, Request
from umwelten.testing.scripted_model import ScriptedModel

__all__ = ["Call", "Reply", "Request", "ScriptedModel"]
