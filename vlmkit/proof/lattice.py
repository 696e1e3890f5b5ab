"""A table's grid from its rules and its words' places alone, where those leave no choice."""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, pairwise, product
from typing import NamedTuple

from docling_core.types.doc import TableCell

from vlmkit.geometry import Box
from vlmkit.pages.graphics import Graphics
from vlmkit.pages.layer import Word
from vlmkit.proof import bidi
from vlmkit.proof.lines import (
    Line,
    box_of,
    find_lines,
    find_paragraphs,
    to_level,
    to_page,
    usual_size,
)
from vlmkit.proof.marks import count_unexplained
from vlmkit.proof.rulings import Rule, find_rules
from vlmkit.proof.tables import Cell, TiedTable, empty_cell, is_number

GUTTER, NARROW_GUTTER = 0.9, 0.55
"""In ems. A strip of white of the first width parts two columns, and one of the second might."""
TITLE = 1.6
"""Times the size of a table's print."""
LEAST_LINES, MANY_ROWS = 3, 10
LONGEST_HEADER, LONGEST_CELL = 4, 8
"""In lines."""


class _AmbiguousError(Exception):
    """Only the model can tell what the grid is."""


class _Span(NamedTuple):
    """A cell's place, with exclusive ends."""

    top: int
    left: int
    bottom: int
    right: int


def find_lattice(words: Sequence[Word], box: Box, graphics: Graphics) -> TiedTable | None:
    try:
        return _Lattice(words, box, graphics).table()
    except _AmbiguousError:
        return None


