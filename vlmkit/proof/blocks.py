"""A page's elements, each with the words that the model wrote and those that lie in its box."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from docling_core.types.doc import (
    DocItem,
    DoclingDocument,
    FormItem,
    FormulaItem,
    GraphCell,
    InlineGroup,
    KeyValueItem,
    NodeItem,
    PictureItem,
    RichTableCell,
    TableCell,
    TableItem,
    TextItem,
)

from vlmkit.geometry import Box
from vlmkit.pages.layer import WORD, Word

Run = TextItem | TableCell | GraphCell
SLACK = 0.004
"""How far a word may lie outside its box, as a share of the page: two cells of the grid."""

_LATEX = re.compile(r"\$[^$]*[\\^_{][^$]*\$|\S*(?:\\[a-zA-Z]{2}|[_^]\{)\S*")


class Token(NamedTuple):
    """A word of the model's."""

    text: str
    run: Run | None
    """None where it must stay as it is, as in a formula."""
    start: int = 0


@dataclass(eq=False)
class Block:
    item: NodeItem
    kind: Literal["text", "cells", "figure"]
    """A figure is a picture or a formula: the words inside it are its own affair."""
    boxes: list[Box]
    tokens: list[Token] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)


def find_blocks(document: DoclingDocument) -> list[Block]:
    """In reading order."""
    return list(_blocks(document.body, document, None))


def boxes_of(document: DoclingDocument) -> list[Box]:
    return [box for block in find_blocks(document) for box in block.boxes]


def _blocks(node: NodeItem, document: DoclingDocument, owner: Block | None) -> Iterator[Block]:
    """The blocks that start at or below a node. Runs of inline text join their `owner`."""
    children = [child.resolve(document) for child in node.children]
    boxes = [Box(*p.bbox.as_tuple()) for p in node.prov] if isinstance(node, DocItem) else []
    if isinstance(node, InlineGroup):
        if owner is None:
            yield (owner := Block(node, "text", []))
        for child in children:
            if isinstance(child, TextItem):
                owner.boxes += [Box(*prov.bbox.as_tuple()) for prov in child.prov]
                owner.tokens += _tokens(child)
            else:
                yield from _blocks(child, document, owner)
        return
    owner = None
    if isinstance(node, PictureItem | FormulaItem):
        yield Block(node, "figure", boxes)
    elif isinstance(node, TextItem):
        marker = [Token(text, None) for text in getattr(node, "marker", "").split()]
        yield (owner := Block(node, "text", boxes, [*marker, *_tokens(node)]))
    elif isinstance(node, TableItem):
        cells = node.data.table_cells
        yield Block(node, "cells", boxes, [token for cell in cells for token in _tokens(cell)])
        inside = {cell.ref.cref for cell in cells if isinstance(cell, RichTableCell)}
        children = [child for child in children if child.self_ref not in inside]
    elif isinstance(node, KeyValueItem | FormItem):
        fields = node.graph.cells
        boxes += [Box(*cell.prov.bbox.as_tuple()) for cell in fields if cell.prov]
        yield Block(node, "cells", boxes, [token for cell in fields for token in _tokens(cell)])
    for child in children:
        yield from _blocks(child, document, owner)


def _tokens(run: Run) -> Iterator[Token]:
    is_fixed = isinstance(run, FormulaItem | RichTableCell)
    latex = {place for match in _LATEX.finditer(run.text) for place in range(*match.span())}
    for match in WORD.finditer(run.text):
        is_free = not is_fixed and latex.isdisjoint(range(*match.span()))
        yield Token(match[0], run if is_free else None, match.start())


def share_out(
    words: Sequence[Word], blocks: Sequence[Block], page_size: tuple[float, float]
) -> list[Block | None]:
    """Give each word to the block whose box holds it. Gives each word's block."""
    places = [(b, box) for b in blocks if b.tokens or b.kind == "figure" for box in b.boxes]
    owners: list[Block | None] = [None] * len(words)
    if places:
        boxes, slack = np.array([box for _, box in places]), SLACK * max(page_size)
        # The nearest box wins, and of those that hold the word, the smallest.
        sizes = (boxes[:, 2:] - boxes[:, :2]).prod(1) / np.prod(page_size) * slack / 100
        for index, word in enumerate(words):
            centre = np.add(word.box[:2], word.box[2:]) / 2
            distances = np.maximum(boxes[:, :2] - centre, centre - boxes[:, 2:]).max(1).clip(0)
            if distances[nearest := (distances + sizes).argmin()] <= slack:
                owners[index] = places[nearest][0]

    # A box that is too narrow still holds the rest of its lines.
    steps = [(a, b) for a, b in pairwise(range(len(words))) if _adjoin(words[a], words[b])]
    for known, other in [*steps, *((b, a) for a, b in reversed(steps))]:
        owners[other] = owners[other] or owners[known]
    for word, owner in zip(words, owners, strict=True):
        if owner:
            owner.words.append(word)
    return owners


def _adjoin(first: Word, second: Word) -> bool:
    return second.space != "\n" and first.box.gap(second.box) < 1.5 * min(first.size, second.size)
