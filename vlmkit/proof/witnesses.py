"""Deciding between the text layer, the OCR reader and the model, where they differ."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from docling_core.types.doc import DocItemLabel
from rapidfuzz.distance import Indel

from vlmkit.geometry import Box
from vlmkit.markup.runs import Run, merged, plain_text
from vlmkit.pages.layer import OCR_FONT, UNKNOWN, Code, Glyph, Word
from vlmkit.pages.tex_fonts import maths_font
from vlmkit.proof.alignment import Chunk, spell
from vlmkit.proof.doubts import Doubt, Reason
from vlmkit.proof.glyphs import Unproven
from vlmkit.proof.latex import differs, parses
from vlmkit.proof.lines import box_of
from vlmkit.proof.scan import can_read
from vlmkit.proof.spelling import figures, fold, is_figure, is_subsequence, letters
from vlmkit.proof.text import Typesetter

EMPHASIS = frozenset({"bold", "italic", "underline"})
LEAST_FONT_AGREEMENT = 0.5
TRADE_MARKS = frozenset("\u2122\u2120\xa9\xae")
_PLAIN_SIGN = re.compile(r"[-+=<>\d\u2264\u2265]")
_BEFORE_CLOSING = re.compile(r"^\s+(?=[.,;:!?)\]]|-\w)")
_AFTER_OPENING = re.compile(r"(?<=[(\[\s])\s+$")


def is_maths(word: Word) -> bool:
    """Whether it has a letter from a font for formulas. Bullets come from such fonts too."""
    glyphs = (glyph for glyph in word.glyphs if glyph.text.isalpha())
    return any(maths_font(str(glyph.code[0])) for glyph in glyphs)


class Witnesses:
    """Collects the model's readings with `hear`, then corrects the typesetter's words."""

    def __init__(
        self, unproven: Unproven, typesetter: Typesetter, owners: Mapping[Word, object]
    ) -> None:
        """`owners` gives each word's block or row. No correction may move text out of one."""
        self.owners = dict(owners)
        self._unproven = {
            code: seen
            for code, seen in unproven.items()
            if not is_named_symbol(code) or _PLAIN_SIGN.search(fold(seen))
        }
        self._typesetter = typesetter
        self._chunks: list[tuple[Chunk, Box]] = []
        self.inked: set[Word] = set()
        """Words beside ink that may be text, so that the model may add to them."""
        self.code: set[Word] = set()
        self.decided: set[Word] = set()
        """Words that a formula stands for."""
        self.disputed: list[Word] = []
        """Words that deserve a closer look."""
        self.closer: list[Chunk] = []
        """What the model read in those closer looks."""
        self.doubts: list[Doubt] = []
        self.corrected = 0

    def suspects(self, word: Word) -> list[Glyph]:
        """The unproven glyphs that could change a word's meaning."""
        return [g for g in word.glyphs if g.code in self._unproven and self._matters(g)]

    def is_proven(self, glyph: Glyph) -> bool:
        return glyph.code not in self._unproven

    def seen(self, glyph: Glyph) -> str:
        """What the OCR reader saw in place of an unproven glyph."""
        return self._unproven.get(glyph.code, "")

    def prove(self, codes: Iterable[Code]) -> None:
        for code in codes:
            self._unproven.pop(code, None)

    def is_sure(self, words: Iterable[Word]) -> bool:
        return not any(map(self.suspects, words))

    def _matters(self, glyph: Glyph) -> bool:
        """Readers confuse commas, quotes and bullets, and nothing hangs on which is right."""
        if glyph.text in TRADE_MARKS and not any(map(str.isdigit, self._unproven[glyph.code])):
            return False
        both = fold(glyph.text + self._unproven[glyph.code])
        if glyph.text == UNKNOWN or any(c.isalnum() or is_figure(c) for c in fold(glyph.text)):
            return True
        # It reads a hollow bullet as an o, and an underscore as a dash.
        return any(map(str.isalnum, both)) and glyph.text.isascii() and glyph.text != "_"

    def hear(self, chunks: Iterable[Chunk], box: Box) -> None:
        """`box` is the place of the whole text."""
        self._chunks += ((chunk, box) for chunk in chunks)

    def settle(self, words: Iterable[Word]) -> None:
        """`words` are all that the document will spell out, whether the model read them or not."""
        heard = set(self.decided)
        for chunk, box in self._chunks:
            if self.decided.isdisjoint(chunk.words):
                heard.update(chunk.words)
                self._decide(chunk, box)
        for word in words:
            if word not in heard and self.suspects(word):
                self._without_model([word])

    def differences(self) -> list[Doubt]:
        """Where the model's text would have been corrected."""
        replaced, doubts = self._typesetter.replaced, []
        for chunk, box in self._chunks:
            printed, written = printed_text(chunk.words), plain_text(chunk.runs).strip()
            if chunk.agrees or any(word in replaced for word in chunk.words):
                continue
            is_numeric = figures(printed) != figures(written) and any(
                map(str.isdigit, printed + written)
            )
            if is_numeric or letters(printed) != letters(written):
                reason: Reason = "figure" if is_numeric else "word"
                reason = "missing" if not written else "invented" if not printed else reason
                place = box_of(chunk.words) if chunk.words else box
                doubts.append(Doubt(place, reason, (written, printed)))
        return doubts

    def count_votes(self) -> None:
        """A code is proven by the model too, where that agrees with it more often than not."""
        votes: Counter[Code] = Counter()
        fonts: dict[str, list[bool]] = {}
        for chunk, _ in self._chunks:
            for word in chunk.words:
                for glyph in (g for g in word.glyphs if g.code in self._unproven):
                    agrees = chunk.agrees or (
                        (len(glyph.text) > 1 or not glyph.text.isascii())
                        and Indel.normalized_similarity(chunk.printed, chunk.written) > 0.6
                        and chunk.written.count(fold(glyph.text))
                        >= chunk.printed.count(fold(glyph.text))
                    )
                    votes[glyph.code] += 1 if agrees else -1
                    if is_foreign(glyph.text):
                        fonts.setdefault(word.font, []).append(agrees)
        # The model misreads rare letters of a script that the OCR reader lacks. A wrong mapping
        # would disagree with it on most.
        sound = {f for f, own in fonts.items() if sum(own) > LEAST_FONT_AGREEMENT * len(own) >= 5}
        vouched = [code for code in self._unproven if code[0] in sound and is_foreign(str(code[1]))]
        self.prove([*vouched, *+votes])

    def _decide(self, chunk: Chunk, box: Box) -> None:
        words = chunk.words
        if self._is_split(words):
            self._without_model(words)
        elif (
            chunk.has_formula
            and words
            and (any(map(is_maths, words)) or any(map(self.suspects, words)))
        ):
            if self.fits(chunk.runs, words):
                self._take(chunk)
            else:
                self._without_model(words, plain_text(chunk.runs))
        elif chunk.agrees:
            if emphasis := EMPHASIS.intersection(*(run.styles for run in chunk.runs)):
                for word in words:
                    styles = self._typesetter.styles
                    styles[word] = styles.get(word, frozenset()) | emphasis
        elif any(map(self.suspects, words)):
            self._read_from_pixels(chunk)
        elif self._adds_ink(chunk):
            self._take(chunk)
        elif letters(chunk.printed) != letters(chunk.written):
            self.corrected += max(len(words), len(chunk.runs))

    def fits(self, runs: Sequence[Run], words: Sequence[Word]) -> bool:
        """Whether the model's text has sound LaTeX, and the letters and digits of these words."""
        glyphs = [glyph for word in words for glyph in word.glyphs]
        sure = [glyph.text for glyph in glyphs if glyph.code not in self._unproven]
        written, printed = "".join(map(spell, runs)), fold("".join(sure))
        is_complete = len(sure) == len(glyphs) and words[0].font != OCR_FONT
        # An unproven glyph may stand for anything, but not for much.
        is_short = len(letters(written)) <= len(printed) + 3 * (len(glyphs) - len(sure)) + 2
        return (
            all(parses(run.text) for run in runs if run.label == DocItemLabel.FORMULA)
            and not differs(written, printed, is_complete=is_complete)
            and (is_short or words[0].font == OCR_FONT)
        )

    def _is_split(self, words: Iterable[Word]) -> bool:
        return len({self.owners.get(word) for word in words}) > 1

    def share_a_script(self) -> bool:
        return can_read("".join(chunk.written for chunk, _ in self._chunks))

    def _adds_ink(self, chunk: Chunk) -> bool:
        near = chunk.words or filter(None, (chunk.before, chunk.after))
        is_more = is_subsequence(chunk.printed, chunk.written)
        return is_more and not self.inked.isdisjoint(near)

    def _read_from_pixels(self, chunk: Chunk) -> None:
        words, written = chunk.words, plain_text(chunk.runs).strip()
        suspects = [glyph for word in words for glyph in self.suspects(word)]
        proven = "".join(fold(g.text) for w in words for g in w.glyphs if g not in suspects)
        # The model's word must keep what is proven, and add no more than the suspects can show.
        keeps = not Counter(c for c in proven if c.isalnum() or is_figure(c)) - Counter(
            chunk.written
        )
        if not (written and keeps and len(chunk.written) <= len(chunk.printed) + 2 * len(suspects)):
            self._without_model(words, written)
            return
        self._take(chunk)
        seen, printed = " ".join(map(self._as_seen, words)), printed_text(words)
        # The OCR reader's guess at a lone symbol counts for little, and beside digits for much.
        is_numeric = any(map(str.isdigit, written))
        if is_numeric and figures(seen) != figures(written) and UNKNOWN not in seen:
            self._doubt(words, "figure", written, printed, seen)
        elif UNKNOWN not in printed and letters(seen) == letters(printed) != letters(written):
            self._doubt(words, "word", written, printed)  # the model alone speaks against the file

    def _without_model(self, words: Sequence[Word], written: str = "") -> None:
        """The file's character stands, unless it has none."""
        for word in words:
            if not (suspects := self.suspects(word)):
                continue
            text = "".join(
                self._unproven[g.code] if g in suspects and g.text == UNKNOWN else g.text
                for g in word.glyphs
            )
            if text != word.text:
                self._typesetter.replaced[word] = [Run(text)] if text else []
            seen = self._as_seen(word)
            if UNKNOWN in word.text and maths_font(word.font):
                self._doubt([word], "formula", text, written)  # such as a tall bracket or a root
            elif letters(text + seen) or figures(text + seen):
                reason: Reason = "figure" if figures(seen) != figures(word.text) else "word"
                self._doubt([word], reason, text, seen, written)

    def _as_seen(self, word: Word) -> str:
        return "".join(self.seen(glyph) or glyph.text for glyph in word.glyphs)

    def _take(self, chunk: Chunk) -> None:
        replaced = self._typesetter.replaced
        runs = _closed_up(merged(chunk.runs))
        if chunk.words:
            runs[0] = replace(runs[0], text=runs[0].text.lstrip())
            runs[-1] = replace(runs[-1], text=runs[-1].text.rstrip())
            replaced |= {word: [] for word in chunk.words[1:]} | {chunk.words[0]: merged(runs)}
        elif word := chunk.before:
            replaced[word] = [*replaced.get(word, [Run(word.text)]), *runs]
        elif word := chunk.after:
            space = " " * (not is_figure(chunk.written[-1:] or "a"))
            replaced[word] = [*runs, Run(space + word.text)]

    def _doubt(self, words: Collection[Word], reason: Reason, *readings: str) -> None:
        first, *others = (reading.strip() for reading in readings)
        self.doubts.append(
            Doubt(box_of(words), reason, (*dict.fromkeys([first, *filter(None, others)]),))
        )


