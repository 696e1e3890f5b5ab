"""Whether a PDF's fonts are bold or italic."""

import ctypes
import re
import struct
from collections.abc import Iterator
from typing import Any

import pypdfium2
from pypdfium2 import raw

from vlmkit.pages.layer import Format
from vlmkit.pages.tex_fonts import maths_font

_SUBSET = re.compile(r"^[A-Z]{6}\+")
_BOLD = re.compile(
    r"(?i:bold|black(?!adder|board|letter)|heavy|demi(?!light)|^(?:cm|ec|sf|cs)(?:ss)?(?:bx|b\d|sx|bi))"
    r"|-Medi(?:Ital)?$|[-,.](?:B|BI|Bd\w*|Blk\w*|Hv\w*)(?:\+\w+)?$|^Lin(?:Libertine|Biolinum)\w?[BZ]I?$"
)
_ITALIC = re.compile(
    r"(?i:italic|oblique|kursiv|slant|^(?:cm|ec|sf|cs)(?:bx)?(?:ti|sl|ssi|bi)\d)"
    r"|(?:Ital?|It|Obli?)(?:MT)?$|[-,.]B?I(?:\+\w+)?$|^Lin(?:Libertine|Biolinum)\w?[BZ]?I$"
)
_SYMBOLS = re.compile(r"(?i)symbol|dingbat")
_SERIAL = re.compile(r"(?:CIDFont\+)?[A-Za-z]{0,5}[-_]?\d\w*")
_ITALIC_FLAG, _FORCE_BOLD_FLAG = 1 << 6, 1 << 18


def read_faces(page: pypdfium2.PdfPage) -> dict[str, Format]:
    """By the font's name. Fonts that share one but differ count as plain."""
    faces: dict[str, Format] = {}
    name = ctypes.create_string_buffer(128)
    fonts = map(raw.FPDFTextObj_GetFont, text_objects(page))
    for font in {ctypes.addressof(font.contents): font for font in fonts if font}.values():
        raw.FPDFFont_GetBaseFontName(font, name, len(name))
        family = name.value.decode(errors="replace")
        face = _face(_SUBSET.sub("", family), font)
        faces[family] = face if faces.get(family, face) == face else Format()
    return faces


def text_objects(page: pypdfium2.PdfPage) -> Iterator[Any]:
    """pypdfium2's own iterator makes a Python object of every path, which is slow on a drawing."""
    handle = page.raw
    pending = [raw.FPDFPage_GetObject(handle, n) for n in range(raw.FPDFPage_CountObjects(handle))]
    for found in pending:
        kind = raw.FPDFPageObj_GetType(found)
        if kind == raw.FPDF_PAGEOBJ_TEXT:
            yield found
        elif kind == raw.FPDF_PAGEOBJ_FORM:
            count = raw.FPDFFormObj_CountObjects(found)
            pending += (raw.FPDFFormObj_GetObject(found, n) for n in range(count))


def _face(name: str, font: Any) -> Format:
    # A variable is slanted by convention, not for emphasis. A Type 3 font has no name.
    if not name or maths_font(name) or _SYMBOLS.search(name):
        return Format()
    flags = max(raw.FPDFFont_GetFlags(font), 0)
    # Programs that rebuild a font may get its style bits wrong, so a telling name comes first.
    style = _mac_style(font) if _SERIAL.fullmatch(name) else 0
    is_bold = bool(_BOLD.search(name) or flags & _FORCE_BOLD_FLAG or style & 1)
    return Format(is_bold, bool(_ITALIC.search(name) or flags & _ITALIC_FLAG or style & 2))


def _mac_style(font: Any) -> int:
    """The style bits of an embedded TrueType font. Print drivers give fonts names such as F2."""
    size = ctypes.c_size_t()
    if raw.FPDFFont_GetIsEmbedded(font) != 1 or not raw.FPDFFont_GetFontData(font, None, 0, size):
        return 0
    data = (ctypes.c_uint8 * size.value)()
    raw.FPDFFont_GetFontData(font, data, size.value, size)
    try:
        version, count = struct.unpack_from(">4sH", data)
        for index in range(count if version in (b"\0\1\0\0", b"true", b"OTTO") else 0):
            tag, _, offset = struct.unpack_from(">4sII", data, 12 + 16 * index)
            if tag == b"head":
                return int(struct.unpack_from(">H", data, offset + 44)[0])
    except struct.error:  # the font is cut short
        pass
    return 0
