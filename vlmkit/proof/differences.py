"""Where the model's words and the text layer's differ."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby, pairwise

from rapidfuzz.distance import Indel

from vlmkit.pages.layer import Word
from vlmkit.proof.blocks import Block, Token

_NOT_SPELLING = re.compile(r"(?!(?<=\d)[.,]\d)[\W_]")
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}

Key = Callable[[str], str]
"""What is compared of a word. Words with an empty key are passed over."""


@lru_cache(1 << 14)
def spelling(text: str) -> str:
    """Letters and digits. Quotes, dashes and accents are encoded in too many ways to compare."""
    return _NOT_SPELLING.sub("", unicodedata.normalize("NFKC", text))


def loosely(text: str) -> str:
    """Small capitals make a text layer's case differ from what is seen."""
    return spelling(text).casefold()


def spell_out(words: Iterable[Word], *, line_break: str = " ") -> str:
    spaces = {"": "", " ": " ", "\n": line_break}
    return "".join(spaces[word.space] + word.text for word in words).strip().translate(_LIGATURES)


@dataclass(eq=False)
class Difference:
    tokens: list[Token]
    words: list[Word]
    block: Block | None
    """None for words that lie in no box."""
    before: tuple[Token, list[Word]] | None = None
    """The agreeing word before it, with the text layer's words from that one up to here."""
    after: tuple[Token, list[Word]] | None = None
    is_moved: bool = False
    """Whether it is only about where on the page some words belong."""

    @cached_property
    def written(self) -> str:
        return "".join(spelling(token.text) for token in self.tokens)

    @cached_property
    def printed(self) -> str:
        return "".join(spelling(word.text) for word in self.words)

    @property
    def has_letters(self) -> bool:
        return any(map(str.isalpha, self.printed))

    @cached_property
    def is_misspelling(self) -> bool:
        return Indel.normalized_similarity(self.written.casefold(), self.printed.casefold()) >= 0.6


def compare_block(block: Block, key: Key) -> tuple[list[Word], list[Difference]]:
    """The words on which both sides agree, and the differences."""
    tokens = [token for token in block.tokens if key(token.text)]
    places = [place for place, word in enumerate(block.words) if key(word.text)]
    left, right = [key(t.text) for t in tokens], [key(block.words[p].text) for p in places]
    matches = [(m.a, m.b, m.size) for m in Indel.opcodes(left, right).as_matching_blocks()]
    matches = [(0, 0, 0), *_without_coincidences(matches)]

    agreed = [block.words[p] for _, start, size in matches for p in places[start : start + size]]
    differences = []
    for (i, j, size), (i_end, j_end, next_size) in pairwise(matches):
        i, j = i + size, j + size
        start = places[j] if j < len(places) else len(block.words)
        end = places[j_end - 1] + 1 if j < j_end else start
        found = Difference(tokens[i:i_end], block.words[start:end], block)
        if "".join(left[i:i_end]) == "".join(right[j:j_end]):  # only the spaces differ
            agreed += found.words
            continue
        if size:
            found.before = tokens[i - 1], block.words[places[j - 1] : start]
        if next_size:
            found.after = tokens[i_end], block.words[end : places[j_end] + 1]
        differences.append(found)
    return agreed, differences


def _without_coincidences(matches: list[tuple[int, int, int]]) -> Iterator[tuple[int, int, int]]:
    """A word or two that agree between two longer differences, such as "of the", are chance."""
    ends = [(0, 0), *((i + size, j + size) for i, j, size in matches)]
    gaps = [max(i - a, j - b) for (a, b), (i, j, _) in zip(ends, matches, strict=False)]
    for match, before, after in zip(matches, gaps, [*gaps[1:], 0], strict=True):
        if match[2] > 2 or match[2] >= min(before, after):
            yield match


def stray_passages(words: Sequence[Word], owners: Sequence[Block | None]) -> Iterator[Difference]:
    """The words in no box, in paragraphs."""
    for owner, group in groupby(zip(words, owners, strict=True), lambda pair: pair[1]):
        if owner is None:
            passage: list[Word] = []
            for word, _ in group:
                size = max((w.size for w in passage[-12:]), default=0)
                if passage and min(word.box.gap(w.box) for w in passage[-30:]) > 1.2 * size:
                    yield Difference([], passage, None)
                    passage = []
                passage.append(word)
            yield Difference([], passage, None)


def mark_moves(differences: Sequence[Difference], key: Key) -> None:
    """Find what is missing in one place and surplus in another: a box or an order is off."""
    written = [_bag(key(token.text) for token in found.tokens) for found in differences]
    printed = [_bag(key(word.text) for word in found.words) for found in differences]
    surplus = [own - other for own, other in zip(written, printed, strict=True)]
    lacking = [other - own for own, other in zip(written, printed, strict=True)]
    for side, opposite in ((surplus, lacking), (lacking, surplus)):
        elsewhere: Counter[str] = Counter()
        for bag in opposite:
            elsewhere.update(bag)
        for found, bag in zip(differences, side, strict=True):
            if bag and 2 * _letters(bag & elsewhere) >= _letters(bag):
                found.is_moved = True
                elsewhere.subtract(bag & elsewhere)
    for found, more, fewer in zip(differences, surplus, lacking, strict=True):
        found.is_moved |= not more and not fewer


def _bag(texts: Iterable[str]) -> Counter[str]:
    return Counter(filter(None, texts))


def _letters(bag: Counter[str]) -> int:
    return sum(len(text) * count for text, count in bag.items())
