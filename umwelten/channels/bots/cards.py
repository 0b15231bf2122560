"""The buttons under a message, and the card that asks for an approval."""

import re
from dataclasses import dataclass

from umwelten.channels.bots.outlet import Button, Document, Outlet, Part
from umwelten.channels.terminal.approving import described
from umwelten.core.task import Approval
from umwelten.infra.errors import one_line

APPROVE, DENY, STOP = "y", "n", "s"

_ASKING = "Approval needed"
_VERDICTS = {True: "Approved", False: "Denied", None: "Not run"}


@dataclass(frozen=True)
class Press:
    """What a button says. It carries no authority: that is checked when it is pressed."""

    action: str
    task_id: str
    approval_id: str

    @classmethod
    def read(cls, data: str) -> "Press | None":
        found = re.fullmatch(rf"([{APPROVE}{DENY}{STOP}]):([0-9a-f-]{{36}}):([0-9a-f]*)", data)
        return found and cls(*found.groups())


def stop_button(task_id: str) -> Button:
    return Button("Stop", f"{STOP}:{task_id}:")


def approval_buttons(task_id: str, approval: Approval) -> list[Button]:
    yes, no = ("I have connected it", "Go on without") if approval.connect else ("Approve", "Deny")
    return [
        Button(yes, f"{APPROVE}:{task_id}:{approval.id}", "yes"),
        Button(no, f"{DENY}:{task_id}:{approval.id}", "no"),
    ]


def asking(outlet: Outlet, approval: Approval) -> tuple[Part, Document | None]:
    """Nobody approves what they could not read: a call that is too long for the card comes as a file before it."""
    whole = None if _fits(outlet, approval) else Document(_file_of(approval), "text/plain", _call(approval).encode())
    return _card(outlet, approval, _ASKING), whole


def decided(outlet: Outlet, approval: Approval, verdict: bool | None) -> Part:
    return _card(outlet, approval, "Gone on" if approval.connect else _VERDICTS[verdict])


def _card(outlet: Outlet, approval: Approval, title: str) -> Part:
    elsewhere = f"The call is too long to show here. All of it is in {_file_of(approval)}."
    return _titled(outlet, title, _call(approval) if _fits(outlet, approval) else elsewhere)[0]


def _fits(outlet: Outlet, approval: Approval) -> bool:
    call = _call(approval)
    return len(call) < 4096 and len(_titled(outlet, _ASKING, call)) == 1


def _titled(outlet: Outlet, title: str, text: str) -> list[Part]:
    fenced = text.replace("```", r"\u0060" * 3)  # so that no argument can end the block, and pass for our words
    return outlet.parts(f"**{title}**\n```\n{fenced}\n```")


def _call(approval: Approval) -> str:
    return described(approval, "needs an account" if approval.connect else "with")


def _file_of(approval: Approval) -> str:
    return re.sub(r"[^\w.-]", "-", f"{one_line(approval.tool, 60)}-{approval.step}.txt")
