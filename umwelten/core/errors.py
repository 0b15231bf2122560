"""How a Task or a tool call can end other than with a result."""

from typing import TYPE_CHECKING

from umwelten.infra.errors import InputError, UmweltenError

if TYPE_CHECKING:
    from umwelten.core.handle import TaskHandle
    from umwelten.core.task import Approval


class ToolError(Exception):
    """Raise this in a tool to give the model an error in your own words. The turn goes on."""


class AttachmentError(InputError):
    """A file cannot be attached. Nothing was added to the conversation."""


class TaskError(UmweltenError):
    """A Task gave no answer. Its message is kept, and its session can go on."""

    def __init__(self, message: str, task_id: str) -> None:
        super().__init__(message, task_id)
        self.task_id = task_id

    def __str__(self) -> str:
        return str(self.args[0])


class TaskFailed(TaskError):
    """The model refused or stayed out of reach, or the Task could not be carried on."""


class BudgetExceeded(TaskFailed):
    """The next call would not have fitted in the budget, or a reply was cut off by it."""


class InvalidObject(TaskFailed):
    """The model's reply did not fit the schema, even after it was told why."""

    text = ""
    """The last reply."""


class AttachmentRefused(TaskFailed):
    """The provider would not take an image or a PDF. That model is not sent it again."""


class ContextOverflow(TaskFailed):
    """The request is too large for the model, and compaction cannot make it smaller."""


class TaskCanceled(TaskError):
    """Somebody canceled the Task."""


class ApprovalRequired(TaskError):
    """The Task is parked, not ended. Decide with `task.approve()` or `task.deny()`, then `task.result()`."""

    task: "TaskHandle"
    approvals: "tuple[Approval, ...]"


class NotConnected(Exception):
    """Raised inside a tool by `context.credential`. The call parks until the user has connected an account."""

    def __init__(self, provider: str) -> None:
        super().__init__(f"it needs your {provider} account, which is connected at /connect/{provider}")
        self.provider = provider
