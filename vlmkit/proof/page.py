"""Checking one page against its text layer, and correcting it where that is safe."""

import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from docling_core.types.doc import DoclingDocument
from rapidfuzz.distance import Indel

from vlmkit.geometry import Geometry
from vlmkit.pages.layer import TextLayer, Word
from vlmkit.preset import TextSource
from vlmkit.proof import edits
from vlmkit.proof.blocks import Block, find_blocks, share_out
from vlmkit.proof.check import TextCheck
from vlmkit.proof.differences import (
    Difference,
    Key,
    compare_block,
    loosely,
    mark_moves,
    spell_out,
    spelling,
    stray_passages,
)
from vlmkit.proof.fonts import Fonts, lacks_ligature

SHORTEST_LINE = 6
"""Fewer stray letters than this are a bullet, a line number or a note's mark."""


def proofread(
    document: DoclingDocument, layer: TextLayer, geometry: Geometry, source: TextSource
) -> TextCheck:
    """Correct a one-page document in place, as far as `source` asks, and say what still differs."""
    words = layer.words or (layer.invisible if source == "pdf" else [])
    if not words:
        return TextCheck("hidden")
    take_survey = partial(_Survey, document, layer, words, geometry)
    if source == "pdf":
        corrected, survey = take_survey(str).correct(is_forced=True), take_survey(loosely)
    else:
        survey = take_survey(loosely)
        if survey.is_garbled or survey.is_disputed:
            return TextCheck("garbled" if survey.is_garbled else "disputed")
        if corrected := survey.correct(is_forced=False) if source == "auto" else 0:
            survey = take_survey(loosely)
    count = sum(bool(spelling(word.text)) for word in words)
    return TextCheck("trusted", count, corrected, *survey.leftovers())


class Leftovers(NamedTuple):
    missed: tuple[str, ...]
    invented: tuple[str, ...]


class _Survey:
    """A document and a text layer, side by side."""

    def __init__(
        self,
        document: DoclingDocument,
        layer: TextLayer,
        words: Sequence[Word],
        geometry: Geometry,
        key: Key,
    ) -> None:
        self._document, self._layer, self._geometry = document, layer, geometry
        self._printed = "".join(loosely(word.text) for word in words)
        blocks = find_blocks(document)
        owners = share_out(words, blocks, geometry.page_size)
        self._follows: dict[int, Block | None] = {}
        last = None
        for word, owner in zip(words, owners, strict=True):
            self._follows[id(word)] = last = owner or last
        self._order = {id(word): place for place, word in enumerate(words)}

        agreed: list[Word] = []
        self._differences: list[Difference] = []
        self._unlike: set[Block] = set()
        alike = disputed = 0
        for block in (block for block in blocks if block.kind != "figure"):
            same, different = compare_block(block, key)
            agreed += same
            self._differences += different
            shared, most = _likeness(block, same)
            if 2 * shared < most:
                self._unlike.add(block)
            alike, disputed = alike + shared, disputed + most - shared
        self._gappy = {found.block for found in self._differences if not found.is_misspelling}
        self._differences += stray_passages(words, owners)
        mark_moves(self._differences, key)
        self._fonts = Fonts(agreed, self._differences)
        self.is_garbled = 2 * sum(map(self._fonts.is_sound, words)) <= len(words)
        # With no agreement at all, nothing says that the two are of one page.
        self.is_disputed = disputed >= alike and any(block.tokens for block in blocks)

    def correct(self, *, is_forced: bool) -> int:
        """Gives the number of words changed."""
        count, skipped = 0, []
        for found in reversed(self._differences):
            if found.is_moved:
                continue
            if found.block and self._may_rewrite(found, is_forced) and edits.rewrite(found):
                count += max(len(found.tokens), len(found.words))
            elif not found.tokens and found.block not in self._unlike:
                words = [
                    w for w in found.words if w.is_sure and (is_forced or self._fonts.is_sound(w))
                ]
                letters = sum(character.isalpha() for word in words for character in word.text)
                if letters >= SHORTEST_LINE and 2 * len(words) > len(found.words):
                    skipped.append(words)
        for words in sorted(skipped, key=lambda words: -self._order[id(words[0])]):
            edits.restore(self._document, words, self._follows[id(words[0])], self._geometry)
            count += len(words)
        edits.remove_emptied(self._document)
        return count

    def _may_rewrite(self, found: Difference, is_forced: bool) -> bool:
        assert found.block
        loses_words = found.tokens and not found.is_misspelling
        if loses_words and self._may_be_drawn(found) and not (is_forced and found.words):
            return False
        if is_forced:
            return all(word.is_sure for word in found.words)
        if found.block in self._unlike or _is_a_mark(found):
            return False
        if found.block.kind == "cells" and not found.is_misspelling:
            return False
        # In a table that has lost cells, a number can pass for its neighbour's misspelling.
        if found.block.kind == "cells" and found.block in self._gappy and not found.has_letters:
            return False
        return self._fonts.outweigh_the_model(found)

    def _may_be_drawn(self, found: Difference) -> bool:
        """Whether the model's words could be on the page though not in its text layer."""
        assert found.block
        graphics = self._layer.graphics
        if not found.block.words and found.written.casefold() not in self._printed:
            return not graphics.is_blank  # its box may be what is wrong
        return not found.block.boxes or any(map(graphics.touches, found.block.boxes))

    def leftovers(self) -> Leftovers:
        missed, invented = [], []
        for found in self._differences:
            words, tokens = found.words, found.tokens
            is_layer_s_slip = (
                len(words) == len(tokens) and found.is_misspelling and lacks_ligature(found)
            )
            if found.is_moved or _is_a_mark(found) or is_layer_s_slip:
                continue
            if not all(token.run for token in tokens) or not all(map(self._fonts.is_sound, words)):
                # The two cannot be compared, but whole words that the model lacks still count.
                long = [w for w in words if len(w.text) > 3 and spelling(w.text).isalpha()]
                lacking = [w for w in long if loosely(w.text) not in found.written.casefold()]
                words, tokens = list(filter(self._fonts.is_sound, lacking)), []
            missed.append(spell_out(word for word in words if spelling(word.text)))
            if tokens and (found.is_misspelling or not self._may_be_drawn(found)):
                invented.append(" ".join(token.text for token in tokens))
        return Leftovers(tuple(filter(None, missed)), tuple(invented))


def _likeness(block: Block, agreed: Sequence[Word]) -> tuple[int, int]:
    """The letters that both sides share, of the most that they could."""
    written = "".join(loosely(token.text) for token in block.tokens)
    printed = "".join(loosely(word.text) for word in block.words)
    most = min(len(written), len(printed))
    if Indel.normalized_similarity(written, printed) >= 0.7:
        return most, most
    return min(most, sum(len(loosely(word.text)) for word in agreed)), most


def _is_a_mark(found: Difference) -> bool:
    """Whether the model only left out a list's marker, a line's number or a note's mark."""
    if found.tokens:
        stem = re.escape(found.written)
        return found.written[-1:].isalpha() and bool(
            re.fullmatch(rf"{stem}\d{{1,2}}", found.printed)
        )
    is_first = found.before is None
    return len(found.printed) < 4 and (is_first or not found.has_letters)
