"""The outcome of proofreading a page."""

from dataclasses import dataclass
from typing import Literal

from vlmkit.pages.layer import WORD


@dataclass(frozen=True)
class TextCheck:
    layer: Literal["trusted", "disputed", "garbled", "hidden"]
    """Unless the text layer is trusted, it was not used and the other fields are empty."""
    words: int = 0
    corrected: int = 0
    """Words that were changed, added or removed."""
    missed: tuple[str, ...] = ()
    """Passages on the page that the document still lacks."""
    invented: tuple[str, ...] = ()
    """Passages in the document that are not on the page."""


def count_words(passages: tuple[str, ...]) -> int:
    return len(WORD.findall(" ".join(passages)))
