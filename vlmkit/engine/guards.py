"""Noticing that the model is stuck."""

import re
from typing import NamedTuple

LOOPS = (600, 60), (3000, 40), (9000, 5)
"""A loop runs for so many characters and repeats so often. Real pages stay below one or both."""
ROW_REPEATS = 80
"""More table rows than a page holds."""

_HALF_TAG = re.compile(r"<[^<>]{0,24}$")
_LOCATIONS = re.compile(r'<loc_\d+>|<location value="\d+"/>')
_ROW_END = re.compile(r"<nl/?>")
_UNPRINTED = re.compile(r"[\s\x00-\x02]")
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


def find_loop(markup: str, text_layer: str = "") -> Loop | None:
    """The long run of one phrase that the markup ends in, unless the page has it too."""
    text = outline(markup)
    for length, times in LOOPS:
        tail = text[-length:]
        period = tail.find(tail[: length - length // times], 1)
        if len(tail) == length and period > 0 and tail[period:] == tail[:-period]:
            start = len(text) - length
            while start and text[start - 1] == text[start - 1 + period]:
                start -= 1
            unit, repeats = tail[:period], (len(text) - start) // period
            is_table = unit.count("\2") == 1 and repeats < ROW_REPEATS
            # A little less, since the page's repeats may start elsewhere in the phrase.
            run = _UNPRINTED.sub("", unit) * (repeats - 2)
            if not is_table and not (run and run in _UNPRINTED.sub("", text_layer)):
                return Loop(start, period)
    return None
