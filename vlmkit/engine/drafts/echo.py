"""Guesses from the last place where a page's output went the same way."""

from collections.abc import Hashable, Iterator
from itertools import cycle

from vlmkit.engine.drafts.odds import Guess, Odds

RUN_ODDS = 0.02, 0.1, 0.25, 0.45, 0.6, 0.7, 0.8, 0.85, 0.9
"""That a guess is right, by how many before it were."""
LONG_RUN = len(RUN_ODDS) - 1


class Echo:
    """Yields repeated phrases, and the patterns of tables."""

    def __init__(self) -> None:
        self._tokens: list[int] = []
        self._roles: list[Hashable] = []
        self._after: dict[tuple[int, ...], int] = {}
        self._place = self._run = 0
        self._odds = Odds()

    def guesses(self) -> Iterator[Guess]:
        run = self._run
        # What has just been repeated may well be repeated again.
        for place in cycle(range(self._place, len(self._tokens))):
            yield self._tokens[place], self._odds.get((self._roles[place], run), RUN_ODDS[run])
            run += run < LONG_RUN

    def learn(self, token: int, role: Hashable) -> None:
        """Each role is scored apart, since tags repeat far more than the words after them."""
        tokens, place, run = self._tokens, self._place, self._run
        is_right = place < len(tokens) and tokens[place] == token
        if place < len(tokens):
            self._odds.score((self._roles[place], run), RUN_ODDS[run], is_right)
        tokens.append(token)
        self._roles.append(role)
        tails = tuple(tokens[-4:]), tuple(tokens[-2:]), (token,)
        if is_right:
            self._place, self._run = place + 1, min(run + 1, LONG_RUN)
        else:
            tail = next((tail for tail in tails if tail in self._after), ())
            self._place, self._run = self._after.get(tail, len(tokens)), len(tail)
        for tail in tails:
            self._after[tail] = len(tokens)