class _Lattice:
    def __init__(self, words: Sequence[Word], box: Box, graphics: Graphics) -> None:
        self._graphics, self._size = graphics, usual_size(words)
        self._angle = angle = find_lines(words)[0].words[0].angle
        if angle % 90 or bidi.is_right_to_left(word.text for word in words):
            raise _AmbiguousError
        level = to_level(Box.around([box, box_of(words)]).grown(0.6 * self._size), angle)
        self._across, self._down = find_rules(graphics, level, angle, self._size)
        self._boxes = {word: to_level(word.box, angle) for word in words}
        self._outside = self._beyond_the_frame(words)
        self._words = [word for word in words if word not in self._outside]
        if not self._words:
            raise _AmbiguousError
        inked = to_level(box_of(self._words), angle)
        self._ys = _edges(self._across, inked.top, inked.bottom)
        self._xs = _edges(self._down, inked.left, inked.right)
        self._add_gutters()
        self._add_lines()

    def _beyond_the_frame(self, words: Sequence[Word]) -> dict[Word, None]:
        """A title, a caption above the first rule, or notes below the last."""
        usual = (word for word in words if word.size < TITLE * self._size)
        top, bottom = min(self._boxes[word].top for word in usual), math.inf
        if len(self._across) > 1:
            top, bottom = max(top, self._across[0].place), self._across[-1].place
        above = [word for word in words if self._boxes[word].centre[1] < top]
        below = [word for word in words if self._boxes[word].centre[1] > bottom]
        loose = (own for own in (above, below) if not any(_gaps(find_lines(own), 1.5 * GUTTER)))
        return dict.fromkeys(word for own in loose for word in own)

    def _cells(self) -> dict[_Span, list[Word]]:
        """Neighbours with no rule between them are one cell."""
        ys, xs = list(self._ys), list(self._xs)
        places = list(product(range(len(ys) - 1), range(len(xs) - 1)))
        merged = {place: [place] for place in places}
        standing: dict[tuple[int, int], list[Word]] = defaultdict(list)
        for word in self._words:
            x, y = self._boxes[word].centre
            standing[bisect(ys, y) - 1, bisect(xs, x) - 1].append(word)
        for row, column in places:
            above, before = self._ys[ys[row]], self._xs[xs[column]]
            # A shaded row hides the rules, and its cells still stand well apart.
            ends = [word.end for word in standing.get((row, column - 1), ())]
            starts = [word.start for word in standing.get((row, column), ())]
            if ends and starts and min(starts) - max(ends) > GUTTER * self._size:
                before = None
            open_sides = [
                ((row - 1, column), above and not above.covers(xs[column], xs[column + 1])),
                ((row, column - 1), before and not before.covers(ys[row], ys[row + 1])),
            ]
            for other, is_open in open_sides:
                if is_open and other in merged and merged[other] is not merged[row, column]:
                    own = merged[row, column]
                    merged[other] += own
                    merged |= dict.fromkeys(own, merged[other])
        held: dict[tuple[int, int], list[Word]] = defaultdict(list)
        for place, words in standing.items():
            held[merged[place][0]] += words
        cells = {}
        for place, words in held.items():
            free = set(merged[place])
            if free == _places(span := _around(merged[place])):
                cells[span] = words
                continue
            for paragraph in find_paragraphs(words):  # as in corners that have no frame
                inked = Box.around(map(self._boxes.__getitem__, paragraph)).grown(-0.1)
                span = _around(
                    [(bisect(ys, y) - 1, bisect(xs, x) - 1) for x, y in (inked[:2], inked[2:])]
                )
                if not _places(span) <= free:
                    raise _AmbiguousError
                cells[span], free = paragraph, free - _places(span)
        return cells

    def _add_gutters(self) -> None:
        """Between rules, or with none, columns are parted by white that runs all the way down."""
        lines = find_lines(self._words)
        words = sorted(self._boxes[word] for word in self._words)
        if len(lines) < LEAST_LINES or sum(map(bool, list(self._xs.values())[1:-1])) > 1:
            return
        reach, xs = words[0].right, list(self._xs)
        for box in words:
            is_free = bisect(xs, reach) == bisect(xs, box.left)
            if is_free and box.left - reach > GUTTER * self._size:
                self._xs[(reach + box.left) / 2] = None
            reach = max(reach, box.right)
        self._xs = dict(sorted(self._xs.items()))
        # A strip without a heading of its own is more likely a unit or a sign beside its figure.
        edges = list(self._xs)
        headed = {bisect(edges, self._boxes[word].centre[0]) for word in lines[0].words}
        if len(edges) > len(xs) and not headed >= set(range(2, len(edges))):
            raise _AmbiguousError

    def _add_lines(self) -> None:
        """Between two rules there is one row, or else a row on each line."""
        bands: dict[int, dict[_Span, list[Word]]] = defaultdict(dict)
        cells, xs = self._cells(), list(self._xs)
        for span, words in cells.items():
            bands[span.top][span] = words
        crowded = {row for row, own in bands.items() if self._may_be_rows(own, xs)}
        # Where nearly every row has its rule, the others are cells of several lines.
        is_ruled = len(bands) >= MANY_ROWS and len(crowded) <= len(bands) / 5
        for row, own in bands.items():
            lines = find_lines(
                [w for s, words in own.items() if s.bottom == row + 1 for w in words]
            )
            is_wrapped = len(bands) >= LEAST_LINES and len(lines) < 3 * len(bands)
            if len(lines) < 2 or (is_wrapped and row not in crowded):
                continue
            if self._is_regular(lines, own):
                self._ys |= {
                    (a.baseline + b.baseline - b.size) / 2: None for a, b in pairwise(lines)
                }
            elif not (is_ruled and len(lines) <= LONGEST_CELL) and not (
                row == min(bands) < max(bands) and len(lines) <= LONGEST_HEADER
            ):
                raise _AmbiguousError
        self._ys = dict(sorted(self._ys.items()))

    def _may_be_rows(self, band: dict[_Span, list[Word]], xs: list[float]) -> bool:
        """Whether two cells side by side break their lines early, and at the same heights."""
        lines = {span: find_lines(words) for span, words in band.items()}
        broken = [s for s in band if _is_broken_early(lines[s], xs[s.right] - xs[s.left])]
        if any(self._runs_across_rows(span, band[span]) for span in broken):
            raise _AmbiguousError
        breaks = [{round(line.baseline) for line in lines[span]} for span in broken]
        # Two figures, one above the other, are no wrapped text.
        stacked = (own for own in lines.values() if own[1:] and all(map(_is_figure, own)))
        is_even = len({len(own) for own in lines.values()}) == 1 < len(lines)
        return (is_even and any(stacked)) or any(
            len(one & other) > 1 for one, other in combinations(breaks, 2)
        )

    def _runs_across_rows(self, span: _Span, words: list[Word]) -> bool:
        """Whether a tall cell has a line in each row, as when only its column lacks the rules."""
        ys = list(self._ys)
        rows = {bisect(ys, self._boxes[word].centre[1]) for word in words}
        return span.top > 0 and len(rows) == span.bottom - span.top > 1

    def _is_regular(self, lines: list[Line], cells: dict[_Span, list[Word]]) -> bool:
        """Whether each line has a label and a figure, or heads the table or a section of it."""
        columns = {word: span.left for span, words in cells.items() for word in words}
        first, top = min(columns.values()), min(box.top for box in self._boxes.values())

        xs = list(self._xs)
        labels = [
            replace(line, words=[word for word in line.words if columns[word] == first])
            for line in lines
        ]

        def stands_alone(index: int) -> bool:
            """Whether a label neither goes on from the line above, nor on to the one below."""
            near, width = labels[max(index - 1, 0) : index + 2], xs[first + 1] - xs[first]
            if not all(line.words and line.words[0].text[0].isupper() for line in near[-2:]):
                return False
            pairs = (list(pair) for pair in pairwise(near) if pair[0].words)
            return index + 1 < len(lines) and all(
                _is_broken_early(pair, width, 0.3) for pair in pairs
            )

        def is_row(index: int) -> bool:
            parts: dict[int, list[Word]] = defaultdict(list)
            for word in lines[index].words:
                parts[columns[word]].append(word)
            figures = (all(map(is_number, own)) for column, own in parts.items() if column != first)
            return first in parts and (any(figures) or (len(parts) == 1 and stands_alone(index)))

        is_headed = lines[0].baseline - top < 1.2 * self._size
        rows = range(is_headed, len(lines))
        has_figures = sum(len(lines[n].words) > len(labels[n].words) for n in rows) > len(rows) / 2
        return len(rows) > 1 and has_figures and all(map(is_row, rows))

    def table(self) -> TiedTable:
        cells, ys, xs = self._cells(), list(self._ys), list(self._xs)
        self._check_columns(cells)
        # Only an edge that a cell with words starts at makes a row or a column.
        tops, lefts = (sorted({span[side] for span in cells}) for side in (0, 1))
        if min(len(tops), len(lefts)) < 2:
            raise _AmbiguousError
        grid: dict[_Span, list[Word]] = {}
        for (top, left, bottom, right), words in cells.items():
            ends = bisect(tops, bottom - 1), bisect(lefts, right - 1)
            grid[_Span(tops.index(top), lefts.index(left), *ends)] = words
        taken = {place for span in grid for place in _places(span)}
        for row, column in set(product(range(len(tops)), range(len(lefts)))) - taken:
            grid[_Span(row, column, row + 1, column + 1)] = []
        ys, xs = [*(ys[top] for top in tops), ys[-1]], [*(xs[left] for left in lefts), xs[-1]]
        header, found = _count_header_rows(grid), []
        for span, words in sorted(grid.items()):
            place = to_page(
                Box(xs[span.left], ys[span.top], xs[span.right], ys[span.bottom]), self._angle
            )
            if not words and self._has_ink(place):
                raise _AmbiguousError
            found.append(Cell(_table_cell(span, header, len(lefts)), [], words, place))
        return TiedTable(found, list(self._outside), is_sound=True)

    def _has_ink(self, place: Box) -> bool:
        inside = place.grown(-0.25 * self._size)
        return (
            min(inside.size) > 0 and count_unexplained(inside, [], self._size, self._graphics) > 0.3
        )

    def _check_columns(self, cells: dict[_Span, list[Word]]) -> None:
        """No word may cross its cell's side, and no cell may hold what could be two."""
        xs, slack = list(self._xs), 0.5 * self._size
        narrow: dict[int, list[tuple[float, float]]] = defaultdict(list)
        for span, words in cells.items():
            inked, lines = Box.around(map(self._boxes.__getitem__, words)), find_lines(words)
            if inked.left < xs[span.left] - slack or inked.right > xs[span.right] + slack:
                raise _AmbiguousError
            if any(_gaps(lines[-1:], 2 * GUTTER)) or _has_gutter(lines):
                raise _AmbiguousError
            narrow[span.left] += _gaps(lines[-1:], NARROW_GUTTER)
        for gaps in narrow.values():
            if any(
                sum(a < end and start < b for a, b in gaps) >= LEAST_LINES for start, end in gaps
            ):
                raise _AmbiguousError


