"""Small images and PDFs."""

import io

import pypdf
from PIL import Image
from pypdf.generic import DictionaryObject, NameObject, StreamObject


def image(kind="PNG"):
    Image.effect_noise((32, 32), 64).save(data := io.BytesIO(), kind)
    return data.getvalue()


def pdf(text=None, password=None):
    """One page. Without text it is like a scan."""
    writer = pypdf.PdfWriter()
    page = writer.add_blank_page(200, 200)
    if text:
        font = {NameObject(k): NameObject(v) for k, v in {"/Subtype": "/Type1", "/BaseFont": "/Helvetica"}.items()}
        fonts = DictionaryObject({NameObject("/F"): DictionaryObject(font)})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        (content := StreamObject()).set_data(f"BT /F 12 Tf 10 100 Td ({text}) Tj ET".encode())
        page.replace_contents(content)
    if password:
        writer.encrypt(password, algorithm="RC4-128")
    writer.write(data := io.BytesIO())
    return data.getvalue()
