"""Mending the columns of the model's table, where white gutters between figures contradict them.

The model leaves out a column, or shifts a heading, far more often than it mistakes a row.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

from vlmkit.pages.layer import Word
from vlmkit.proof.lattice import NARROW_GUTTER
from vlmkit.proof.lines import Line, find_lines
from vlmkit.proof.table_axes import bag_of_words
from vlmkit.proof.tables import Cell, TiedTable, empty_cell

Span = tuple[float, float]


@dataclass(eq=False)
class _Phrase:
    """Words with no gutter between them."""

    words: list[Word]
    cell: Cell
    """The model's."""
    rows: range
    columns: range = range(0)

    @property
    def span(self) -> Span:
        return min(word.start for word in self.words), max(word.end for word in self.words)


def mend_columns(table: TiedTable) -> TiedTable:
    """The same table, unless it is one of figures whose places give other columns."""
    owners = {word: cell for cell in table.cells for word in cell.words}
    if len({word.angle for word in owners}) != 1:
        return table
    lines = [_phrases(line, owners) for line in find_lines([*owners])]
    if not (columns := _find_columns(lines)):
        return table
    lines = [[part for own in line for part in _parted(own, owners, columns)] for line in lines]
    phrases = [phrase for line in lines for phrase in line]
    for phrase in phrases:
        phrase.columns = _beneath(phrase.span, columns)
    _part_rows(lines)
    if not _contradicts(phrases, owners) or not (cells := _cells(phrases, columns, table.cells)):
        return table
    return TiedTable(cells, table.outside, table.is_sound)


def _phrases(line: Line, owners: dict[Word, Cell]) -> list[_Phrase]:
    groups = [line.words[:1]]
    for word in line.words[1:]:
        last, cell = groups[-1], owners[word]
        # What the model wrote into one cell, such as a figure and its error, stays there.
        is_one = owners[last[-1]] is cell and not bag_of_words([*last, word]) - cell.bag
        if word.start - max(own.end for own in last) > NARROW_GUTTER * line.size and not is_one:
            groups.append([])
        groups[-1].append(word)
    rows = Counter(owners[word].rows for word in line.words if len(owners[word].rows) == 1)
    cells = [Counter(map(owners.__getitem__, own)).most_common(1)[0][0] for own in groups]
    return [
        _Phrase(words, cell, rows.most_common(1)[0][0] if len(cell.rows) == 1 else cell.rows)
        for words, cell in zip(groups, cells, strict=True)
    ]


def _parted(phrase: _Phrase, owners: dict[Word, Cell], columns: list[Span]) -> list[_Phrase]:
    """A full cell comes close to the next, and the model may run two headings together."""
    groups = [phrase.words[:1]]
    for last, word in pairwise(phrase.words):
        is_apart = (
            word.start - last.end > NARROW_GUTTER * word.size and len(owners[word].columns) == 1
        )
        if is_apart or owners[word] is not owners[last]:
            groups.append([])
        groups[-1].append(word)
    parts: list[_Phrase] = []
    for own in groups:
        cell = owners[own[0]]
        is_own = len(cell.rows) > 1 or len(phrase.rows) > 1
        part = _Phrase(own, cell, cell.rows if is_own else phrase.rows)
        beneath = _overlapping(part.span, columns)
        if parts and (not beneath or beneath[0] in _overlapping(parts[-1].span, columns)):
            return [phrase]
        parts.append(part)
    return parts


def _find_columns(lines: list[list[_Phrase]]) -> list[Span]:
    """From the fullest lines that have figures. Other lines may add a column of labels."""
    rows = [own for own in lines if 2 * sum(map(_has_digit, own[1:])) >= len(own) - 1 > 0]
    counts = Counter(map(len, rows))
    width = max((width for width, count in counts.items() if count > 1), default=0)
    full = [own for own in rows if len(own) == width]
    columns = [_around([phrase.span for phrase in own]) for own in zip(*full, strict=True)]
    if any(one[1] >= other[0] for one, other in pairwise(columns)):
        return []
    spans = (phrase.span for own in lines for phrase in own if own not in full)
    for span in sorted(spans, key=lambda span: span[1] - span[0]) if columns else ():
        if span[1] < columns[0][0] or span[0] > columns[-1][1]:
            columns = sorted([*columns, span])
        elif len(met := _overlapping(span, columns)) == 1 and met[0] in (0, len(columns) - 1):
            columns[met[0]] = _around([span, columns[met[0]]])
    return columns * all(len(own) <= len(columns) for own in lines)


def _has_digit(phrase: _Phrase) -> bool:
    return any(character.isdigit() for word in phrase.words for character in word.text)


def _around(spans: Sequence[Span]) -> Span:
    return min(start for start, _ in spans), max(end for _, end in spans)


def _overlapping(span: Span, columns: list[Span]) -> list[int]:
    return [n for n, (start, end) in enumerate(columns) if start < span[1] and span[0] < end]