def _edges(rules: list[Rule], start: float, end: float) -> dict[float, Rule | None]:
    """From one side of the words to the other. An edge without a rule parts cells everywhere."""
    inside = {rule.place: rule for rule in rules if start < rule.place < end}
    before = max((rule.place for rule in rules if rule.place <= start), default=start)
    after = min((rule.place for rule in rules if rule.place >= end), default=end)
    return {before - 1e-3: None} | inside | {after + 1e-3: None}


def _around(places: Sequence[tuple[int, int]]) -> _Span:
    rows, columns = zip(*places, strict=True)
    return _Span(min(rows), min(columns), max(rows) + 1, max(columns) + 1)


def _places(span: _Span) -> set[tuple[int, int]]:
    return set(product(range(span.top, span.bottom), range(span.left, span.right)))


def _is_figure(line: Line) -> bool:
    return all(map(is_number, line.words))


def _has_gutter(lines: list[Line]) -> bool:
    """Justified lines have wide gaps too, but not one below the other."""
    words = [word for line in lines for word in line.words if any(map(str.isalnum, word.text))]
    reach = math.inf
    for index, word in enumerate(sorted(words, key=lambda word: word.start)):
        if len(lines) > 1 and word.start - reach > 1.5 * GUTTER * word.size:
            return True
        reach = max(reach, word.end) if index else word.end
    return False


