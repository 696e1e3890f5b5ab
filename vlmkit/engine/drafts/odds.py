"""Keeping score of how often a kind of guess is right."""

from collections.abc import Hashable

Guess = tuple[int, float]
"""A token, with the odds that it is right if those before it were."""
NOTHING: Guess = 0, 0.0
PRIOR_WEIGHT, MEMORY = 3, 16
"""In guesses."""


class Odds:
    """A running average for each situation, which follows a page from its prose into its tables."""

    def __init__(self) -> None:
        self._scores: dict[Hashable, tuple[float, int]] = {}

    def get(self, situation: Hashable, prior: float) -> float:
        return score[0] if (score := self._scores.get(situation)) else prior

    def score(self, situation: Hashable, prior: float, was_right: bool) -> None:
        odds, count = self._scores.get(situation) or (prior, PRIOR_WEIGHT)
        count += count < MEMORY
        self._scores[situation] = odds + (was_right - odds) / count, count
