"""Telegram's messages as the Desk takes them."""

import functools
import re
from collections.abc import Sequence

from aiogram import types

from umwelten.channels.bots.desk import Incoming, Speaker, is_command
from umwelten.channels.bots.uploads import Upload
from umwelten.channels.telegram.outlet import TelegramOutlet
from umwelten.core.reply import ChatAddress

# Telegram's apps send a longer text as several messages.
LONG_CHARS = 4000
# By the field of a message, the name of a file that has none.
_FILES = {
    "photo": "photo.jpg",
    "document": "file",
    "audio": "audio.mp3",
    "voice": "voice.ogg",
    "video": "video.mp4",
    "video_note": "video.mp4",
}
# The other things that a person can send. What is in neither list is Telegram's own notice, such as of a new member.
_OTHERS = ("text", "sticker", "location", "contact", "poll", "dice", "story", "game", "checklist")


def speaker_of(user: types.User, message: types.Message | types.InaccessibleMessage) -> Speaker:
    chat = f"telegram:{message.chat.id}"
    if isinstance(message, types.Message) and message.is_topic_message:
        return Speaker(f"telegram:{user.id}", user.full_name, f"{chat}:{message.message_thread_id}", chat)
    return Speaker(f"telegram:{user.id}", user.full_name, chat)


def may_go_on(message: types.Message) -> bool:
    return bool(message.media_group_id) or len(message.text or "") >= LONG_CHARS


def continues(earlier: types.Message, later: types.Message) -> bool:
    """Whether they are pieces of what the person sent as one: an album, or a long text."""
    if earlier.media_group_id:
        return later.media_group_id == earlier.media_group_id
    is_soon = (later.date - earlier.date).total_seconds() <= 2
    is_text = bool(later.text) and not is_command(later.text or "")
    return may_go_on(earlier) and is_text and is_soon and _sender(later) == _sender(earlier)


def incoming_from(pieces: Sequence[types.Message], me: types.User, outlet: TelegramOutlet) -> Incoming | None:
    first, name = pieces[0], f"@{me.username}".lower()
    if not first.from_user or first.from_user.is_bot or not any(getattr(first, each) for each in (*_FILES, *_OTHERS)):
        return None
    given = "\n".join(filter(None, map(_words, pieces)))
    command = re.match(r"/[\w-]+(@\w+)?", given)
    if command and (command[1] or name).lower() != name:
        return None
    mention = re.compile(rf"(?<!\w){re.escape(name)}\b", re.IGNORECASE)
    # In a topic, every message counts as an answer to the notice that opened it.
    answered = None if first.reply_to_message and first.reply_to_message.forum_topic_created else first.reply_to_message
    is_private = first.chat.type == "private"
    is_named = mention.search(given) or (command and command[1]) or (answered and _sender(answered) == me.id)
    speaker = speaker_of(first.from_user, first)
    with_files = [*pieces, *([answered] if answered and _sender(answered) != me.id else [])]
    return Incoming(
        id=f"{me.id}:{first.chat.id}:{first.message_id}",
        speaker=speaker,
        address=ChatAddress(channel=speaker.channel, message=str(first.message_id), is_private=is_private),
        text=re.sub(rf"^{mention.pattern}[,:]?", "", given, flags=re.IGNORECASE).strip(),
        attention="addressed" if is_private or is_named else "followed" if is_command(given) else "overheard",
        quote=first.quote.text if first.quote else _words(answered) if answered else "",
        files=[] if is_command(given) and first.text else [*filter(None, (_file(each, outlet) for each in with_files))],
    )


def _sender(message: types.Message) -> int | None:
    return message.from_user.id if message.from_user else None


def _words(message: types.Message) -> str:
    if message.sticker:
        return message.sticker.emoji or ""
    if place := message.location:
        return f"[Location: {place.latitude}, {place.longitude}]"
    if contact := message.contact:
        return f"[Contact: {' '.join(filter(None, [contact.first_name, contact.last_name, contact.phone_number]))}]"
    text = message.text or message.caption or ""
    hidden = [each for each in message.entities or message.caption_entities or () if each.url]
    return "\n".join([text, *(f"[{each.extract_from(text)}]: {each.url}" for each in hidden)])


def _file(message: types.Message, outlet: TelegramOutlet) -> Upload | None:
    for field, unnamed in _FILES.items():
        if found := getattr(message, field):
            file = found[-1] if field == "photo" else found  # the largest of its sizes
            name, kind = getattr(file, "file_name", None) or unnamed, getattr(file, "mime_type", None)
            fetch = functools.partial(outlet.download, file.file_id)
            return Upload(str(message.message_id), name, kind, file.file_size, fetch)
    return None
