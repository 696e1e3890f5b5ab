"""Tying a table to the page. The model proposes the grid, and the words' places fill it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from docling_core.types.doc import TableCell

from vlmkit.geometry import Box
from vlmkit.markup.runs import Run
from vlmkit.pages.layer import Word
from vlmkit.proof.lines import Line, box_of, find_lines, to_level, to_page
from vlmkit.proof.table_axes import (
    Bag,
    Column,
    bag_of,
    bag_of_words,
    find_columns,
    match_rows,
    middle,
)

LEAST_AGREEMENT = 0.7
"""A grid that has a smaller share of its box's words says too little about where they belong."""


@dataclass(eq=False)
class Cell:
    cell: TableCell
    runs: list[Run]
    """The model's."""
    words: list[Word] = field(default_factory=list)
    place: Box | None = None
    """About where it lies, even if it has no words."""

    @property
    def rows(self) -> range:
        return range(self.cell.start_row_offset_idx, self.cell.end_row_offset_idx)

    @property
    def columns(self) -> range:
        return range(self.cell.start_col_offset_idx, self.cell.end_col_offset_idx)

    @property
    def bag(self) -> Bag:
        return bag_of(" ".join(run.text for run in self.runs))


@dataclass
class TiedTable:
    cells: list[Cell]
    outside: list[Word]
    """Above or below the table, such as a caption or a note that its box takes in."""
    is_sound: bool
    crowded: list[Cell] = field(default_factory=list)
    """Cells that were given a figure beside their own, as when a column is missing."""

    @property
    def is_settled(self) -> bool:
        return self.is_sound and not self.crowded


def tie_table(cells: Sequence[Cell], words: Sequence[Word]) -> TiedTable:
    cells = [replace(cell, cell=cell.cell.model_copy(), words=[]) for cell in cells]
    lines, height = find_lines(words), max((cell.rows.stop for cell in cells), default=0)
    angle = lines[0].words[0].angle
    slanted = [word for word in words if word.angle != angle]
    lines = [line for line in lines if line.words[0].angle == angle]
    bags = [Counter[str]() for _ in range(height)]
    for cell in cells:
        for row in cell.rows:
            bags[row].update(cell.bag)
    rows = match_rows(bags, lines)
    if not (columns := find_columns(_anchors(cells, lines, rows))):
        return TiedTable([], list(words), is_sound=False)
    grid = _Grid(cells, columns)
    outside = grid.fill(lines, rows)
    for word in slanted:
        grid.put_slanted(word, angle)
    printed = bag_of_words(set(words) - set(outside))
    shared = sum((cell.bag for cell in cells), Counter[str]()) & printed
    is_sound = shared.total() >= LEAST_AGREEMENT * printed.total()
    is_sound &= len(outside) < max(len(words) / 2, 12)
    return TiedTable(grid.finish(box_of(words), angle), outside, is_sound, list(grid.crowded()))


def empty_cell(rows: range, columns: range) -> TableCell:
    return TableCell(
        text="",
        start_row_offset_idx=rows.start,
        end_row_offset_idx=rows.stop,
        start_col_offset_idx=columns.start,
        end_col_offset_idx=columns.stop,
        row_span=len(rows),
        col_span=len(columns),
    )


def is_number(word: Word) -> bool:
    return 2 * sum(map(str.isdigit, word.text)) > sum(map(str.isalnum, word.text))


def _anchors(
    cells: list[Cell], lines: list[Line], rows: list[int | None]
) -> Iterator[tuple[Word, int]]:
    """Words whose column the model's row gives away. Equal ones pair up in their order."""
    written: dict[tuple[int, str], list[Cell]] = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: cell.columns.start):
        for row in cell.rows:
            for token in cell.bag.elements():
                written[row, token].append(cell)
    printed: dict[tuple[int, str], list[Word]] = defaultdict(list)
    for line, number in zip(lines, rows, strict=True):
        for word in line.words if number is not None else ():
            for token in bag_of(word.text).elements():
                printed[number or 0, token].append(word)
    for key, own in printed.items():
        if len(own) == len(written[key]):
            pairs = zip(sorted(own, key=middle), written[key], strict=True)
            yield from ((w, cell.columns.start) for w, cell in pairs if len(cell.columns) == 1)


