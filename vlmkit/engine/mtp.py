"""Guesses from a model's own multi-token prediction (MTP) layers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from vlmkit.engine.cache import Cache
from vlmkit.engine.device import Device
from vlmkit.engine.drafts.odds import Guess
from vlmkit.engine.layout import Chunk, Indexes, Shape, lay_out, reach
from vlmkit.models.decoder import MAX_WIDTH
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
    """The layers load, and read a page, only when guesses are first asked for."""

    def __init__(self, export: Export, shape: DecoderShape, device: Device, length: int) -> None:
        self._session = cache(partial(device.session, export.graph("mtp")))
        self._shape, self._part = shape, device.tuning.prefill_width
        layers = range(shape.num_hidden_layers, shape.num_hidden_layers + shape.num_mtp_layers)
        self.cache = Cache(device, shape, layers, length)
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
            trail.seen = min(trail.seen, past)

    def forget(self, row: int) -> None:
        self._trails.pop(row, None)

    def guess(self, chunks: Sequence[Chunk]) -> dict[int, list[Guess]]:
        """By row, what follows each chunk's first token, which the decoder has yet to read."""
        for row, past, tokens in chunks:
            trail = self._trails[row]
            trail.tokens[past] = tokens[0]
            # Alone, since a pass pads all rows to its widest, and caches have little room for that.
            while past - trail.seen > MAX_WIDTH:
                self._read({row: min(trail.seen + self._part, past - 1)})
        return self._read({chunk.row: chunk.past for chunk in chunks})

    def _read(self, ends: dict[int, int]) -> dict[int, list[Guess]]:
        """Read each row up to its end, and guess from there."""
        unread, states = [], []
        for row, end in ends.items():
            trail = self._trails[row]
            # The last positions were read with guesses for the tokens after them.
            start = max(0, min(trail.seen, end - 1) - self._shape.num_mtp_layers + 1)
            unread.append(Chunk(row, start, trail.tokens[start + 1 : end + 1].tolist()))
            states.append(trail.states[start:end])
            trail.seen = end

        shape, session = Shape.of(unread), self._session()
        inputs = lay_out(unread, shape) | {
            "states": np.concatenate(states),
            "wanted": np.cumsum([*map(len, states)], dtype=np.int32) - 1,
            "bound": np.array(reach(unread, shape), np.int32),
        }
        binding = session.io_binding()
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        for name in ("best", "odds"):
            binding.bind_output(name)
        self.cache.bind(binding, shape.first_row, shape.rows)
        session.run_with_iobinding(binding)
        best, odds = (output.numpy().tolist() for output in binding.get_outputs()[:2])
        pages = zip(ends, best, odds, strict=True)
        return {row: list(zip(*page, strict=True)) for row, *page in pages}
