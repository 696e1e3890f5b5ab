"""Grouping words into lines and paragraphs, by where they stand."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from vlmkit.geometry import Box
from vlmkit.pages.layer import Word

SMALLER = 0.88
"""Raised and lowered text is at most this share of its line's size."""


@dataclass
class Line:
    words: list[Word]
    """From left to right."""
    baseline: float
    size: float

    @cached_property
    def box(self) -> Box:
        return box_of(self.words)


def box_of(words: Iterable[Word]) -> Box:
    return Box.around(word.box for word in words)


def to_level(box: Box, angle: int) -> Box:
    """Where a box on the page lies once text at this angle has been turned level."""
    return to_page(box, -angle)


def to_page(box: Box, angle: int) -> Box:
    if not angle:
        return box
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    corners = [(x * cos - y * sin, x * sin + y * cos) for x in box[::2] for y in box[1::2]]
    return Box.around(Box(x, y, x, y) for x, y in corners)


def usual_size(words: Iterable[Word]) -> float:
    """The largest size that a good share of the text has."""
    counts: dict[float, int] = defaultdict(int)
    for word in words:
        counts[word.size] += len(word.glyphs)
    left = 0.22 * sum(counts.values())
    for size in sorted(counts, reverse=True):
        if (left := left - counts[size]) <= 0:
            return max(round(size, 1), 0.1)
    return 10.0


def find_segments(words: Iterable[Word]) -> list[list[Word]]:
    """Runs of words that follow each other in the file, and along a line with no wide gap."""
    segments: list[list[Word]] = []
    for word in words:
        last = segments[-1][-1] if segments else None
        if last and last.angle == word.angle:
            size = max(last.size, word.size)
            gap = max(word.start - last.end, last.start - word.end)
            is_alike = size < 2.2 * min(last.size, word.size)
            if is_alike and gap < 0.9 * size and abs(word.baseline - last.baseline) < 0.6 * size:
                segments[-1].append(word)
                continue
        segments.append([word])
    for segment in segments:
        segment.sort(key=lambda word: word.start)
    return segments


def find_lines(words: Sequence[Word]) -> list[Line]:
    """From the top down. Text at another angle follows the rest."""
    return list(_find_lines(tuple(words)))


@lru_cache(1024)  # each check of a block asks for its lines
def _find_lines(words: tuple[Word, ...]) -> list[Line]:
    angles: Counter[int] = Counter()
    for word in words:
        angles[word.angle] += len(word.glyphs)
    return [
        line
        for angle, _ in angles.most_common()
        for line in _level_lines([word for word in words if word.angle == angle])
    ]


def _level_lines(words: Sequence[Word]) -> list[Line]:
    size = usual_size(words)
    lines: list[Line] = []
    others: list[Word] = []
    for word in sorted(words, key=lambda word: word.baseline):
        if word.size < SMALLER * size or hangs(word) or is_drop_cap(word, size):
            others.append(word)
        elif lines and word.baseline - lines[-1].baseline < 0.5 * min(word.size, lines[-1].size):
            lines[-1].words.append(word)
        else:
            lines.append(Line([word], word.baseline, word.size))
    for line in lines:
        middle = sorted(w.baseline for w in line.words for _ in w.glyphs)
        line.baseline, line.size = middle[len(middle) // 2], usual_size(line.words)
    if not lines:
        return [Line([word], word.baseline, word.size) for word in others]

    rest: list[Word] = []
    for word in others:
        level = to_level(word.box, word.angle)
        # Of a tall glyph, the place where a letter of the line would have its baseline.
        place = level.centre[1] + 0.3 * size if hangs(word) else word.baseline
        place = level.top + 0.7 * size if is_drop_cap(word, size) else place
        line = min(lines, key=lambda line: abs(place - line.baseline + 0.15 * line.size))
        is_near = -0.7 < (place - line.baseline) / line.size < 0.45
        (line.words if is_near else rest).append(word)
    lines += _level_lines(rest) if rest else []
    for line in lines:
        line.words.sort(key=lambda word: word.start)
    return sorted(lines, key=lambda line: line.baseline)


def hangs(word: Word) -> bool:
    """Large operators and brackets hang from their baseline."""
    return not word.angle and word.box.bottom - word.baseline > 0.6 * word.size


def is_drop_cap(word: Word, size: float) -> bool:
    return word.size > 1.9 * size and len(word.glyphs) <= 2 and word.text[-1].isalpha()


def find_paragraphs(words: Sequence[Word]) -> list[list[Word]]:
    """For words that no region holds. They stay in the file's order."""
    paragraphs: list[list[list[Word]]] = []
    for segment in find_segments(words):
        near = (p for p in reversed(paragraphs[-4:]) if adjoin(p[-1], segment))
        if paragraph := next(near, None):
            paragraph.append(segment)
        else:
            paragraphs.append([segment])
    return [[word for segment in paragraph for word in segment] for paragraph in paragraphs]


def adjoin(first: Sequence[Word], second: Sequence[Word]) -> bool:
    """Whether two segments could be of one paragraph: side by side, or on neighbouring lines."""
    one, other = (max(segment, key=lambda word: word.size) for segment in (first, second))
    if one.angle != other.angle:
        return False
    size, step = max(one.size, other.size), abs(one.baseline - other.baseline)
    gap = max(second[0].start - first[-1].end, first[0].start - second[-1].end)
    if step < 0.6 * size:
        return gap < 2.2 * size
    return step < 1.55 * size and gap < 0 and math.isclose(one.size, other.size, rel_tol=0.1)
