"""Telling the model's slips from a font whose characters are mapped to the wrong letters.

A slip is rare, so both its letters agree elsewhere on the page. A wrong mapping never does.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from rapidfuzz.distance import Editops, Levenshtein

from vlmkit.pages.layer import Word
from vlmkit.proof.differences import Difference, spelling

LIGATURES = {"ff", "fi", "fl", "ft", "st", "tf", "ti", "tt", "Th"}
"""Text layers often drop these, or half of them."""
PROVEN, RECURRING = 20, 3

Letter = tuple[int, str]
"""A font, and a character in it."""


class Fonts:
    def __init__(self, agreed: Iterable[Word], differences: Iterable[Difference]) -> None:
        self._agreed = Counter(letter for word in agreed for letter in _letters(word))
        self._disputed: Counter[Letter] = Counter()
        for found in differences:
            if found.is_misspelling:
                self._disputed.update(_disputed(found))
                self._agreed.update(Counter(_printed(found)) - Counter(_disputed(found)))
        self._seen: Counter[int] = Counter()
        for (font, _), count in self._agreed.items():
            self._seen[font] += count
        self.broken = {
            letter[0]
            for letter, count in self._disputed.items()
            if count >= RECURRING and self._is_suspect(letter)
        }

    def is_sound(self, word: Word) -> bool:
        """Whether nothing speaks against it."""
        return word.is_sure and word.font not in self.broken

    def outweigh_the_model(self, found: Difference) -> bool:
        if not all(map(self.is_sound, found.words)):
            return False
        if not found.is_misspelling:
            return all(self._seen[word.font] >= PROVEN for word in found.words)
        return not lacks_ligature(found) and not any(map(self._is_suspect, _disputed(found)))

    def _is_suspect(self, letter: Letter) -> bool:
        return self._disputed[letter] > self._agreed[letter]


def lacks_ligature(found: Difference) -> bool:
    """Whether the text layer has lost letters of a ligature that the model read."""
    dropped = (edit.src_pos for edit in _edits(found) if edit.tag == "delete")
    pairs = {found.written[start : start + 2] for at in dropped for start in (at - 1, at)}
    return not pairs.isdisjoint(LIGATURES)


def _letters(word: Word) -> list[Letter]:
    return [(word.font, character) for character in spelling(word.text)]


def _printed(found: Difference) -> list[Letter]:
    return [letter for word in found.words for letter in _letters(word)]


def _edits(found: Difference) -> Editops:
    return Levenshtein.editops(found.written, found.printed)


def _disputed(found: Difference) -> Iterator[Letter]:
    """Both sides' letters, where they differ by more than their case."""
    printed = _printed(found)
    for edit in _edits(found):
        font, theirs = printed[min(edit.dest_pos, len(printed) - 1)]
        ours = found.written[edit.src_pos : edit.src_pos + 1]
        if edit.tag == "insert":
            yield font, theirs
        elif edit.tag == "delete":
            yield font, ours
        elif ours.casefold() != theirs.casefold():
            yield from ((font, ours), (font, theirs))
