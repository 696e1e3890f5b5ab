"""A PDF page's characters as PDFium gives them, in arrays."""

import ctypes
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pypdfium2
from numpy.typing import NDArray
from pypdfium2 import raw

from vlmkit.pages.layer import UNKNOWN
from vlmkit.pages.tex_fonts import extension_character, maths_font

UNDRAWN = {raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP}
_CODE_POINT = re.compile("[\ud800-\udbff][\udc00-\udfff]|.", re.DOTALL)
_MONOSPACED = re.compile(r"mono(?!type)|courier|consol|typewriter|cmtt|sftt|menlo", re.IGNORECASE)
_NARROW, _WIDE = set("iIjl"), set("mMwWHNO")
LEAST_LETTERS = 6

Floats = NDArray[np.float64]


@dataclass(eq=False, slots=True)
class Style:
    """What the characters of one text object share."""

    handle: Any
    font: str
    size: float
    width: float
    """The size along the baseline, which differs where the text is squeezed."""
    angle: int
    colour: tuple[int, ...]
    is_drawn: bool
    is_monospaced: bool
    is_extension: bool
    """Whether its font is TeX's for large operators and delimiters."""


@dataclass(frozen=True)
class Characters:
    """Without spaces. Positions are in points on the page as shown."""

    texts: list[str]
    styles: list[Style]
    follows_space: list[bool]
    boxes: Floats
    """Around the ink."""
    cells: Floats
    """Around the space that each takes up."""
    origins: Floats


def read_characters(page: pypdfium2.PdfPage, unit: float, most: int) -> Characters | None:
    """None for a page with none, or with more than `most`."""
    text_page = page.get_textpage()
    if not 0 < text_page.count_chars() <= most:
        return None
    handle, rotation = text_page.raw, page.get_rotation()
    texts, styles, spaces, numbers = [], [], [], []
    known: dict[int, Style] = {}
    left, right, bottom, top, x, y = (ctypes.c_double() for _ in range(6))
    cell, follows_space = raw.FS_RECTF(), False
    for index, text in _code_points(text_page):
        # A font without a mapping may have a letter at the code of a tab or a line feed.
        is_space = text.isspace() and raw.FPDFText_HasUnicodeMapError(handle, index) != 1
        if not is_space:
            raw.FPDFText_GetCharBox(handle, index, left, right, bottom, top)
            is_space = (
                text.isspace() or not text.isprintable()
            ) and top.value - bottom.value < 0.02
        if is_space or not (owner := raw.FPDFText_GetTextObject(handle, index)):
            # PDFium also sees a new line wherever the baseline shifts, so that is no space.
            follows_space |= text not in "\r\n" and unicodedata.category(text) != "Cf"
            continue
        if (address := ctypes.addressof(owner.contents)) not in known:
            known[address] = _describe(owner, handle, index, rotation, unit)
        is_extension = known[address].is_extension  # PDFium sees no error in the code 0
        if is_extension and (text == "\0" or raw.FPDFText_HasUnicodeMapError(handle, index) == 1):
            text = extension_character(ord(text))
        elif text == "\xad" or (text == "\x02" and raw.FPDFText_IsHyphen(handle, index)):
            text = "-"
        elif (text == " " or not text.isprintable()) and unicodedata.category(text) != "Cf":
            text = UNKNOWN
        raw.FPDFText_GetLooseCharBox(handle, index, cell)
        raw.FPDFText_GetCharOrigin(handle, index, x, y)
        numbers += [left.value, top.value, right.value, bottom.value]
        numbers += [cell.left, cell.top, cell.right, cell.bottom, x.value, y.value]
        texts.append(text)
        styles.append(known[address])
        spaces.append(follows_space)
        follows_space = False
    if not texts:
        return None
    points = _as_shown(np.nan_to_num(numbers).reshape(-1, 5, 2), page) * unit
    boxes, cells = (np.hstack([p.min(1), p.max(1)]) for p in (points[:, :2], points[:, 2:4]))
    _size_type_3(styles, boxes)
    _mark_monospaced(texts, styles, cells)
    return Characters(texts, styles, spaces, boxes, cells, points[:, 4])


