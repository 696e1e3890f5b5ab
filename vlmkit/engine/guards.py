"""Noticing that the model is stuck."""

import re
from typing import NamedTuple

LOOP_LENGTH = 3000
"""A repeat must run for this many characters. Forms and tables repeat too, but over less."""
LOOP_REPEATS = 40
"""Text must also repeat this often, unless it runs for three times that length."""
ROW_REPEATS = 80
"""More table rows than a page holds."""

_HALF_TAG = re.compile(r"<[^<>]{0,24}$")
_LOCATIONS = re.compile(r'<loc_\d+>|<location value="\d+"/>')
_ROW_END = re.compile(r"<nl/?>")
_TAGS = re.compile(r"</?\w+/?>")


class Loop(NamedTuple):
    """In characters of the outline."""

    start: int
    period: int


def outline(markup: str) -> str:
    """The markup, with no difference between boxes."""
    # A tag counts as one character, or a large empty table would pass for a loop.
    # A location counts as three, or short elements could fill the context unnoticed.
    text = _LOCATIONS.sub("\1" * 3, _HALF_TAG.sub("", markup))
    return _TAGS.sub("\0", _ROW_END.sub("\2", text))


def find_loop(markup: str) -> Loop | None:
    """The long run of one phrase that the markup ends in, wherever its boxes lie."""
    text = outline(markup)
    for length, times in ((LOOP_LENGTH, LOOP_REPEATS), (3 * LOOP_LENGTH, 5)):
        tail = text[-length:]
        period = tail.find(tail[: length - length // times], 1)
        if len(tail) == length and period > 0 and tail[period:] == tail[:-period]:
            start = len(text) - length
            while start and text[start - 1] == text[start - 1 + period]:
                start -= 1
            if tail[:period].count("\2") != 1 or len(text) - start >= ROW_REPEATS * period:
                return Loop(start, period)
    return None
