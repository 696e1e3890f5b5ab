"""Giving each of a page's words to exactly one block."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from vlmkit.geometry import Box
from vlmkit.pages.layer import Word
from vlmkit.proof.blocks import Block
from vlmkit.proof.lines import adjoin, box_of, find_segments, to_level
from vlmkit.proof.spelling import fold

SLACK = 0.35
"""How far a line may lie outside its box, in ems."""
TELLING_LENGTH = 12
"""This many characters are unlikely to stand in a block's text by chance."""

Segment = list[Word]


def place_words(words: Sequence[Word], blocks: Sequence[Block]) -> list[Word]:
    """Fill each block's `words`. Gives those that belong to none."""
    segments = find_segments(words)
    texts = {block: fold(block.text) for block in blocks if block.kind == "text"}
    places = [(block, box) for block in blocks for box in block.boxes]
    boxes = np.array([box for _, box in places]).reshape(-1, 4)
    owners: dict[Word, Block] = {}
    for segment in segments:
        spelled = fold("".join(word.text for word in segment))
        shares = _shares(box_of(segment), segment[0].size, boxes)
        near = [(places[n][0], shares[n]) for n in np.flatnonzero(shares > 0.25).tolist()]
        # What the model wrote in a block says more than a box that may be a line off.
        is_telling = len(spelled) >= TELLING_LENGTH
        written = [block for block, text in texts.items() if is_telling and spelled in text]
        if near and (len(written) != 1 or any(b.kind != "text" and s > 0.8 for b, s in near)):
            owner = max(near, key=lambda found: found[1] + (found[0] in written))[0]
            owners |= _split(segment, owner, [block for block, _ in near], places, boxes)
        elif written:
            owners |= dict.fromkeys(segment, written[0])
    _fill_unlocated([block for block in texts if not block.boxes], words, owners)
    _attach_neighbours(segments, owners)
    for table in (block for block in blocks if block.kind == "table" and block.boxes):
        _attach_rows([segment for segment in segments if segment[0] not in owners], table, owners)
    for word in words:
        if word in owners:
            owners[word].words.append(word)
    return [word for word in words if word not in owners]


def _shares(box: Box, size: float, boxes: np.ndarray) -> np.ndarray:
    """How much of a box lies in each of these. Of two that hold it, the smaller has a bit more."""

    def inside(margin: float) -> np.ndarray:
        own = np.array(box.grown(0.01))
        sides = np.minimum(boxes[:, 2:] + margin, own[2:]) - np.maximum(
            boxes[:, :2] - margin, own[:2]
        )
        return np.asarray(sides.clip(0).prod(1) / (own[2:] - own[:2]).prod())

    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    loosely = inside(SLACK * size)
    return np.asarray(
        loosely * (0.7 + 0.15 * inside(0) + 0.15 * np.sqrt((box.area + 1) / (areas + box.area + 1)))
    )


def _split(
    segment: Segment,
    owner: Block,
    near: list[Block],
    places: list[tuple[Block, Box]],
    boxes: np.ndarray,
) -> dict[Word, Block]:
    """A segment may run on into the box beside its own, as a value does after its key."""
    found = dict.fromkeys(segment, owner)
    for word in segment:
        if any(word.box.gap(box) == 0 for box in owner.boxes) and (
            len(near) == 1 or any(word.box.within(box) == word.box for box in owner.boxes)
        ):
            continue
        shares = _shares(word.box, word.size, boxes)
        own = max(share for (block, _), share in zip(places, shares, strict=True) if block is owner)
        if own < 0.2 and shares.max() > 0.6:
            found[word] = places[int(shares.argmax())][0]
    return found


def _fill_unlocated(blocks: list[Block], words: Sequence[Word], owners: dict[Word, Block]) -> None:
    """A block without a box takes the free words that spell its text."""
    free = [word for word in words if word not in owners] if blocks else []
    for block in (block for block in blocks if block not in owners.values()):
        wanted = fold(block.text)
        for start in range(len(free)):
            end, spelled = start, ""
            while end < len(free) and wanted.startswith(longer := spelled + fold(free[end].text)):
                end, spelled = end + 1, longer
            if wanted and spelled == wanted:
                owners |= dict.fromkeys(free[start:end], block)
                del free[start:end]
                break


def _attach_neighbours(segments: list[Segment], owners: dict[Word, Block]) -> None:
    """A box that is a line too short, or that leaves out a list's marker, still gets those."""
    placed: dict[Block, list[Segment]] = defaultdict(list)
    for segment in segments:
        if (owner := owners.get(segment[0])) and owner.kind in ("text", "formula"):
            placed[owner].append(segment)
    for segment in (segment for segment in segments if segment[0] not in owners):
        box, reach = box_of(segment), 3 * segment[0].size
        near = [
            (box.gap(box_of(other)) + 2 * abs(other[0].baseline - segment[0].baseline), block)
            for block, own in placed.items()
            if any(box.gap(edge) < reach for edge in block.boxes)
            for other in own
            if adjoin(other, segment)
        ]
        if near:
            owners |= dict.fromkeys(segment, min(near, key=lambda found: found[0])[1])


def _attach_rows(free: list[Segment], table: Block, owners: dict[Word, Block]) -> None:
    """A table's box may end a few rows early. Lines that are no rows are given back later."""
    box = Box.around(table.boxes)
    for segment in sorted(free, key=lambda segment: box_of(segment).gap(box)):
        own, size, angle = box_of(segment), segment[0].size, segment[0].angle
        level, around = to_level(own, angle), to_level(box, angle).grown(size)
        if own.gap(box) < 2 * size and around.left < level.left and level.right < around.right:
            owners |= dict.fromkeys(segment, table)
            box = Box.around([box, own])