def _code_points(text_page: pypdfium2.PdfTextPage) -> Iterator[tuple[int, str]]:
    """Each character with its index. PDFium gives the halves of a surrogate pair one each."""
    codes = (raw.FPDFText_GetUnicode(text_page.raw, n) for n in range(text_page.count_chars()))
    for match in _CODE_POINT.finditer("".join(chr(min(code, 0x10FFFF)) for code in codes)):
        text = match[0]
        if len(text) > 1:
            text = text.encode("utf-16", "surrogatepass").decode("utf-16")
        yield match.start(), text


def _as_shown(points: Floats, page: pypdfium2.PdfPage) -> Floats:
    left, bottom, right, top = page.get_bbox()
    x, y, width, height = points[..., 0] - left, top - points[..., 1], right - left, top - bottom
    for _ in range(page.get_rotation() // 90):
        x, y, width, height = height - y, x, height, width
    return np.stack([x, y], axis=-1)


def _describe(handle: Any, text_page: Any, index: int, rotation: int, unit: float) -> Style:
    *colour, alpha = channels = [ctypes.c_uint(255) for _ in "rgba"]
    raw.FPDFPageObj_GetFillColor(handle, *channels)
    mode = raw.FPDFTextObj_GetTextRenderMode(handle)
    is_drawn = mode not in UNDRAWN and (alpha.value > 0 or mode != raw.FPDF_TEXTRENDERMODE_FILL)
    font, name = raw.FPDFTextObj_GetFont(handle), ctypes.create_string_buffer(128)
    raw.FPDFFont_GetBaseFontName(font, name, len(name))
    family = name.value.decode(errors="replace")
    is_fixed = bool(_MONOSPACED.search(family))
    matrix, size = raw.FS_MATRIX(), raw.FPDFText_GetFontSize(text_page, index) * unit
    raw.FPDFText_GetMatrix(text_page, index, matrix)
    angle = rotation - math.degrees(math.atan2(matrix.b * size, matrix.a * size))
    nearest = round(angle / 90) * 90
    width = abs(size) * math.hypot(matrix.a, matrix.b) or 1
    height = size * size * abs(matrix.a * matrix.d - matrix.b * matrix.c) / width or 1
    # The text of a scan is a little off level, and by another amount in each line.
    angle = (nearest if abs(angle - nearest) < 3 else round(angle)) % 360
    colours = tuple(channel.value for channel in colour)
    is_extension = maths_font(family) == "extension"
    return Style(handle, family, height, width, angle, colours, is_drawn, is_fixed, is_extension)


def _mark_monospaced(texts: list[str], styles: list[Style], cells: Floats) -> None:
    """A font whose name does not say so is known by narrow and wide letters of one width."""
    fonts: dict[str, dict[str, int]] = defaultdict(dict)
    for row, (text, style) in enumerate(zip(texts, styles, strict=True)):
        fonts[style.font][text] = row
    fixed = set()
    for font, rows in fonts.items():
        # Fonts for ideographs give all Latin letters half a square, in prose too.
        if font and max(rows) < "\u2e80" and all(rows.keys() & own for own in (_NARROW, _WIDE)):
            own = [row for text, row in rows.items() if text.isalpha()]
            sides = [(row, styles[row].angle % 180 // 90) for row in own]
            widths = [(cells[r, n + 2] - cells[r, n]) / styles[r].width for r, n in sides]
            if len(own) >= LEAST_LETTERS and min(widths) > 0.9 * max(widths):
                fixed.add(font)
    for style in styles if fixed else ():
        style.is_monospaced |= style.font in fixed


def _size_type_3(styles: list[Style], boxes: Floats) -> None:
    """A Type 3 font has no name, and units of its own, so its tall letters must give its size."""
    rows: dict[tuple[int, float], list[int]] = {}
    for row, style in enumerate(styles):
        if not style.font:
            font = ctypes.cast(raw.FPDFTextObj_GetFont(style.handle), ctypes.c_void_p).value
            rows.setdefault((font or 0, round(style.size, 3)), []).append(row)
    for (_, size), own in rows.items():
        axis = 0 if styles[own[0]].angle % 180 else 1
        found = float(np.percentile(boxes[own, axis + 2] - boxes[own, axis], 85)) / 0.72
        if found and not 0.4 < size / found < 3:
            for row in own:
                styles[row].size = styles[row].width = found
