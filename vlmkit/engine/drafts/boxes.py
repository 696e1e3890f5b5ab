"""Guesses at the numbers of a box, from those before it."""

from collections.abc import Hashable

from vlmkit.engine.drafts.grammar import NUMBER, Spot, Step
from vlmkit.engine.drafts.odds import NOTHING, Guess, Odds

Number = tuple[int, ...]
"""A location's tokens, without its fixed parts."""
Trail = tuple[Number, ...]
"""The last four numbers, and the one that is being written."""
LEFT, TOP, RIGHT, BOTTOM = range(4)
PRIOR = 0.3


class Boxes:
    """Left and right edges recur. A top or a bottom starts with the digits of the last one."""

    def __init__(self, odds: Odds) -> None:
        self.trail: Trail = ((),) * 5
        self._odds = odds
        self._margins: dict[Hashable, tuple[Number, bool]] = {}
        """The last edge of a kind, and whether it was the same before."""

    def guess(self, spot: Spot, trail: Trail) -> Guess:
        token, situation = self._guess(spot, trail)
        return NOTHING if token is None else (token, self._odds.get(situation, PRIOR))

    def learn(self, spot: Spot, token: int, step: Step) -> None:
        if step.kind == NUMBER:
            guess, situation = self._guess(spot, self.trail)
            if guess is not None:
                self._odds.score(situation, PRIOR, guess == token)
        trail = extended(self.trail, token, step)
        if step.ends_location and spot.stage in (LEFT, RIGHT):
            recurs = trail[-2] == self._model(spot, self.trail)[0]
            self._margins[_kind(spot, self.trail)] = trail[-2], recurs
        self.trail = trail

    def _model(self, spot: Spot, trail: Trail) -> tuple[Number, bool | None]:
        if spot.stage in (TOP, BOTTOM):
            return trail[-3], None
        return self._margins.get(_kind(spot, trail), (trail[0], None))

    def _guess(self, spot: Spot, trail: Trail) -> tuple[int | None, Hashable]:
        (model, recurs), done = self._model(spot, trail), len(trail[-1])
        if done >= len(model) or model[:done] != trail[-1]:
            return None, None
        return model[done], (spot.stage, done, len(model), recurs)


def extended(trail: Trail, token: int, step: Step) -> Trail:
    if step.kind == NUMBER:
        trail = *trail[:-1], (*trail[-1], token)
    return (*trail[1:], ()) if step.ends_location else trail


def _kind(spot: Spot, trail: Trail) -> Hashable:
    """Left edges go by their tag, and right ones by their left edge too."""
    return spot.tag, spot.stage == RIGHT and trail[-3]
