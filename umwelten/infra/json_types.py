"""The name for a JSON object whose keys are not checked."""

from typing import Any

Json = dict[str, Any]
