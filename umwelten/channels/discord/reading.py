"""Discord's messages as the Desk takes them."""

import functools
import re

import discord

from umwelten.channels.bots.desk import Incoming, Speaker, is_command
from umwelten.channels.bots.uploads import Upload
from umwelten.channels.discord.outlet import explained
from umwelten.core.reply import ChatAddress

_SPOKEN = (discord.MessageType.default, discord.MessageType.reply)


def speaker_of(user: discord.abc.User, channel_id: int | None, channel: object) -> Speaker:
    parent = f"discord:{channel.parent_id}" if isinstance(channel, discord.Thread) else None
    return Speaker(f"discord:{user.id}", user.display_name, f"discord:{channel_id}", parent)


def incoming_from(message: discord.Message, channel: object, me: discord.abc.User, is_joined: bool) -> Incoming | None:
    """`is_joined` says that the bot has answered in this thread."""
    if message.author.bot or message.type not in _SPOKEN:
        return None
    # Discord offers a bot's own role next to the bot, under the same name.
    role = message.guild.self_role if message.guild else None
    ours = rf"<@!?{me.id}>" + (f"|<@&{role.id}>" if role else "")
    found = message.reference.resolved if message.reference else None
    answered = found if isinstance(found, discord.Message) else None
    is_private = isinstance(channel, discord.DMChannel)
    is_named = re.search(ours, message.content) or (answered and answered.author.id == me.id)
    text = _with_names(re.sub(rf"^\s*({ours})[,:]?", "", message.content), message).strip()
    files = [*message.attachments, *(file for each in message.message_snapshots for file in each.attachments)]
    files += answered.attachments if answered and answered.author.id != me.id and not is_command(text) else []
    quoted = [answered.content] if answered else [each.content for each in message.message_snapshots]
    speaker = speaker_of(message.author, message.channel.id, channel)
    return Incoming(
        id=str(message.id),
        speaker=speaker,
        address=ChatAddress(channel=speaker.channel, message=str(message.id), is_private=is_private),
        text=text or " ".join(f"[Sticker: {each.name}]" for each in message.stickers),
        attention="addressed" if is_private or is_named else "followed" if is_joined else "overheard",
        quote="\n".join(quoted),
        files=[
            Upload(str(each.id), each.filename, each.content_type, each.size, functools.partial(_download, each))
            for each in files
        ],
    )


def _with_names(text: str, message: discord.Message) -> str:
    names = {str(each.id): each.display_name for each in message.mentions}
    return re.sub(r"<@!?([0-9]+)>", lambda found: f"@{names[found[1]]}" if found[1] in names else found[0], text)


async def _download(file: discord.Attachment) -> bytes:
    with explained():
        return await file.read()
