"""The `umwelten` command with its step records switched off: an activity runs its step whatever the store knows."""

from umwelten.cli.main import main
from umwelten.core.store import steps
from umwelten.core.store.rows import STEPS

claim = steps.claim


def claim_regardless(tx, task_id, number, owner, unsafe):
    STEPS.update(tx, task_id, number, state="pending")
    return claim(tx, task_id, number, owner, unsafe)


steps.claim = claim_regardless
main()
