"""One query of the Claude Agent SDK, as a program that reads its order on stdin and prints JSON lines.

The SDK hands its whole environment to Claude Code. In a process of its own, that is only what is named for it.
"""

import asyncio
import json
import sys
from typing import Any


def _tell(**event: object) -> None:
    print(json.dumps(event), flush=True)


async def _ask(prompt: str, options: dict[str, Any]) -> None:
    import claude_agent_sdk as sdk

    given = {name: value for name, value in options.items() if value is not None}
    chosen = sdk.ClaudeAgentOptions(system_prompt={"type": "preset", "preset": "claude_code"}, **given)
    async for message in sdk.query(prompt=prompt, options=chosen):
        if isinstance(message, sdk.SystemMessage) and message.subtype == "init":
            _tell(session=message.data.get("session_id"))
        elif isinstance(message, sdk.AssistantMessage) and message.parent_tool_use_id is None:
            for block in message.content:
                if isinstance(block, sdk.TextBlock):
                    _tell(text=block.text)
                elif isinstance(block, sdk.ToolUseBlock):
                    _tell(tool=block.name, input=block.input)
        elif isinstance(message, sdk.ResultMessage):
            _tell(usage=message.usage or {}, dollars=message.total_cost_usd)
            if message.is_error:
                _tell(error=message.result or "; ".join(message.errors or ()) or message.subtype)


if __name__ == "__main__":
    try:
        asyncio.run(_ask(**json.load(sys.stdin)))
    except Exception as error:
        _tell(error=str(error))
        sys.exit(1)
