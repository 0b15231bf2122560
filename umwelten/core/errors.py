"""How a Task or a tool call can end other than with a result."""

from umwelten.infra.errors import UmweltenError


class ToolError(Exception):
    """Raise this in a tool to give the model an error in your own words. The turn goes on."""


class TaskError(UmweltenError):
    """A Task ended without an answer. Its message is kept, and its session can go on."""

    def __init__(self, message: str, task_id: str) -> None:
        super().__init__(message, task_id)
        self.task_id = task_id

    def __str__(self) -> str:
        return str(self.args[0])


class TaskFailed(TaskError):
    """The model refused or stayed out of reach, or the Task could not be carried on."""


class TaskCanceled(TaskError):
    """Somebody canceled the Task."""
