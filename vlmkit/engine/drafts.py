"""Guessing a page's next tokens, from its text layer, its earlier output and a hint.

The hint comes from the markup's grammar or, without a usable text layer, the model's MTP layers.

The decoder checks every guess, so a wrong one costs only time. Each source keeps score of how
often it is right in each situation, and a guess ends where the odds fall too low.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate, cycle, islice, pairwise
from operator import mul
from typing import NamedTuple

from vlmkit.engine.grammar import TEXT, Grammar
from vlmkit.models.prompts import Vocabulary

LONG_RUN = 6
"""From this many right guesses in a row, more say nothing new."""
LONGEST_LAYER = 200_000
"""Characters; far more than a model can write for one page."""
PATIENCE = 40
"""A text layer is given up after this many more wrong tokens than right ones."""
NUMBER = "0"

Guess = tuple[int, float]
"""A token, with the odds that it is right if those before it were."""
Guesses = Iterator[Guess]


class Traits(NamedTuple):
    word: str
    """The token without spaces, which a text layer places differently."""
    shape: str
    """The token, with all numbers and locations alike."""
    opens: bool
    closes: bool
    """Whether it leaves a tag open, and whether it ends one."""


class Lexicon:
    """What the drafts of all pages share: each token's traits, and the markup's grammar."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.grammar = Grammar(vocabulary.piece)
        self.traits = cache(self._traits)
        self.unspaced = cache(self._unspaced)

    def _traits(self, token: int) -> Traits:
        piece = self.vocabulary.piece(token)
        word = piece.strip() if "\ufffd" not in piece else str(token)
        is_number = word.isdigit() and word in piece
        shape = NUMBER if is_number or piece.startswith("<location") else piece
        return Traits(word, shape, piece.rfind("<") > piece.rfind(">"), ">" in piece)

    def _unspaced(self, token: int) -> int:
        """How this token's word begins at the start of an element."""
        return next(iter(self.vocabulary.encode(self.vocabulary.piece(token).lstrip())), token)


class Drafter:
    def __init__(self, lexicon: Lexicon, text_layer: str, least_odds: float) -> None:
        self._lexicon, self._least_odds = lexicon, least_odds
        self._layer = _Layer(lexicon, text_layer)
        self._echo = _Echo()
        self._state = ""

    @property
    def is_lost(self) -> bool:
        """Whether the text layer is missing, or is not what the model is writing."""
        return self._layer.credit <= 0

    def learn(self, tokens: Iterable[int]) -> None:
        """Follow what the model really wrote."""
        for token in tokens:
            traits = self._lexicon.traits(token)
            self._layer.learn(token, traits)
            self._echo.learn(token, traits)
            self._state = self._lexicon.grammar.learn(self._state, token)

    def guess(self, most: int, hint: Sequence[Guess] = ()) -> list[int]:
        """The draft that is expected to yield the most tokens."""
        hint = hint or self._likely(self._markup(), most)
        sources = [_weighed(source.guesses(), hint) for source in (self._layer, self._echo)]
        drafts = (self._likely(guesses, most) for guesses in (*sources, hint))
        return [token for token, _ in max(drafts, key=_expected)]

    def _markup(self) -> Guesses:
        """The rest of this markup, and the text layer from where it ends."""
        for token, odds in self._lexicon.grammar.guesses(self._state):
            if token != TEXT:
                yield token, odds
                continue
            for word, chance in self._layer.words():
                yield word, chance * odds
                odds = 1

    def _likely(self, guesses: Iterable[Guess], most: int) -> list[Guess]:
        """As many as are worth checking."""
        likely, odds = [], 1.0
        for guess in islice(guesses, most):
            if (odds := odds * guess[1]) < self._least_odds:
                break
            likely.append(guess)
        return likely


def _expected(draft: list[Guess]) -> float:
    return math.fsum(accumulate((odds for _, odds in draft), mul))


def _weighed(guesses: Guesses, hint: Sequence[Guess]) -> Guesses:
    """These guesses, likelier where the hint agrees, and less so where it first differs."""
    for (hinted, trust), (token, odds) in zip(hint, guesses, strict=False):
        if token != hinted:
            yield token, odds * (1 - trust)
            break
        yield token, 1 - (1 - odds) * (1 - trust)
    yield from guesses


def _scored(odds: float, was_right: bool) -> float:
    """A running average, which follows a page from its prose into its tables."""
    return odds + 0.1 * (was_right - odds)


