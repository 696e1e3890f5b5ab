"""Guesses from a model's own multi-token prediction (MTP) layers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vlmkit.engine.cache import Cache
from vlmkit.engine.device import Device
from vlmkit.engine.drafts import Guess
from vlmkit.engine.layout import Chunk, Indexes, Shape, lay_out
from vlmkit.models.export import Export
from vlmkit.models.shapes import DecoderShape
from vlmkit.models.weights import Floats


@dataclass
class _Trail:
    """What the decoder has read of a page, and made of it, by position."""

    tokens: Indexes
    states: Floats
    seen: int = 0
    """Positions that the MTP layers have read."""


class Mtp:
    def __init__(self, export: Export, shape: DecoderShape, device: Device, length: int) -> None:
        self._session, self._shape = device.session(export.graph("mtp")), shape
        layers = range(shape.num_hidden_layers, shape.num_hidden_layers + shape.num_mtp_layers)
        self.cache = Cache(self._session, device, shape, layers, length)
        self._trails: dict[int, _Trail] = {}

    def follow(self, chunks: Sequence[Chunk], states: Floats) -> None:
        """Keep what the decoder made of these chunks. One without a past starts a page."""
        for row, past, tokens in chunks:
            if not past:
                size = self.cache.capacity, self._shape.hidden_size
                self._trails[row] = _Trail(np.empty(size[0], np.int32), np.empty(size, np.float32))
            trail, count = self._trails[row], len(tokens)
            trail.tokens[past : past + count] = tokens
            trail.states[past : past + count], states = states[:count], states[count:]

    def forget(self, row: int) -> None:
        self._trails.pop(row, None)

    def guess(self, chunks: Sequence[Chunk]) -> list[list[Guess]]:
        """What follows each chunk's first token, which the decoder has yet to read."""
        unread, states = [], []
        for row, past, tokens in chunks:
            trail = self._trails[row]
            trail.tokens[past] = tokens[0]
            # The last positions were read with guesses for the tokens after them.
            start = max(0, min(trail.seen, past - 1) - self._shape.num_mtp_layers + 1)
            unread.append(Chunk(row, start, trail.tokens[start + 1 : past + 1].tolist()))
            states.append(trail.states[start:past])
            trail.seen = past

        shape = Shape.of(unread)
        inputs = lay_out(unread, shape) | {
            "states": np.concatenate(states),
            "wanted": np.cumsum([*map(len, states)], dtype=np.int32) - 1,
            "bound": np.array(max(chunk.past for chunk in unread) + shape.width, np.int32),
        }
        binding = self._session.io_binding()
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        for name in ("best", "odds"):
            binding.bind_output(name)
        self.cache.bind(binding, shape.first_row, shape.rows)
        self._session.run_with_iobinding(binding)
        best, odds = (output.numpy().tolist() for output in binding.get_outputs()[:2])
        return [list(zip(*page, strict=True)) for page in zip(best, odds, strict=True)]
