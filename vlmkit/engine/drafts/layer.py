"""Guesses from a PDF's text layer."""

from statistics import median_high
from typing import NamedTuple

from vlmkit.engine.drafts.lexicon import Lexicon
from vlmkit.engine.drafts.odds import NOTHING, Guess, Odds

LONGEST_LAYER = 200_000
"""Characters; far more than a model can write for one page."""
LONGEST_WORD = 24
PATIENCE = 40
"""A text layer is given up after this many more wrong tokens than right ones."""
IN_WORD, AT_SPACE, UNKNOWN = 0.99, 0.98, 0.9
AT_LINE_END = 0.95, 0.75, 0.3, 0.08
"""Cues: the odds that an element's text goes on. A line has up to three signs of being its last."""
RUN_ODDS = 0.1, 0.5, 0.8, 0.9, 0.93, 0.95, 0.98
"""That a guess is right, by how many before it were."""
LONG_RUN = len(RUN_ODDS) - 1


class Cursor(NamedTuple):
    place: int
    """In letters, with no spaces between them."""
    run: int
    is_bare: bool = False
    """Whether the next word comes without its space."""


class Layer:
    """Follows the model's place in the text."""

    def __init__(self, lexicon: Lexicon, text: str) -> None:
        self._lexicon = lexicon
        self._tokens: dict[int, int] = {}
        self._cues: dict[int, float] = {}
        lines = [" ".join(w) for line in text[:LONGEST_LAYER].splitlines() if (w := line.split())]
        parts, place, vocabulary = [], 0, lexicon.vocabulary
        for index, tokens in enumerate(vocabulary.encode_each([f" {line}" for line in lines])):
            for token in tokens:
                self._tokens.setdefault(place, token)
                if vocabulary.piece(token).startswith(" "):
                    self._cues.setdefault(place, AT_SPACE)
                parts.append(lexicon.letters(token))
                place += len(parts[-1])
            self._cues[place] = AT_LINE_END[_signs_of_an_end(lines, index)]
        self._text = "".join(parts)
        self.credit = min(len(parts), PATIENCE)
        self.cursor = Cursor(0, 1, is_bare=True)
        self._written = ""
        self._odds = Odds()
        self._respaced: dict[tuple[str, int], int] = {}
        """What the model writes for a token after a letter, where only a space differs."""

    def cue(self, cursor: Cursor) -> float:
        return self._cues.get(cursor.place, IN_WORD) if cursor.run > 1 else UNKNOWN

    def guess(self, cursor: Cursor) -> Guess:
        if cursor.place >= len(self._text):
            return NOTHING
        token = self._token(cursor)
        if not cursor.is_bare:
            token = self._respaced.get((self._text[cursor.place - 1], token), token)
        return token, self._odds.get(*_situation(cursor))

    def after(self, cursor: Cursor, token: int) -> Cursor:
        """Past a token of text, which need not be the layer's."""
        letters = self._lexicon.letters(token)
        if cursor.place >= len(self._text) or not self._text.startswith(letters, cursor.place):
            return Cursor(cursor.place, 0)
        return Cursor(cursor.place + len(letters), min(cursor.run + 1, LONG_RUN), not letters)

    def learn(self, token: int) -> None:
        """Follow a token of text."""
        if not self._text:
            return
        before, letters = self.cursor, self._lexicon.letters
        guess, _ = self.guess(before)
        self._odds.score(*_situation(before), token == guess)
        if token != guess and letters(token) == letters(guess) and not before.is_bare:
            self._respaced[self._text[before.place - 1], self._token(before)] = token
        self._written = (self._written + letters(token))[-LONGEST_WORD:]
        self.cursor = self.after(before, token)
        self.credit = max(-PATIENCE, min(self.credit + (1 if self.cursor.run else -1), PATIENCE))
        if not self.cursor.run:
            self._find(letters(token))

    def learn_markup(self) -> None:
        self.cursor, self._written = after_markup(self.cursor), ""

    def _token(self, cursor: Cursor) -> int:
        place, text = cursor.place, self._text
        token = self._tokens.get(place)
        if token is not None and not (cursor.is_bare and place in self._cues):
            return token
        # Without its space or its start, a word falls into other tokens.
        last = place + LONGEST_WORD
        end = next((end for end in range(place + 1, last) if end in self._cues), last)
        return self._lexicon.first_token(text[place:end])

    def _find(self, letters: str) -> None:
        """Look just ahead for a token, then everywhere for as much as is there of its element."""
        text, place = self._text, self.cursor.place
        if len(letters) > 1 and (found := text.find(letters, place, place + len(letters) + 4)) >= 0:
            self.cursor = Cursor(found + len(letters), 2)
            return
        for size in (LONGEST_WORD, 12, 6, len(letters)):
            tail = self._written[-size:]
            if len(tail) > 2 and (count := text.count(tail)):
                found = text.find(tail, max(place - len(tail), 0))
                found = found if found >= 0 else text.find(tail)
                self.cursor = Cursor(found + len(tail), 1 + (count == 1) + (len(tail) >= 12))
                return


def after_markup(cursor: Cursor) -> Cursor:
    return Cursor(cursor.place, cursor.run, is_bare=True)


def _situation(cursor: Cursor) -> tuple[object, float]:
    """What a guess is scored under, and its odds before any were."""
    run = min(cursor.run, 2) if cursor.is_bare else cursor.run
    return (run, cursor.is_bare), RUN_ODDS[run]


def _signs_of_an_end(lines: list[str], index: int) -> int:
    line, following = lines[index], "".join(lines[index + 1 : index + 2])
    near = [*map(len, lines[max(index - 1, 0) : index + 2])]
    is_short = len(line) < max(0.8 * median_high(near), 0.4 * max(near), 30)
    return is_short + line.endswith((".", ":", "?", "!")) + (not following[:1].islower())
