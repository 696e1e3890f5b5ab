"""What is drawn over and between a page's words: stamps, strokes through them, and other ink."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vlmkit.geometry import Box
from vlmkit.pages.graphics import LEAST_STEP, Graphics
from vlmkit.pages.layer import Word
from vlmkit.proof.line_numbers import find_line_numbers
from vlmkit.proof.lines import Line, box_of, find_segments, hangs, to_page, usual_size

RULE = 1.7
"""In ems. A straight stroke of this length is no part of a character."""
LEAST_MARK = 0.035
"""The area of a minus sign's edges, in square ems."""


def find_stamps(words: Sequence[Word]) -> list[Word]:
    """Watermarks, stamps and line numbers. Other words that share a place become overprinted."""
    size, segments = usual_size(words), find_segments(words)
    colour = Counter(word.colour for word in words).most_common(1)[0][0]
    stamps = {word for word in words if word.angle % 90 and word.size > 1.6 * size}
    segments = [segment for segment in segments if segment[0] not in stamps]
    # The band of the small letters, since neighbouring lines' tall ones may interlock.
    cores = np.array([_core(segment) for segment in segments]).reshape(-1, 4)
    for index, segment in enumerate(segments):
        sides = np.minimum(cores[:, 2:], cores[index, 2:]) - np.maximum(
            cores[:, :2], cores[index, :2]
        )
        for other in np.flatnonzero((sides > 0).all(1)).tolist():
            beneath = segments[other]
            if other == index or len("".join(word.text for word in segment)) < 3:
                continue
            crossed = [w for w in beneath if any(_overlap(w, own) for own in segment)]
            if sum(len(word.glyphs) for word in crossed) < 3:
                continue
            top, under = segment[0], beneath[0]
            is_odd = top.colour != colour == under.colour or top.angle % 90 > under.angle % 90
            if top.size > 1.3 * under.size or (is_odd and under.size <= 1.3 * top.size):
                stamps.update(segment)
            for word in crossed:
                word.is_overprinted = True
    stamps.update(find_line_numbers(words))
    return [word for word in words if word in stamps]


def _core(words: Sequence[Word]) -> Box:
    word = max(words, key=lambda word: len(word.glyphs))
    if word.is_vertical:
        return box_of(words)
    level = Box(words[0].start, word.baseline - 0.5 * word.size, words[-1].end, word.baseline)
    return to_page(level, word.angle)


def _overlap(first: Word, second: Word) -> bool:
    one, other = _core([first]), _core([second])
    return one.within(other).area > 0.3 * min(one.area, other.area)


def find_struck(lines: Sequence[Line], graphics: Graphics) -> Iterator[Word]:
    """Words with a stroke through their middle, on an otherwise even background."""
    for line in lines:
        if not np.ptp(graphics.pixels(line.box), axis=None if line.box.area else ()).any():
            continue
        for word in (word for word in line.words if word.angle % 90 == 0 and not hangs(word)):
            size = word.size
            band = Box(
                word.start, word.baseline - 0.6 * size, word.end, word.baseline - 0.03 * size
            )
            rows = np.rot90(graphics.pixels(to_page(band, word.angle)), word.angle // 90)
            if min(rows.shape) < 4:
                continue
            differs = (np.abs(rows - rows[0]) > LEAST_STEP).mean(axis=1)
            if differs.max() > 0.7 and differs[-1] < 0.2 and (differs > 0.7).mean() < 0.6:
                yield word


class Gap(NamedTuple):
    """A place in a line with ink that no word explains."""

    box: Box
    before: Word | None
    after: Word | None
    is_dash: bool


def find_inked_gaps(line: Line, graphics: Graphics) -> Iterator[Gap]:
    angle, size = line.words[0].angle, line.size
    if angle % 90 or line.words[0].is_vertical:
        return
    start, end = line.words[0].start - 1.2 * size, line.words[-1].end + 1.2 * size
    band = Box(start, line.baseline - 0.7 * size, end, line.baseline)
    marks = graphics.marks(to_page(band, angle), RULE * size)
    for before, after in pairwise([None, *line.words, None]) if len(marks) else ():
        left, right = before.end if before else start, after.start if after else end
        box = to_page(band._replace(left=left + 0.05 * size, right=right), angle)
        inside = marks[((marks > box[:2]) & (marks < box[2:])).all(axis=1)]
        if right - left > 0.3 * size and len(inside) > LEAST_MARK * (size * graphics.scale) ** 2:
            width, height = np.ptp(inside, axis=0)[:: -1 if angle % 180 else 1]
            # The side of a frame around a link or a cell is a thin upright stroke.
            if width > 0.25 * size:
                found = Box(*inside.min(axis=0).tolist(), *inside.max(axis=0).tolist())
                yield Gap(found, before, after, bool(height < 0.3 * size))


def count_unexplained(box: Box, lines: Sequence[Line], size: float, graphics: Graphics) -> float:
    """About how many characters' worth of ink a box has, away from its lines."""
    # Serifs of outlined letters run together, so here only a longer stroke counts as a rule.
    marks = graphics.marks(box, min(2 * RULE * size, 0.8 * max(box.size)))
    for line in lines if len(marks) else ():
        near = line.box.grown(0.4 * size)
        marks = marks[~((marks > near[:2]) & (marks < near[2:])).all(axis=1)]
    return len(marks) / (0.3 * (size * graphics.scale) ** 2)
