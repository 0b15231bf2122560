"""The tool with which a model reads the part of a long message that it was not sent."""

from umwelten.core.context import READ_MORE, Caps, excerpt, whole_text
from umwelten.core.errors import ToolError
from umwelten.core.host import Host
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, tool


def read_more_tool(host: Host, caps: Caps) -> AnyTool:
    @tool(name=READ_MORE, effect="read")
    async def read_more(message: int, offset: int, context: ToolContext) -> str:
        """Read on in a message or tool result that was cut short.

        Args:
            message: The number given where it was cut.
            offset: The character to start from.
        """
        history = await host.database.read(host.history.load, context.session_id)
        if not 0 <= message < len(history):
            raise ToolError(f"There is no message {message}; use the number given where the text was cut")
        text = whole_text(history[message], caps)
        if not 0 <= offset < len(text):
            raise ToolError(f"Message {message} has {len(text)} characters, so offset {offset} is outside it")
        return excerpt(text, message, offset, caps.tool_result)

    return read_more
