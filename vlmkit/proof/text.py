"""Words as they are set, as runs of text: spaces, raised and struck-out text, hyphens and code."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, groupby, pairwise
from statistics import median
from typing import NamedTuple

from vlmkit.markup.runs import EMPHASIS, Run, merged
from vlmkit.pages.layer import OCR_FONT, UNSPACED, Format, Word
from vlmkit.proof import bidi
from vlmkit.proof.hyphens import HYPHENS, Hyphens
from vlmkit.proof.lines import SMALLER, Line, find_lines, is_drop_cap

_UNSPACED = re.compile(f"[{UNSPACED}]")
_OPEN_LINK = re.compile(r"(://|^www\.)\S*[/=?&#_]$|^https?:$")
_LEADER = re.compile(r"\.(?: ?\.){4,}")
_PRESENTATION_FORM = re.compile("[\ufb1d-\ufdff\ufe70-\ufefc]")


class Piece(NamedTuple):
    """Part of a word, or without one, the space between two."""

    text: str
    word: Word | None = None
    script: str = ""


@dataclass
class Typesetter:
    """Spells out a page's words, with the corrections that were found for them."""

    hyphens: Hyphens
    replaced: dict[Word, list[Run]] = field(default_factory=dict)
    """A word that became part of the one before it has no runs."""
    styles: dict[Word, frozenset[str]] = field(default_factory=dict)
    plain: set[Word] = field(default_factory=set)
    """Words whose bold or italics are no emphasis."""
    before: dict[Word, list[Run]] = field(default_factory=dict)
    after: dict[Word, list[Run]] = field(default_factory=dict)
    """What stands beside a word, such as the value of the field that it labels."""

    def paragraph(self, *parts: Sequence[Word]) -> list[Run]:
        lines = [line for words in parts for line in read_lines(words)]
        pieces = lines[0] if lines else []
        for line in lines[1:]:
            pieces = self._join(pieces, line)
        return self._runs(pieces)

    def code(self, words: Sequence[Word]) -> str:
        """With its lines, the blank ones too, and its indents."""
        lines = find_lines(words)
        steps = [b.box.centre[0] - a.box.centre[0] for w in words for a, b in pairwise(w.glyphs)]
        width = max(median(steps or [0]), 0.4 * lines[0].size)
        left = min(word.start for word in words)
        steps = [below.baseline - above.baseline for above, below in pairwise(lines)]
        usual = max(min(steps, default=1), lines[0].size)
        text = ""
        for line, step in zip(lines, [0, *steps], strict=True):
            text += "\n" * min(max(round(step / usual), bool(text)), 3)
            last = None
            for word in line.words:
                gap = (word.start - (last.end if last else left)) / width
                # A font whose letters differ in width has narrower spaces than letters.
                is_apart = (
                    last is not None and not word.is_monospaced and _is_apart(last, word, line)
                )
                text += " " * max(min(int(gap + 0.3), 200), bool(is_apart))
                text += "".join(run.text for run in self.replaced.get(word, [Run(word.text)]))
                last = word
        return "\n".join(line.rstrip() for line in text.split("\n"))

    def _join(self, before: list[Piece], after: list[Piece]) -> list[Piece]:
        ending, start = _last_word(before), _last_word(after[::-1], -1)
        last = before[-1]
        link = last.word.formats[-1].link if last.word and last.word.formats else None
        if link and (ending + start).rstrip(".,;)") in str(link):  # an address, broken anywhere
            return before + after
        is_code = bool(last.word and last.word.is_monospaced)
        is_broken, space = join_lines(ending, start, self.hyphens, is_code=is_code)
        if is_broken and last.word not in self.replaced:
            before[-1] = last._replace(text=last.text[:-1])
        return [*before, Piece(space), *after] if space else before + after

    def _runs(self, pieces: list[Piece]) -> list[Run]:
        runs: list[Run] = []
        done: set[Word] = set()
        has_space = False
        for index, (text, word, script) in enumerate(pieces):
            if word is None:
                has_space = bool(runs)
                continue
            styles = self.styles.get(word, frozenset())
            if word not in self.replaced:
                own = _formatted(text, word, styles | {script} if script else styles)
            elif word in done or not self.replaced[word]:
                has_space &= not done
                continue
            else:
                own = [replace(run, styles=run.styles | styles) for run in self.replaced[word]]
                done.add(word)
            if word in self.plain:
                own = [replace(run, styles=run.styles - EMPHASIS) for run in own]
            # A word that is read from the right comes in several pieces.
            if word in self.before and all(p.word is not word for p in pieces[:index][-1:]):
                own = [*self.before[word], Run(" "), *own]
            if word in self.after and all(p.word is not word for p in pieces[index + 1 :][:1]):
                own += self.after[word]
            # TeX leaves white beside a fraction, which is no space before a comma.
            if has_space and not (runs[-1].label.value == "formula" and own[0].text in ",.;"):
                link = own[0].hyperlink if own[0].hyperlink == runs[-1].hyperlink else None
                runs.append(Run(" ", runs[-1].styles & own[0].styles, hyperlink=link))
            runs += own
            has_space = False
            done = done if word in self.replaced else set()
        return [_without_leaders(run) for run in merged(map(_without_stray, _coalesced(runs)))]


