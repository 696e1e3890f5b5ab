"""A page's text layer: its words, and where they are."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import AnyUrl

from vlmkit.geometry import TURNS, Box, Turn
from vlmkit.pages.graphics import Graphics

UNSPACED = "\u0e00-\u0eff\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"
WORD = re.compile(f"[{UNSPACED}]|[^\\s{UNSPACED}]+")
"""In scripts that are written without spaces, each character counts as a word."""
UNKNOWN = "\ufffd"
"""Stands for a glyph that the file gives no character for."""
OCR_FONT = "OCR"
"""The font of a scan's words, whose sizes and baselines are only estimates."""

Code = tuple[str | int, ...]


class Glyph(NamedTuple):
    text: str
    """Several characters for a ligature."""
    box: Box
    """Around its ink, in page units."""
    code: Code
    """Its font, text and measures. Two codes that a font maps to one character differ here."""


class Format(NamedTuple):
    is_bold: bool = False
    is_italic: bool = False
    link: AnyUrl | None = None


@dataclass(eq=False, slots=True)
class Word:
    """Glyphs of one size on one baseline with no space between them, from left to right.

    `start`, `end` and `baseline` are measured as if the page were turned to make it level.
    """

    glyphs: list[Glyph]
    box: Box
    angle: int
    """Degrees clockwise from left-to-right."""
    start: float
    end: float
    baseline: float
    size: float
    font: str
    colour: tuple[int, ...]
    follows_space: bool
    is_monospaced: bool = False
    is_vertical: bool = False
    """Whether its glyphs stand upright, one below the other."""
    is_overprinted: bool = False
    """Whether part of it is covered, or shares its place with other text."""
    formats: tuple[Format, ...] = ()
    """One for each glyph, unless all are plain."""
    text: str = field(init=False)

    def __post_init__(self) -> None:
        self.text = "".join([glyph.text for glyph in self.glyphs])

    def shorten(self, count: int) -> None:
        """Keep only the first glyphs of a level word."""
        self.glyphs, self.formats = self.glyphs[:count], self.formats[:count]
        self.box = Box.around(glyph.box for glyph in self.glyphs)
        self.end = self.box.right
        self.__post_init__()


class Field(NamedTuple):
    """A form's filled field or check box."""

    label: Word
    """The word of its label that it stands beside."""
    value: tuple[Word, ...]
    is_ticked: bool | None = None
    """None unless it is a check box."""
    leads: bool = False
    """Whether it comes before its label."""


@dataclass(frozen=True)
class TextLayer:
    words: list[Word]
    """Those that a reader can see, in the file's order."""
    invisible: list[Word]
    """Those that the file asks not to be drawn, as OCR programs write them."""
    graphics: Graphics
    """The page without its text. Bitmaps and outlines can hold further words."""
    fields: tuple[Field, ...] = ()


def has_centre_in(box: Box, area: Box) -> bool:
    x, y = box.centre
    return area.left <= x <= area.right and area.top <= y <= area.bottom


def find_turn(words: Iterable[Word]) -> Turn:
    """How far to turn a page clockwise for most of these words to be upright."""
    counts: Counter[int] = Counter()
    for word in words:
        counts[0 if word.is_vertical else -word.angle % 360] += len(word.glyphs)
    return max(TURNS, key=counts.__getitem__)
