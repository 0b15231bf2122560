"""What Umwelten adds to A2A, and the states in both of its spellings. This imports nothing slow."""

CHAIN = "umwelten.agentChain"
"""Message metadata: the remote agents through which a request has come."""
MAX_CHAIN = 3
RESTART = "umwelten.restart"
"""Status metadata in a 0.3 stream: discard the text so far."""
WAITING_FOR = "umwelten.waitingFor"
ABANDONED = "umwelten.task.abandoned"
CONNECT_EXTENSION = "https://umwelten.dev/a2a/ext/connect/v1"

ENDED = ("completed", "failed", "canceled", "rejected")
PARKED = ("input-required", "auth-required")


def long_state(state: str) -> str:
    return f"TASK_STATE_{state.upper().replace('-', '_')}"


def short_state(state: str) -> str:
    return state.removeprefix("TASK_STATE_").lower().replace("_", "-")
