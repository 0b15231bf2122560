"""Images, PDFs and text files."""

import base64

import pytest

from tests.support.files import image, pdf
from umwelten import AttachmentError, AttachmentRefused, Interaction, TaskFailed, attachment
from umwelten.testing import Call, Reply, ScriptedModel

pytestmark = pytest.mark.usefixtures("engine")


def has_image(request):
    return "image_url" in str(request.body)


async def test_files_are_kept_in_the_store_and_go_with_the_next_message(either_store, tmp_path):
    files = {
        "photo.txt": (jpeg := image("JPEG")),
        "paper.pdf": pdf("Owls hunt at night"),
        "é.csv": "a;é\r\n".encode("utf-16"),
    }
    model = ScriptedModel(["Seen."])
    chat = Interaction(model)
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
        await chat.add_attachment_from_path(tmp_path / name)
        (tmp_path / name).unlink()

    await Interaction(model, id=chat.id).chat("What are these?")

    [[picture, words]] = [message["content"] for message in model.requests[0].messages]
    assert picture["image_url"]["url"] == f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
    assert '<attachment name="paper.pdf">\nOwls hunt at night' in words["text"]
    assert words["text"].endswith('"é.csv">\na;é\n\n</attachment>\n\nWhat are these?')


async def test_the_rest_of_a_long_text_file_can_be_read():
    model = ScriptedModel([Call("read_more", {"message": 0, "offset": 299_000}), lambda request: request.results[0]])
    file = attachment("log.txt", b"." * 300_000 + b"NEEDLE" + b"." * 300_000)

    assert "NEEDLE" in (await Interaction(model).chat("Find it.", attachments=[file])).content
    assert "NEEDLE" not in model.requests[0].prompt


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("big.txt", lambda: b"a" * (20 * 2**20 + 1), "larger than the limit of 20 MB"),
        ("a.zip", lambda: b"PK\3\4\0\0", "application/zip, which is not supported"),
        ("a.bmp", lambda: image("BMP"), "a BMP image, which is not supported"),
        ("cut.png", lambda: image()[:200], "damaged image"),
        ("page.png", lambda: b"<html>Not found</html>", "holds none"),
        ("cut.pdf", lambda: pdf("a")[:100], "not a readable PDF"),
        ("locked.pdf", lambda: pdf("a", "secret"), "encrypted"),
        ("scan.pdf", pdf, "has no text, and scripted:model cannot look at a PDF"),
        ("ru.txt", lambda: "Привет, мир".encode("cp1251"), "save it as UTF-8"),
        ("empty.txt", bytes, "is empty"),
        ("absent.txt", None, "No such file"),
        ("", None, "Is a directory"),
    ],
)
async def test_a_file_that_cannot_be_sent_is_named_and_leaves_the_conversation_as_it_was(tmp_path, name, data, cause):
    if data:
        (tmp_path / name).write_bytes(data())
    chat = Interaction(ScriptedModel(["Hi."]))

    with pytest.raises(AttachmentError, match=cause):
        await chat.add_attachment_from_path(tmp_path / name)
    with pytest.raises(AttachmentError, match=cause):
        await chat.chat("Look.", attachments=tmp_path / name)

    await chat.chat("Hello.")
    assert len(chat.get_messages()) == 2


async def test_an_image_that_the_provider_refuses_fails_one_turn_and_is_still_there_for_another_model():
    blind = ScriptedModel(
        lambda r: Reply("no image input here", status=400) if has_image(r) else r.messages[0]["content"]
    )
    chat = Interaction(blind)

    with pytest.raises(AttachmentRefused, match=r"cat\.png could not be sent.*no image input here"):
        await chat.chat("Look.", attachments=[attachment("cat.png", image())])

    assert '"cat.png" is left out' in (await chat.chat("Never mind.")).content
    assert len(blind.requests) == 2
    chat.model = ScriptedModel(lambda request: str(has_image(request)), name="sighted")
    assert (await chat.chat("And you?")).content == "True"


async def test_an_old_image_does_not_stop_a_model_that_cannot_see():
    chat = Interaction(ScriptedModel(["A cat."], name="sighted"))
    await chat.chat("Look.", attachments=[attachment("cat.png", image())])
    chat.model = ScriptedModel(lambda r: Reply("not a multimodal model", status=400) if has_image(r) else "Fine.")

    assert (await chat.chat("Go on.")).content == "Fine."


async def test_a_refusal_that_does_not_say_why_costs_one_turn_at_most():
    chat = Interaction(ScriptedModel(lambda r: Reply("invalid argument", status=400) if has_image(r) else "Fine."))

    with pytest.raises(TaskFailed, match="invalid argument"):
        await chat.chat("Look.", attachments=[attachment("cat.png", image())])

    assert (await chat.chat("Go on.")).content == "Fine."


async def test_a_passing_failure_is_not_blamed_on_an_image():
    model = ScriptedModel([Reply("Too many open files", status=500, retry_after=0.01), lambda r: str(has_image(r))])

    assert (await Interaction(model).chat("Look.", attachments=[attachment("cat.png", image())])).content == "True"