def _beneath(span: Span, columns: list[Span]) -> range:
    """What stands in a gutter belongs to the columns on both sides."""
    after = sum(end <= span[0] for _, end in columns)
    met = _overlapping(span, columns) or [after - 1, after]
    return range(met[0], met[-1] + 1)


def _part_rows(lines: list[list[_Phrase]]) -> None:
    """A cell that has a line level with each of its rows is as many cells."""
    level: dict[tuple[Cell, int], list[tuple[_Phrase, range]]] = defaultdict(list)
    for line in lines:
        for rows in {phrase.rows for phrase in line if len(phrase.rows) == 1}:
            for phrase in (phrase for phrase in line if len(phrase.rows) > 1):
                level[phrase.cell, phrase.columns.start].append((phrase, rows))
    for (cell, _), own in level.items():
        if [rows.start for _, rows in own] == list(cell.rows) and not cell.cell.column_header:
            for phrase, rows in own:
                phrase.rows = rows


def _contradicts(phrases: list[_Phrase], owners: dict[Word, Cell]) -> bool:
    narrow = (p for p in phrases if len(p.columns) == len(p.cell.columns) == 1)
    pairs = {(phrase.columns.start, phrase.cell.columns.start) for phrase in narrow}
    return any(len(set(side)) < len(pairs) for side in zip(*pairs, strict=True)) or any(
        phrase.rows != phrase.cell.rows or any(owners[w] is not phrase.cell for w in phrase.words)
        for phrase in phrases
    )


def _cells(phrases: list[_Phrase], columns: list[Span], given: list[Cell]) -> list[Cell]:
    """None of them if two would overlap."""
    taken: dict[tuple[int, int], _Phrase] = {}
    for phrase in sorted(_joined(phrases), key=lambda phrase: len(phrase.rows)):
        free = [r for r in phrase.rows if not any((r, c) in taken for c in phrase.columns)]
        if not free or len(free) <= free[-1] - free[0]:
            return []
        phrase.rows = range(free[0], free[-1] + 1)
        taken |= dict.fromkeys(product(phrase.rows, phrase.columns), phrase)
    placed = list(dict.fromkeys(taken.values()))
    for phrase in (phrase for phrase in placed if len(phrase.cell.columns) > 1):
        phrase.columns = _widened(phrase, columns, taken)
        taken |= dict.fromkeys(product(phrase.rows, phrase.columns), phrase)
    numbers = {p.cell.columns.start: p.columns.start for p in placed if len(p.cell.columns) == 1}
    drawn = {(c.rows.start, numbers.get(c.columns.start)): c for c in given if not c.words}
    header = {row for cell in given if cell.cell.column_header for row in cell.rows}
    cells = [_cell(phrase.cell, phrase.rows, phrase.columns, phrase.words) for phrase in placed]
    for row, column in product(range(max(c.rows.stop for c in given)), range(len(columns))):
        if (row, column) not in taken:
            like = drawn.get((row, column), given[0])
            cells.append(_cell(like, range(row, row + 1), range(column, column + 1), []))
    for cell in cells:
        cell.cell.column_header = cell.rows.start in header
    return sorted(cells, key=lambda cell: (cell.rows.start, cell.columns.start))


def _joined(phrases: list[_Phrase]) -> Iterator[_Phrase]:
    """The lines of one cell."""
    rows: dict[range, list[_Phrase]] = defaultdict(list)
    for phrase in sorted(phrases, key=lambda phrase: phrase.columns.start):
        own = rows[phrase.rows]
        if own and phrase.columns.start < (last := own[-1]).columns.stop:
            last.words += phrase.words
            last.columns = range(last.columns.start, max(last.columns.stop, phrase.columns.stop))
        else:
            own.append(phrase)
    yield from (phrase for own in rows.values() for phrase in own)


def _widened(phrase: _Phrase, columns: list[Span], taken: dict[tuple[int, int], _Phrase]) -> range:
    """The free columns that a heading is centred on or starts at, about as many as it had."""
    (start, end), size = phrase.span, phrase.words[0].size

    def misfit(own: range) -> float:
        left, right = columns[own[0]][0], columns[own[-1]][1]
        offset = min(abs(start + end - left - right) / 2, abs(start - left))
        return offset / size + 0.3 * abs(len(own) - len(phrase.cell.columns))

    ends = product(range(phrase.columns.start + 1), range(phrase.columns.stop, len(columns) + 1))
    choices = (
        own
        for own in (range(*pair) for pair in ends)
        if all(taken.get(place, phrase) is phrase for place in product(phrase.rows, own))
    )
    return min(choices, key=misfit)


def _cell(like: Cell, rows: range, columns: range, words: list[Word]) -> Cell:
    """It keeps the model's text only if that was for the same words."""
    cell = empty_cell(rows, columns)
    cell.row_header = like.cell.row_header and not columns.start
    cell.row_section = like.cell.row_section and bool(words)
    is_same = set(words) == set(like.words) and rows.start in like.rows
    return Cell(cell, like.runs * is_same, words, like.place if is_same else None)
