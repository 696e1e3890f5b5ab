"""One page on its way through the decoder."""

import math
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Literal

from vlmkit.engine.drafts import Drafter
from vlmkit.engine.guards import is_looping
from vlmkit.models.decoder import MAX_WIDTH
from vlmkit.models.family import Grid, Tiles
from vlmkit.models.prompts import Vocabulary
from vlmkit.preset import Preset, Route

StopReason = Literal["end", "stop", "max_new_tokens", "context", "loop", "not_finite"]
LOOP_CHECK_EVERY = 256


@dataclass(frozen=True)
class Generation:
    tokens: list[int]
    text: str
    stop_reason: StopReason
    route: Route
    steps: int
    seconds: float
    """The page's share of the device's time."""
    confidence: float
    """The geometric mean of the tokens' probabilities."""


@dataclass
class Request:
    preset: Preset
    grid: Grid
    tiles: Tiles | None
    """Dropped once the model has seen them."""
    drafter: Drafter | None
    cancelled: threading.Event = field(default_factory=threading.Event)
    result: Future[Generation] = field(default_factory=Future)


class Sequence:
    def __init__(
        self, request: Request, vocabulary: Vocabulary, route: Route, prompt: int, context: int
    ) -> None:
        self.request = request
        self.stop_reason: StopReason | None = None
        self.seconds = 0.0
        self._vocabulary, self._route, self._prompt = vocabulary, route, prompt
        self._limit = min(request.preset.max_new_tokens, context - prompt)
        self._tokens: list[int] = []
        self._draft: list[int] = []
        self._steps = 0
        self._log_odds = 0.0
        self._stops = request.preset.stop
        self._stop_endings = {stop[-1] for stop in self._stops}

    @property
    def past(self) -> int:
        """Tokens in the cache. Rejected guesses lie beyond this, and are overwritten."""
        return self._prompt + len(self._tokens) - 1

    @property
    def proposal(self) -> list[int]:
        """The last token, which the decoder has yet to read, and guesses at what follows."""
        return [self._tokens[-1], *self._draft]

    def accept(self, tokens: list[int], odds: list[float]) -> None:
        """Take the model's tokens for as long as the guesses that led to them were right."""
        self._steps += 1
        start = len(self._tokens)
        for token, chance, guess in zip(tokens, odds, [*self._draft, None], strict=True):
            self.stop_reason = self._append(token, chance)
            if self.stop_reason or token != guess:
                break
        if (drafter := self.request.drafter) and not self.stop_reason:
            drafter.learn(self._tokens[start:])
            self._draft = drafter.guess(min(MAX_WIDTH, self._limit - len(self._tokens)) - 1)

    def _append(self, token: int, odds: float) -> StopReason | None:
        if not 0 < odds < math.inf:
            return "not_finite"
        self._tokens.append(token)
        self._log_odds += math.log(odds)
        count = len(self._tokens)
        if token in self._vocabulary.end_ids:
            return "end"
        if self._stops and self._has_stop(token):
            return "stop"
        if count >= self._limit:
            return "max_new_tokens" if count >= self.request.preset.max_new_tokens else "context"
        if count % LOOP_CHECK_EVERY == 0 and is_looping(self._vocabulary.decode(self._tokens)):
            return "loop"
        return None

    def _has_stop(self, token: int) -> bool:
        piece = self._vocabulary.piece(token)
        if piece.isascii() and self._stop_endings.isdisjoint(piece):
            return False
        longest = max(len(stop.encode()) for stop in self._stops)
        tail = self._vocabulary.decode(self._tokens[-longest:])
        return any(stop in tail for stop in self._stops)

    def finish(self) -> Generation:
        assert self.stop_reason
        tokens = self._tokens
        text = self._vocabulary.decode(tokens[:-1] if self.stop_reason == "end" else tokens)
        confidence = math.exp(self._log_odds / len(tokens)) if tokens else 0.0
        return Generation(
            tokens, text, self.stop_reason, self._route, self._steps, self.seconds, confidence
        )
