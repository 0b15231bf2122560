"""Writing a Habitat's files, and opening a conversation with it."""

from umwelten import Habitat
from umwelten.testing import ScriptedModel


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())


async def open_chat(folder, script, session="s"):
    model = ScriptedModel(script)
    return await (await Habitat.create(folder, model=model)).create_interaction(session, user_id="ada"), model