def _gaps(lines: Sequence[Line], least: float) -> Iterator[tuple[float, float]]:
    """Those of this many ems, unless they only follow a bullet or a currency sign."""
    for line in lines:
        for before, after in pairwise(line.words):
            is_sign = before is line.words[0] and not any(map(str.isalnum, before.text))
            if after.start - before.end > least * line.size and not is_sign:
                yield before.end, after.start


def _is_broken_early(lines: list[Line], width: float, spare: float = 1.5) -> bool:
    """Whether a line break is not explained by a cell's width, less `spare` ems."""
    for above, below in pairwise(lines):
        first, used = below.words[0], above.words[-1].end - above.words[0].start
        fits = used + first.end - first.start + spare * above.size < width
        if fits or (_is_figure(above) and _is_figure(below)):
            return True
    return False


def _count_header_rows(grid: dict[_Span, list[Word]]) -> int:
    """The first row, unless it is like the second, and those that its cells span or group."""

    def look(row: int) -> list[tuple[bool, str]]:
        own = (words for span, words in sorted(grid.items()) if span.top == row and words)
        return [(all(map(is_number, words)), words[0].font) for words in own]

    height, count = max(span.bottom for span in grid), 1
    if look(0) == look(1) and any(is_figure for is_figure, _ in look(0)):
        figures = (w for span, words in grid.items() if not span.top and span.left for w in words)
        count = int(all(len(word.text) == 4 and word.text.isdigit() for word in figures))  # years
    while 0 < count < min(height - 1, LONGEST_HEADER):
        last = [span for span in grid if span.top < count <= span.bottom]
        starts = {span.left for span in grid if span.top == count and grid[span]}
        groups = (s for s in last if len(starts & set(range(s.left, s.right))) > 1 and grid[s])
        fonts = [{font for _, font in look(row)} for row in (0, count, height - 1)]
        is_body = 0 in starts and not fonts[0] == fonts[1] != fonts[2]
        if is_body or not (any(groups) or any(span.bottom > count for span in last)):
            break
        count += 1
    return count


def _table_cell(span: _Span, header_rows: int, width: int) -> TableCell:
    cell = empty_cell(range(span.top, span.bottom), range(span.left, span.right))
    cell.column_header = span.top < header_rows
    cell.row_section = span.top >= header_rows and cell.col_span == width
    return cell
