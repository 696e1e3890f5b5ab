"""Noticing that the model is stuck."""

import re

LOOP_LENGTH = 3000
"""A repeat must run for this many characters. Forms and tables repeat too, but over less."""
LOOP_REPEATS = 40
"""Text must also repeat this often, unless it runs for three times that length."""

_HALF_TAG = re.compile(r"<[^<>]{0,24}$")
_LOCATIONS = re.compile(r'<loc_\d+>|<location value="\d+"/>')
_TAGS = re.compile(r"</?\w+/?>")


def is_looping(markup: str) -> bool:
    """Whether the markup ends in a long run of one phrase, wherever its boxes lie."""
    # A tag counts as one character, or a large empty table would pass for a loop.
    # A location counts as three, or short elements could fill the context unnoticed.
    text = _TAGS.sub("\0", _LOCATIONS.sub("\1" * 3, _HALF_TAG.sub("", markup)))
    return _repeats(text, LOOP_LENGTH, LOOP_REPEATS) or _repeats(text, 3 * LOOP_LENGTH, 5)


def _repeats(text: str, length: int, times: int) -> bool:
    tail = text[-length:]
    period = tail.find(tail[: length - length // times], 1)
    return len(tail) == length and period > 0 and tail[period:] == tail[:-period]
