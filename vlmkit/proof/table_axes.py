"""Where the rows and columns of the model's table lie on the page, by the words that both have."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from vlmkit.pages.layer import Word
from vlmkit.proof.lines import Line
from vlmkit.proof.spelling import fold, tokens

Bag = Counter[str]
LINE_COST = 0.01
"""Keeps a row from taking lines that it has no word of."""
MOST_IDLE_LINES = 3


def bag_of(text: str) -> Bag:
    """A cell such as a dash has no letters, and counts as it is."""
    parts = (part for part in text.split() if part.strip("."))  # rows of dots only lead the eye
    return Counter(token for part in parts for token in tokens(part) or [fold(part)])


def bag_of_words(words: Iterable[Word]) -> Bag:
    return bag_of(" ".join(word.text for word in words))


def match_rows(rows: Sequence[Bag], lines: Sequence[Line]) -> list[int | None]:
    """Each line's row, such that rows take consecutive lines and share the most text with them."""
    printed = [bag_of_words(line.words) for line in lines]
    # For each number of lines used: the best score, and each row's lines that gave it.
    best: list[tuple[float, tuple[object, ...]]] = [(0.0, ())] * (len(lines) + 1)
    for row, wanted in enumerate(rows):
        after = list(best)
        for start, first in enumerate(printed):
            if wanted.keys().isdisjoint(first):
                continue
            (score, path), left, idle = best[start], dict(wanted), 0
            for end in range(start, len(lines)):
                gain = _take(left, printed[end])
                idle = 0 if gain else idle + 1
                score += gain - LINE_COST
                if score > after[end + 1][0]:
                    after[end + 1] = score, (path, row, start, end + 1)
                if idle > MOST_IDLE_LINES or not left:
                    break
        for end in range(len(lines)):
            after[end + 1] = max(after[end], after[end + 1], key=lambda found: found[0])
        best = after
    found: list[int | None] = [None] * len(lines)
    step = best[-1][1]
    while step:
        step, row, start, end = step  # type: ignore[assignment]
        found[start:end] = [row] * (end - start)
    return found


def _take(left: dict[str, int], line: Bag) -> int:
    gain = 0
    for token in left.keys() & line.keys():
        count = min(left[token], line[token])
        gain += count * len(token)
        left[token] -= count
        if not left[token]:
            del left[token]
    return gain


class Column(NamedTuple):
    number: int
    start: float
    end: float


def find_columns(anchors: Iterable[tuple[Word, int]]) -> list[Column]:
    """From left to right, with no gaps. An anchor is a word with the model's column for it."""
    by_column: dict[int, list[Word]] = defaultdict(list)
    for word, column in anchors:
        by_column[column].append(word)
    numbers = sorted(by_column, key=lambda number: median(map(middle, by_column[number])))
    edges = [-float("inf")]
    for left, right in pairwise(numbers):
        edges.append(max(edges[-1], _boundary(by_column[left], by_column[right])))
    edges.append(float("inf"))
    return [Column(n, *span) for n, span in zip(numbers, pairwise(edges), strict=False)]


def _boundary(left: list[Word], right: list[Word]) -> float:
    """The place that leaves the fewest words on the wrong side, since the model slips too."""
    ordered = sorted([(middle(w), -1) for w in left] + [(middle(w), 1) for w in right])
    starts, ends = sorted(w.start for w in (*left, *right)), sorted(w.end for w in (*left, *right))
    errors, choices, size = len(left), [], left[0].size
    for (place, side), (following, _) in pairwise(ordered):
        errors += side
        # The model's slips can make a place inside a column of figures look best.
        aim = (place + following) / 2
        crossed = bisect_left(starts, aim) - bisect_right(ends, aim)
        is_gutter = following - place > size
        choices.append((errors + crossed * (not is_gutter), place - following, place, following))
    *_, low, high = min(choices)
    end = max((word.end for word in left if middle(word) <= low), default=low)
    start = min((word.start for word in right if middle(word) >= high), default=high)
    return min(max((end + start) / 2, low), high)


def middle(word: Word) -> float:
    return (word.start + word.end) / 2
