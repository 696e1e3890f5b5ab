"""Laying several pages' new tokens out as a graph's inputs."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Indexes = NDArray[np.int32]


class Chunk(NamedTuple):
    """New tokens for one row, after the `past` ones that it keeps."""

    row: int
    past: int
    tokens: Sequence[int]


class Shape(NamedTuple):
    first_row: int
    rows: int
    width: int
    tokens: int
    wanted: int

    @classmethod
    def of(cls, chunks: Sequence[Chunk]) -> "Shape":
        """The smallest that holds these chunks, with every token wanted."""
        rows, sizes = [chunk.row for chunk in chunks], [len(chunk.tokens) for chunk in chunks]
        return cls(min(rows), max(rows) - min(rows) + 1, max(sizes), sum(sizes), sum(sizes))


def reach(chunks: Sequence[Chunk], shape: Shape) -> int:
    """The longest row's length after a pass, with its padding."""
    return max(chunk.past for chunk in chunks) + shape.width


def lay_out(chunks: Sequence[Chunk], shape: Shape) -> dict[str, Indexes]:
    """The graph's index inputs. Padding repeats the first token, and its results go unread."""
    rows = np.array([chunk.row - shape.first_row for chunk in chunks])
    sizes = np.array([len(chunk.tokens) for chunk in chunks])
    packed = np.arange(sizes.sum())
    places = packed + np.repeat(rows * shape.width - (sizes.cumsum() - sizes), sizes)

    tokens, collect = np.zeros(shape.tokens, np.int32), np.full(shape.tokens, places[0], np.int32)
    tokens[: len(packed)] = list(chain.from_iterable(chunk.tokens for chunk in chunks))
    collect[: len(packed)] = places
    spread = np.zeros((shape.rows, shape.width), np.int32)
    spread.flat[places] = packed
    counts, ends = np.zeros(shape.rows, np.int32), np.zeros(shape.rows, np.int32)
    counts[rows] = sizes
    ends[rows] = sizes + [chunk.past - 1 for chunk in chunks]
    return {
        "tokens": tokens,
        "spread": spread,
        "collect": collect,
        "counts": counts,
        "ends": ends,
        "wanted": np.arange(shape.wanted, dtype=np.int32),
    }
