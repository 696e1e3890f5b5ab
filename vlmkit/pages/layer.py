"""A page's text layer: its words, and where they are."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from vlmkit.geometry import Box
from vlmkit.pages.ink import Ink

_UNSPACED = "\u0e00-\u0eff\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"
WORD = re.compile(f"[{_UNSPACED}]|[^\\s{_UNSPACED}]+")
"""In scripts that are written without spaces, each character counts as a word."""


class Word(NamedTuple):
    text: str
    box: Box
    """In page units. For a word that is hyphenated over two lines, that of its first part."""
    space: str
    """What parts it from the word before: a space, a line break or nothing."""
    font: int
    is_sure: bool
    """False where its characters may not be the ones that are drawn."""

    @property
    def size(self) -> float:
        """About the height of its letters, whichever way it runs."""
        return min(self.box.right - self.box.left, self.box.bottom - self.box.top)


@dataclass(frozen=True)
class TextLayer:
    words: list[Word]
    """Those that a reader can see, in the file's order."""
    invisible: list[Word]
    """Those that the file asks not to be drawn, as OCR programs write them."""
    graphics: Ink
    """The page without its text. Bitmaps, outlines and form fields can hold further words."""