def is_named_symbol(code: Code) -> bool:
    """Whether a font for formulas maps a glyph beyond Latin-1, which a missing mapping never does.

    Both readers often mistake such symbols, so one stands unless a digit or a sign is seen there.
    """
    font, text = maths_font(str(code[0])), str(code[1])
    is_beyond = max(text) > "\xff" or (font == "symbols" and text in "\xb1\xb7\xd7\xf7")
    return font not in (None, "extension") and is_beyond and text != UNKNOWN


def _closed_up(runs: list[Run]) -> list[Run]:
    """The model puts a space on each side of a formula, also before a comma."""
    for index, (run, after) in enumerate(pairwise(runs)):
        if run.label == DocItemLabel.FORMULA != after.label:
            runs[index + 1] = replace(after, text=_BEFORE_CLOSING.sub("", after.text))
        elif after.label == DocItemLabel.FORMULA != run.label:
            runs[index] = replace(runs[index], text=_AFTER_OPENING.sub("", runs[index].text))
    return runs


def is_foreign(text: str) -> bool:
    """Whether it is a letter of a script that the OCR reader lacks, or knows only in part."""
    return text[:1] > "\u036f" and text[0].isalpha()


def printed_text(words: Iterable[Word]) -> str:
    return " ".join(word.text for word in words)