class _Grid:
    def __init__(self, cells: list[Cell], columns: list[Column]) -> None:
        self._columns, self._width = columns, max(cell.columns.stop for cell in cells)
        self._wanted = {cell: cell.bag for cell in cells}
        height = max(cell.rows.stop for cell in cells)
        self._rows = [self._empty_row() for _ in range(height)]
        for cell in cells:
            for row in cell.rows:
                self._rows[row][cell.columns.start : cell.columns.stop] = [cell] * len(cell.columns)
        self._added: dict[int, list[list[Cell]]] = defaultdict(list)
        """Rows that the model left out, by the row that they follow."""
        self._lines: dict[int, list[Line]] = defaultdict(list)
        """By the identity of their row."""
        self._unexpected: set[Word] = set()

    def _empty_row(self) -> list[Cell]:
        return [Cell(empty_cell(range(1), range(n, n + 1)), []) for n in range(self._width)]

    def fill(self, lines: list[Line], rows: list[int | None]) -> list[Word]:
        """Put each line in its row. Gives the words that are no part of the table."""
        matched = [index for index, row in enumerate(rows) if row is not None]
        first, last = matched[0], matched[-1]
        while first and self._is_row(lines[first - 1]):
            first -= 1
        while last + 1 < len(lines) and self._is_row(lines[last + 1]):
            last += 1
        number, current = -1, None
        for index in range(first, last + 1):
            line, row = lines[index], rows[index]
            if row is None and current and self._is_nearer_below(lines, rows, index):
                row = rows[index + 1]
            if row is not None and row != number:
                number, current = row, self._rows[row]
            elif current is None or self._starts_a_row(line, current, is_skipped=row is None):
                self._added[number].append(current := self._empty_row())
            self._lines[id(current)].append(line)
            self._put_line(line, current, self._rows[max(number - 1, 0) : number + 2])
        return [word for line in (*lines[:first], *lines[last + 1 :]) for word in line.words]

    def _is_row(self, line: Line) -> bool:
        """Whether a line has words that stand apart in several columns, as a sentence has not."""
        pairs = pairwise(line.words)
        return any(
            b.start - a.end > line.size and self._column(a) != self._column(b) for a, b in pairs
        )

    @staticmethod
    def _is_nearer_below(lines: list[Line], rows: list[int | None], index: int) -> bool:
        if index + 1 == len(lines) or rows[index + 1] is None:
            return False
        above, own, below = (line.baseline for line in lines[index - 1 : index + 2])
        return below - own < 0.8 * (own - above)

    def _starts_a_row(self, line: Line, row: list[Cell], *, is_skipped: bool) -> bool:
        """Whether a line holds words that its row's cells lack, beneath words that they have."""
        cells = [(word, row[self._column(word)]) for word in line.words]
        strays = [
            (w, c)
            for w, c in cells
            if c.words and not any(self._wants(o, w) for o in row if o is c or not is_number(w))
        ]
        if any(is_number(word) and all(map(is_number, cell.words)) for word, cell in strays):
            return True
        is_wholly_stray = len(strays) == len(cells) and line.words[0].text[0].isupper()
        return is_skipped and is_wholly_stray

    def _column(self, word: Word) -> int:
        return next(column.number for column in self._columns if middle(word) <= column.end)

    def _wants(self, cell: Cell, word: Word) -> bool:
        return bool(self._wanted.get(cell, Counter()) & bag_of(word.text))

    def _distance(self, cell: Cell, word: Word) -> float:
        own = [column for column in self._columns if column.number in cell.columns]
        if not own:
            return word.size
        return max(min(c.start for c in own) - word.end, word.start - max(c.end for c in own), 0)

    def _put_line(self, line: Line, row: list[Cell], near: list[list[Cell]]) -> None:
        last: tuple[Word, Cell] | None = None
        for word in line.words:
            beneath = row[self._column(word)]
            is_joined = last is not None and word.start - last[0].end < 0.45 * line.size
            # Text may run over into the next column, but a figure belongs where it stands.
            reach = 0 if is_number(word) and not is_joined else 4 * line.size
            choices = [last[1]] if last and is_joined and not is_number(word) else []
            choices += [beneath, *(cell for cell in row if self._distance(cell, word) <= reach)]
            if not is_number(word):
                choices += [other[self._column(word)] for other in near]
            cell = next((cell for cell in choices if self._wants(cell, word)), None)
            if last and cell is last[1] and word.start - last[0].end > line.size:
                cell = beneath  # the model ran two cells together
            if cell is None:
                self._unexpected.add(word)
                is_part = (
                    last
                    and is_joined
                    and (word.start - last[0].end < 0.1 * line.size or not is_number(word))
                )
                cell = last[1] if last and is_part else beneath
            self._put(word, cell)
            last = word, cell

    def put_slanted(self, word: Word, angle: int) -> None:
        """A word that runs another way than the rows, as in a narrow heading."""
        box = to_level(word.box, angle)
        level = replace(word, start=box.left, end=box.right)

        def distance(row: list[Cell]) -> float:
            lines = self._lines[id(row)]
            return min((abs(line.baseline - box.centre[1]) for line in lines), default=float("inf"))

        cells = [row[self._column(level)] for row in sorted(self._rows, key=distance)]
        others = sorted(self._wanted, key=lambda cell: self._distance(cell, level))
        self._put(word, next((c for c in (*cells, *others) if self._wants(c, word)), cells[0]))

    def _put(self, word: Word, cell: Cell) -> None:
        cell.words.append(word)
        self._wanted[cell] = self._wanted.get(cell, Counter()) - bag_of(word.text)

    def crowded(self) -> Iterator[Cell]:
        for cell in self._wanted:
            for word, other in pairwise(sorted(cell.words, key=middle)):
                is_apart = other.start - word.end > word.size and word.baseline == other.baseline
                strays = self._unexpected.intersection((word, other))
                if is_apart and any(map(is_number, strays)):
                    yield cell
                    break

    def finish(self, box: Box, angle: int) -> list[Cell]:
        """The cells, renumbered for the rows that were added and for those that do not exist."""
        rows = list(self._added[-1])
        for number, row in enumerate(self._rows):
            is_real = self._lines[id(row)] or any(c.words and c.rows.start == number for c in row)
            rows += [row] * bool(is_real or not any(cell.runs for cell in row))
            for added in self._added[number]:
                below = self._rows[number + 1] if number + 1 < len(self._rows) else []
                for column, cell in enumerate(row):
                    if cell in below:  # it spans the added row too
                        cell.words += added[column].words
                        added[column] = cell
                rows.append(added)
        spans: dict[Cell, list[int]] = defaultdict(list)
        level = to_level(box, angle)
        for number, row in enumerate(rows):
            lines = self._lines[id(row)]
            for cell in dict.fromkeys(row):
                spans[cell].append(number)
                own = [column for column in self._columns if column.number in cell.columns]
                if lines and not cell.place:
                    top, bottom = (
                        lines[0].baseline - lines[0].size,
                        lines[-1].baseline + 0.3 * lines[0].size,
                    )
                    left = max(min((c.start for c in own), default=level.left), level.left - 20)
                    right = min(max((c.end for c in own), default=level.right), level.right + 20)
                    cell.place = to_page(Box(left, top, max(left, right), bottom), angle)
        for cell, own_rows in spans.items():
            cell.cell.start_row_offset_idx = own_rows[0]
            cell.cell.end_row_offset_idx = own_rows[-1] + 1
            cell.cell.row_span = len(own_rows)
        return list(spans)
