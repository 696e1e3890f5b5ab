"""Telling from a page's words that its layout is wrong."""

from collections import Counter
from itertools import pairwise

from docling_core.types.doc import DocItemLabel

from vlmkit.pages.layer import Word
from vlmkit.proof.lines import find_lines, find_segments
from vlmkit.proof.page import PageCheck

MOST_LEFT_OVER, MOST_LEFT_OVER_SHARE = 12, 0.04
LEAST_UNREAD = 2
"""Patches of text. The classifier takes a lone one of a drawing for text now and then."""
LEAST_ROWS = 4
"""Lines that have figures in columns are a table from this many on, or two with two columns."""


def find_contradiction(check: PageCheck) -> str | None:
    placed = sum(len(block.words) for block in check.blocks)
    level = Counter(word.angle for block in check.blocks for word in block.words).most_common(1)
    lost = sum(not level or word.angle == level[0][0] for word in check.leftovers)
    if lost > min(max(MOST_LEFT_OVER, MOST_LEFT_OVER_SHARE * placed), placed):
        return "words lie outside every region"
    texts = [block for block in check.blocks if block.kind == "text"]
    if sum(not block.words and block not in check.drawn for block in texts) > max(
        3, len(texts) / 4
    ):
        return "regions lie where there is nothing"
    prose = [b for b in texts if getattr(b.item, "label", None) != DocItemLabel.CODE]
    if _has_columns_of_figures([word for block in prose for word in block.words]):
        return "a table was taken for paragraphs"
    for block in prose:
        if _has_gutter(block.words):
            return "a region spans two columns"
    if check.count_unread() >= LEAST_UNREAD:
        return "drawn text lies outside every region"
    return None


def _has_columns_of_figures(words: list[Word]) -> bool:
    """Whether several lines have a figure that stands alone, after a gap, at one place."""
    edges: Counter[tuple[str, int]] = Counter()
    for line in find_lines(words):
        cells = find_segments(line.words)
        for cell in cells[1:]:
            text = "".join(word.text for word in cell)
            if len(cell) <= 2 and 2 * sum(map(str.isdigit, text)) > len(text):
                edges.update(
                    [("start", round(cell[0].start / 4)), ("end", round(cell[-1].end / 4))]
                )
    columns = Counter(side for (side, _), count in edges.items() if count > 1)
    return max(edges.values(), default=0) >= LEAST_ROWS or max(columns.values(), default=0) > 1


def _has_gutter(words: list[Word]) -> bool:
    """Whether a strip of white runs down through a block, with text on both sides."""
    lines = find_lines(words)
    if len(lines) < LEAST_ROWS:
        return False
    level = sorted((w for w in words if w.angle == lines[0].words[0].angle), key=lambda w: w.start)
    reach = level[0].end
    for index, (_, word) in enumerate(pairwise(level), 1):
        if word.start - reach > 0.8 * word.size and min(index, len(level) - index) > 1.5 * len(
            lines
        ):
            return True
        reach = max(reach, word.end)
    return False
