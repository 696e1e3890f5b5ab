"""What follows what in a model's markup, learned from the pages that it writes.

DocTags spells a box in a dozen tokens or more, of which only the numbers are open to doubt.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache

TEXT = -1
"""Stands for any token outside the markup."""
MOST_STATES = 10_000

_LOCATION = re.compile(r"<loc[^<>]*>")
_NUMBER = re.compile(r"(?<=<loc_)\d+")
_STATE = re.compile(r"(\0{1,4}|<[\w/]{1,40}>\n?)?(<[\w/]{0,40})?\Z")


class Grammar:
    """A state is the last tag, or a NUL for each location in a run, and the tag begun since."""

    def __init__(self, piece: Callable[[int], str]) -> None:
        self._piece = piece
        self._counts: dict[str, Counter[int]] = defaultdict(Counter)
        self._likeliest: dict[str, tuple[int, float]] = {}

    def learn(self, state: str, token: int) -> str:
        """Count a token, and give the state after it."""
        following = _advance(state, self._piece(token))
        if state and (state in self._counts or len(self._counts) < MOST_STATES):
            counts = self._counts[state]
            counts[token if following else TEXT] += 1
            best = max(counts, key=counts.__getitem__)
            # The odds stay below 1, so that a guess that goes in a circle fades.
            self._likeliest[state] = best, counts[best] / (counts.total() + 0.3)
        return following

    def guesses(self, state: str) -> Iterator[tuple[int, float]]:
        """Tokens with their odds, up to and including TEXT."""
        while guess := self._likeliest.get(state):
            yield guess
            state = "" if guess[0] == TEXT else _advance(state, self._piece(guess[0]))


@lru_cache(MOST_STATES)
def _advance(state: str, piece: str) -> str:
    """Text leads to the empty state."""
    written = _NUMBER.sub(_alike, _LOCATION.sub("\0", state + piece))
    return found[0] if (found := _STATE.search(written)) else ""


def _alike(number: re.Match[str]) -> str:
    """On a grid of 500, a number that starts with 5 or more has no third digit."""
    return ("5" if number[0] >= "5" else "1") * len(number[0])