def join_lines(
    ending: str, start: str, hyphens: Hyphens, *, is_code: bool = False
) -> tuple[bool, str]:
    """Whether a line's last word ends in a hyphen that only breaks it, and the space to follow."""
    if len(ending) > 1 and ending[-1] in HYPHENS and start[:1].isalnum():
        if start in ("and", "or", "und", "oder") and not is_code:  # as in "pre- and post-war"
            return False, " "
        return not (is_code or hyphens.belongs(ending[:-1], start)), ""
    is_unspaced = _UNSPACED.match(ending[-1:]) and _UNSPACED.match(start[:1])
    is_dashed = len(ending) > 1 and ending[-1] in "\u2013\u2014" and ending[-2].isalnum()
    is_open_link = _OPEN_LINK.search(ending) and not start[:1].isupper()
    return False, "" if is_unspaced or is_dashed or is_open_link else " "


def _formatted(text: str, word: Word, styles: frozenset[str]) -> list[Run]:
    """A word's font or link may end before its comma."""

    def run(text: str, found: Format) -> Run:
        own = [*["bold"] * found.is_bold, *["italic"] * found.is_italic]
        return Run(text, styles.union(own), hyperlink=found.link)

    if not word.formats:
        return [Run(text, styles)]
    if len(set(word.formats)) == 1 or not text or not word.text.startswith(text):
        return [run(text, word.formats[len(word.formats) // 2])]
    edges = pairwise(accumulate((len(glyph.text) for glyph in word.glyphs), initial=0))
    parts = zip((text[start:end] for start, end in edges), word.formats, strict=True)
    return [run(part, found) for part, found in parts if part]


def _without_stray(run: Run) -> Run:
    """A bullet or a bracket that happens to be from a bold font is no emphasis."""
    is_stray = run.styles & EMPHASIS and not any(map(str.isalnum, run.text))
    return replace(run, styles=run.styles - EMPHASIS) if is_stray else run


def _without_leaders(run: Run) -> Run:
    """The row of dots that leads the eye to a page number needs no more than three."""
    return replace(run, text=_LEADER.sub("...", run.text)) if run.label.value == "text" else run


def _coalesced(runs: list[Run]) -> Iterator[Run]:
    """What `merged` does for plain runs, sooner."""
    for _, group in groupby(runs, lambda run: (run.styles, run.label, run.hyperlink)):
        first, *others = group
        if first.label.value == "text":
            yield replace(first, text=first.text + "".join(run.text for run in others))
        else:
            yield from (first, *others)


def in_reading_order(words: Sequence[Word]) -> list[tuple[Word, str]]:
    """Each word with its text as it is read."""
    texts: dict[Word, str] = {}
    for text, word, _ in (piece for line in read_lines(words) for piece in line):
        if word:
            texts[word] = texts.get(word, "") + text
    return list(texts.items())


def read_lines(words: Sequence[Word]) -> list[list[Piece]]:
    """Each line's pieces, in the order in which they are read."""
    lines = [list(_pieces(line)) for line in find_lines(words)]
    if not any(bidi.has_right_to_left(word.text) for word in words):
        return lines
    is_reversed = bidi.is_right_to_left(word.text for word in words)
    for index, line in enumerate(lines):
        glyphs = [
            piece._replace(text=text)
            for piece in line
            for text in ([glyph.text for glyph in piece.word.glyphs] if piece.word else " ")
        ]
        order = bidi.reading_order([glyph.text for glyph in glyphs], is_right_to_left=is_reversed)
        texts = [_as_typed(glyphs[place].text) for place in order]
        bidi.mend_brackets(texts)
        lines[index] = [glyphs[n]._replace(text=t) for n, t in zip(order, texts, strict=True)]
    return lines


def _as_typed(text: str) -> str:
    return unicodedata.normalize("NFKC", text) if _PRESENTATION_FORM.search(text) else text


def _pieces(line: Line) -> Iterator[Piece]:
    for last, word in pairwise([None, *line.words]):
        assert word
        if last and _is_apart(last, word, line):
            yield Piece(" ")
        yield Piece(word.text, word, _script(word, line))


def _script(word: Word, line: Line) -> str:
    rise = (line.baseline - word.baseline) / line.size
    # Bullets and symbols from another font often stand a little off the baseline.
    if (
        abs(rise) < 0.07
        or word.is_vertical
        or word.font == OCR_FONT
        or word.size > 1.1 * line.size
        or not re.search(r"[\w*\u2020\u2021+\u2212-]", word.text)
    ):
        return ""
    if word.size < SMALLER * line.size:
        return "superscript" if rise > 0.15 else "subscript" if rise < -0.07 else ""
    attached = (abs(word.start - other.end) < 0.1 * line.size for other in line.words)
    return "superscript" if rise > 0.28 and any(attached) else ""


def _is_apart(last: Word, word: Word, line: Line) -> bool:
    gap = (word.start - last.end) / line.size
    if is_drop_cap(last, line.size):
        return word.follows_space and last.text in ("A", "I") and not word.text[0].islower()
    if _UNSPACED.match(last.text[-1]) and _UNSPACED.match(word.text[0]):
        return gap > (0.2 if word.follows_space else 0.6)
    if gap > 0.2 or _script(word, line):
        return gap > 0.2
    if bidi.has_right_to_left(last.text) or bidi.has_right_to_left(word.text):
        return gap > 0.1
    return gap > 0.14 or (word.follows_space and gap > -0.05)


def _last_word(pieces: Sequence[Piece], step: int = 1) -> str:
    parts = []
    for piece in reversed(pieces):
        if piece.word is None:
            break
        parts.append(piece.text)
    return "".join(parts[::-step])
