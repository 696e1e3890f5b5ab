"""Passes of the decoder graph over a cache with one row a page."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from vlmkit.engine.device import ELEMENT_TYPES, Device
from vlmkit.models.decoder import MAX_WIDTH, cache_names
from vlmkit.models.export import Export
from vlmkit.models.family import Family

CACHE_SHARE = 0.7
"""How much of a GPU's free memory the cache may take."""
UNCAPTURED = -1
CANDIDATES = 64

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


class Prediction(NamedTuple):
    """The likeliest successor of each wanted token, and its probability."""

    tokens: list[int]
    odds: list[float]


class Decoder:
    def __init__(
        self, export: Export, family: Family, device: Device, rows: int, length: int
    ) -> None:
        self.length = length
        self._device, self._names = device, cache_names(family.decoder)
        self._session = device.session(export.graph("decoder"), capture=True)
        self.provider: str = self._session.get_providers()[0]
        cache = next(i for i in self._session.get_inputs() if i.name.startswith("past_"))
        self._element_type = ELEMENT_TYPES[cache.type]
        shape = family.decoder
        self._row_shape = (shape.num_key_value_heads, length + MAX_WIDTH, shape.head_dim)
        self._row_bytes = math.prod(self._row_shape) * (4 if cache.type == "tensor(float)" else 2)
        width = family.feature_streams * shape.hidden_size
        self._no_features = device.upload(np.zeros((1, width), np.float32))
        self._graph_ids = 0
        if device.gpu:
            fitting = CACHE_SHARE * device.gpu.free_memory() / (self._row_bytes * len(self._names))
            rows = max(1, min(rows, int(fitting)))
        self.resize(rows)

    def resize(self, rows: int) -> None:
        """Start an empty cache with this many rows, or as many as memory holds."""
        self._buckets: dict[Shape, _Pass] = {}
        self._caches: list[tuple[object, int]] = []
        try:
            self._caches = [self._device.reserve(rows * self._row_bytes) for _ in self._names]
            self.rows = rows
        except MemoryError:
            if rows == 1:
                raise
        if not self._caches:  # out here, where the exception no longer holds what was reserved
            self.resize(rows // 2)

    def prefill(self, chunk: Chunk, features: ort.OrtValue, sources: Indexes) -> Prediction:
        """Read part of a prompt, and predict what follows it."""
        count = len(chunk.tokens)
        shape = Shape(chunk.row, 1, count, count, 1)
        inputs = lay_out([chunk], shape) | {"sources": sources}
        inputs["wanted"] = np.array([count - 1], np.int32)
        return self._bind(shape, inputs, features, chunk.past + count, UNCAPTURED).run()

    def candidates(self, chunk: Chunk) -> list[tuple[int, float]]:
        """The likeliest successors of one token, best first, with their probabilities."""
        shape = Shape(chunk.row, 1, 2, 1, 1)
        inputs = lay_out([chunk], shape)
        step = self._bind(shape, inputs, self._no_features, chunk.past + shape.width, UNCAPTURED)
        step.binding.bind_output("spectrum", "cpu")
        step.run()
        (odds,) = step.binding.get_outputs()[-1].numpy()
        return [(int(token), float(odds[token])) for token in np.argsort(-odds)[:CANDIDATES]]

    def step(self, chunks: Sequence[Chunk]) -> Prediction:
        """Predict what follows every token of every chunk."""
        rows = 1 + max(chunk.row for chunk in chunks)
        width = max(len(chunk.tokens) for chunk in chunks)
        count = sum(len(chunk.tokens) for chunk in chunks)
        if not self._device.tuning.bucketed:
            # A width of 1 has its own kernel, which rounds differently. In int8 that is enough
            # to make a page's text depend on its batch mates.
            width = max(width, 2)
            shape = Shape(0, rows, width, count, count)
            bound = max(chunk.past for chunk in chunks) + width
            inputs = lay_out(chunks, shape)
            return self._bind(shape, inputs, self._no_features, bound, UNCAPTURED).run()

        rows, count = min(_bucket(rows), self.rows), _bucket(max(count, 64))
        shape = Shape(0, rows, 1 if width == 1 else MAX_WIDTH, count, count)
        inputs = lay_out(chunks, shape)
        if shape in self._buckets:
            self._buckets[shape].update(inputs)
        else:
            self._graph_ids += 1
            bound = self._row_shape[1]
            bucket = self._bind(shape, inputs, self._no_features, bound, self._graph_ids)
            self._buckets[shape] = bucket
        return self._buckets[shape].run()

    def _bind(
        self,
        shape: Shape,
        inputs: dict[str, Indexes],
        features: ort.OrtValue,
        bound: int,
        graph_id: int,
    ) -> "_Pass":
        step = _Pass(self._session, self._device, inputs, graph_id)
        step.binding.bind_ortvalue_input("features", features)
        step.bind_bound(bound)
        # Past and present are the same rows, so attention appends to the cache in place.
        layout = (*self._device.place, self._element_type, (shape.rows, *self._row_shape))
        for name, (_, start) in zip(self._names, self._caches, strict=True):
            address = start + shape.first_row * self._row_bytes
            step.binding.bind_input(f"past_{name}", *layout, address)
            step.binding.bind_output(f"present_{name}", *layout, address)
        return step


class _Pass:
    """Fixed buffers for passes of one shape."""

    def __init__(
        self,
        session: ort.InferenceSession,
        device: Device,
        inputs: dict[str, Indexes],
        graph_id: int,
    ) -> None:
        self._session = session
        self._options = ort.RunOptions()
        self._options.add_run_config_entry("gpu_graph_id", str(graph_id))
        self.binding = session.io_binding()
        self._inputs = {name: device.upload(array) for name, array in inputs.items()}
        for name, value in self._inputs.items():
            self.binding.bind_ortvalue_input(name, value)
        self._best = device.allocate(inputs["wanted"].shape, np.int64)
        self._odds = device.allocate(inputs["wanted"].shape, np.float32)
        self.binding.bind_ortvalue_output("best", self._best)
        self.binding.bind_ortvalue_output("odds", self._odds)

    def bind_bound(self, bound: int) -> None:
        # Attention reads this on the host, also when it runs on a GPU.
        self._bound = ort.OrtValue.ortvalue_from_numpy(np.array(bound, np.int32))
        self.binding.bind_ortvalue_input("bound", self._bound)

    def update(self, inputs: dict[str, Indexes]) -> None:
        for name, array in inputs.items():
            self._inputs[name].update_inplace(array)

    def run(self) -> Prediction:
        self._session.run_with_iobinding(self.binding, self._options)
        return Prediction(self._best.numpy().tolist(), self._odds.numpy().tolist())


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
        "sources": np.full(shape.tokens, -1, np.int32),
        "spread": spread,
        "collect": collect,
        "counts": counts,
        "ends": ends,
        "wanted": np.arange(shape.wanted, dtype=np.int32),
    }


def _bucket(size: int) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on."""
    power = 1 << (size - 1).bit_length()
    return power * 3 // 4 if size <= power * 3 // 4 else power
