"""Deciding between the OCR reader and the model, on a page that has no other witness."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from vlmkit.geometry import Box
from vlmkit.markup.runs import Run, plain_text
from vlmkit.pages.layer import Code, Glyph, Word
from vlmkit.proof.alignment import Chunk
from vlmkit.proof.doubts import Reason
from vlmkit.proof.lines import find_lines
from vlmkit.proof.spelling import figures, is_figure, is_subsequence, letters
from vlmkit.proof.witnesses import Witnesses, printed_text

LONGEST_WORD = 24
_LOOK_ALIKES = ("1l", "1i", "0o")
_LETTERS = re.compile(r"(?<![\da-z])[a-z]{3,}(?![\da-z])")
_GREEK = re.compile("[\u0370-\u03ff]")


class ScanWitnesses(Witnesses):
    """The model reads each figure and each unsure word. Where the two differ, it looks closer."""

    def suspects(self, word: Word) -> list[Glyph]:
        has_figure = any(map(is_figure, word.text.replace("-", ""))) or _GREEK.search(word.text)
        return word.glyphs if has_figure or not self.is_sure([word]) else []

    def is_sure(self, words: Iterable[Word]) -> bool:
        return all(word.glyphs[0].code not in self._unproven for word in words)

    def prove(self, codes: Iterable[Code]) -> None:
        """Each glyph of a scan is its own, so agreement on one proves no other."""

    def _decide(self, chunk: Chunk, box: Box) -> None:
        words, written = chunk.words, plain_text(chunk.runs).strip()
        if not words:
            if chunk.written and self._adds_ink(chunk):
                self._take(chunk)
        elif self._rewrites_code(chunk):
            if not _is_same(chunk):
                self._without_model(words)
        elif self._is_split(words) or not chunk.written:
            self._without_model(words)
        elif _is_same(chunk) or self._adds_ink(chunk) or _mends_look_alikes(chunk):
            # The model knows raised text and case better, but not a hyphen at a line's end.
            is_alike = written == printed_text(words) and all(run.is_plain for run in chunk.runs)
            if not (is_alike or any(word.text.endswith("-") for word in words[:-1])):
                self._take(chunk)
        else:
            self._settle_dispute(chunk, written)

    def _take(self, chunk: Chunk) -> None:
        """With the page's spaces, and the model's too unless a word may be code or wrapped."""
        parts = plain_text(chunk.runs).split()
        written, sizes = "".join(parts), [len(word.text) for word in chunk.words]
        if all(run.is_plain for run in chunk.runs) and len(written) == sum(sizes):
            cuts = {*accumulate(sizes, initial=0)}
            if max(sizes) <= LONGEST_WORD and "_" not in written:
                cuts.update(accumulate(map(len, parts)))
            spaced = " ".join(written[start:end] for start, end in pairwise(sorted(cuts)))
            chunk = replace(chunk, runs=[Run(spaced)])
        super()._take(chunk)

    def _rewrites_code(self, chunk: Chunk) -> bool:
        """Code keeps its lines, and the model may take its underscores for subscripts."""
        is_code = not self.code.isdisjoint(chunk.words)
        return is_code and (chunk.has_formula or len(find_lines(chunk.words)) > 1)

    def _settle_dispute(self, chunk: Chunk, written: str) -> None:
        words, is_sure = chunk.words, self.is_sure(chunk.words)
        is_numeric = figures(chunk.printed) != figures(chunk.written)
        is_alike = abs(len(chunk.written) - len(chunk.printed)) <= 2 + len(chunk.printed) / 2
        # The OCR reader's usual slip is to drop a letter, and it does so with confidence.
        is_fuller = is_subsequence(chunk.printed, chunk.written)
        sure = letters("".join(word.text for word in words if self.is_sure([word])))
        keeps_sure = is_subsequence(sure, chunk.written)
        is_better = is_fuller and len(words) == len(chunk.runs) if is_sure else keeps_sure
        if is_alike and is_better and not is_numeric:
            self._take(chunk)
            return
        if is_sure and not is_numeric and is_subsequence(chunk.written, chunk.printed):
            self.corrected += len(words)  # the model skipped letters that are plain to see
            return
        self.disputed += words
        closer = self._closer_look(words)
        reason: Reason = "figure" if is_numeric else "word"
        if closer and all(map(_is_same, closer)):
            self.corrected += len(words)
        elif closer and chunk.written in "".join(other.written for other in closer) and is_alike:
            self._take(chunk)
            if is_sure and is_numeric and not chunk.has_formula:
                self._doubt(words, "figure", written, printed_text(words))
            elif not (is_sure or keeps_sure):
                self._doubt(words, "word", written, printed_text(words))
        elif is_sure and not (is_numeric and is_alike):
            self.corrected += len(words)  # the model strayed from words that are plain to see
        elif is_alike and not is_sure:
            self._take(chunk)
            self._doubt(words, reason, written, printed_text(words))
        else:
            self._doubt(words, reason, printed_text(words), written)

    def _without_model(self, words: Sequence[Word], written: str = "") -> None:
        for word in (word for word in words if self.suspects(word)):
            self.disputed.append(word)
            closer = [chunk for chunk in self._closer_look([word]) if chunk.written]
            if self.is_sure([word]) or (closer and _is_same(closer[0])):
                if closer and figures(closer[0].printed) != figures(closer[0].written):
                    self._doubt([word], "figure", word.text, plain_text(closer[0].runs))
            elif (
                closer and closer[0].words == [word] and not figures(word.text + closer[0].written)
            ):
                self._take(closer[0])
            elif letters(word.text):
                others = (plain_text(chunk.runs) for chunk in closer)
                self._doubt([word], "figure" if figures(word.text) else "word", word.text, *others)

    def _closer_look(self, words: list[Word]) -> list[Chunk]:
        return [chunk for chunk in self.closer if not set(words).isdisjoint(chunk.words)]


def _mends_look_alikes(chunk: Chunk) -> bool:
    """Whether the model only reads a letter for a like digit inside a word, as in "fu11"."""
    if len(chunk.printed) != len(chunk.written):
        return False
    inside = {n for found in _LETTERS.finditer(chunk.written) for n in range(*found.span())}
    pairs = enumerate(map("".join, zip(chunk.printed, chunk.written, strict=True)))
    return all(pair[0] == pair[1] or (pair in _LOOK_ALIKES and n in inside) for n, pair in pairs)


def _is_same(chunk: Chunk) -> bool:
    one, other = ((letters(text), figures(text)) for text in (chunk.printed, chunk.written))
    return one == other