class _Layer:
    """Follows the model's place in the text layer."""

    AFTER_TAG = LONG_RUN + 1

    def __init__(self, lexicon: Lexicon, text: str) -> None:
        self._unspaced = lexicon.unspaced
        self._tokens = lexicon.vocabulary.encode(" ".join(text[:LONGEST_LAYER].split()))
        self._words = [lexicon.traits(token).word for token in self._tokens]
        self._after: dict[object, list[int]] = defaultdict(list)
        for place, pair in enumerate(pairwise(["", *self._words]), 1):
            self._after[pair].append(place)
            self._after[pair[1]].append(place)
        self._place = 0
        self._previous = ""
        self._in_tag = False
        self.credit = min(len(self._tokens), PATIENCE)
        self._run = 0
        # By the length of the run of right guesses, then just after a tag.
        self._odds = [0.1, 0.6, 0.8, 0.85, 0.9, 0.9, 0.95, 0.4]

    def learn(self, token: int, traits: Traits) -> None:
        was_in_tag = self._in_tag
        self._in_tag = traits.opens or (was_in_tag and not traits.closes and traits.word != "")
        expected = self._words[self._place] if self._place < len(self._words) else None
        is_right = traits.word == expected
        if not was_in_tag:
            self._odds[self._run] = _scored(self._odds[self._run], is_right)
        if was_in_tag or traits.opens or traits.closes or (not traits.word and not is_right):
            self._place += expected == ""
            self._run, self._previous = self.AFTER_TAG, ""
            return
        self.credit = max(-PATIENCE, min(self.credit + (1 if is_right else -1), PATIENCE))
        if is_right:
            self._place += 1
            self._run = 2 if self._run == self.AFTER_TAG else min(self._run + 1, LONG_RUN)
        elif places := self._after.get((self._previous, traits.word)):
            self._place, self._run = self._next_of(places), 2
        elif places := self._after.get(traits.word):
            self._place, self._run = self._next_of(places), 1
        else:
            self._run = 0
        self._previous = traits.word

    def _next_of(self, places: Sequence[int]) -> int:
        return places[bisect_left(places, self._place) % len(places)]

    def guesses(self) -> Guesses:
        return iter(()) if self._in_tag else self.words()

    def words(self) -> Guesses:
        run = self._run
        for place in range(self._place, len(self._tokens)):
            if run == self.AFTER_TAG:
                yield self._unspaced(self._tokens[place]), self._odds[run]
                run = 2
            else:
                yield self._tokens[place], self._odds[run]
                run = min(run + 1, LONG_RUN)


class _Echo:
    """Follows the last place where the output had the same shape.

    This yields the fixed parts of tags, the edges that boxes share, and repeated phrases.
    """

    def __init__(self) -> None:
        self._tokens: list[int] = []
        self._shapes: list[str] = []
        self._kinds: list[int] = []
        self._after: dict[object, int] = {}
        self._place = 0
        self._run = 0
        self._recent = "", ""
        self._in_tag = False
        # For each kind of token, by the length of the run.
        self._odds = [[0.02, 0.1, 0.3, 0.5, 0.6, 0.7, 0.85] for _ in range(4)]

    def learn(self, token: int, traits: Traits) -> None:
        place, shape = self._place, traits.shape
        is_right = False
        if place < len(self._tokens):
            is_right = self._tokens[place] == token
            odds = self._odds[self._kinds[place]]
            odds[self._run] = _scored(odds[self._run], is_right)
        follows = place < len(self._tokens) and self._shapes[place] == shape

        # A number that repeated its model, such as a left margin, tends to repeat again.
        is_markup = self._in_tag or traits.opens or traits.closes
        self._kinds.append(2 + is_right if shape == NUMBER else is_markup)
        self._in_tag = traits.opens or (self._in_tag and not traits.closes)
        self._tokens.append(token)
        self._shapes.append(shape)

        after, end = self._after, len(self._tokens)
        triple = (*self._recent, shape)
        self._recent = pair = triple[1:]
        if follows:
            self._place, self._run = place + 1, min(self._run + 1, LONG_RUN)
        elif triple in after:
            self._place, self._run = after[triple], 3
        elif pair in after:
            self._place, self._run = after[pair], 2
        else:
            self._place, self._run = after.get(shape, end), int(shape in after)
        after[triple] = after[pair] = after[shape] = end

    def guesses(self) -> Guesses:
        run = self._run
        # What has just been repeated may well be repeated again.
        for place in cycle(range(self._place, len(self._tokens))):
            yield self._tokens[place], self._odds[self._kinds[place]][run]
            run = min(run + 1, LONG_RUN)
