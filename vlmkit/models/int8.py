"""8-bit products that stay accurate, and exact on every processor.

Without VNNI, x86 adds the products of two neighbouring inputs in 16 bits and saturates. Inputs go
up to 255, so each pair of the factors that they meet is held to a sum of 128.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from vlmkit.models.weights import Floats

if TYPE_CHECKING:
    from vlmkit.models.graph import Graph, Value

PRODUCT = "com.microsoft.MatMulIntegerToFloat"
ROTATION_BLOCK = 32
DAMPING = 0.2
"""Inputs unlike a sample's count this much, so that a small sample does them no harm."""
ZERO = np.uint8(128)


def hadamard(size: int) -> Floats:
    """A rotation that spreads each of `size` channels evenly over all of them.

    A few channels of these models are far larger than the rest and would use up the 8 bits.
    Rotating both activations and weights flattens them and leaves their product unchanged.
    """
    indexes = np.arange(size)
    signs = (-1.0) ** np.bitwise_count(indexes[:, None] & indexes)
    return np.asarray(signs / np.sqrt(size), np.float32)


def quantize(weight: Floats, sample: Floats | None = None) -> tuple[NDArray[np.int8], Floats]:
    """Round an (output, input) matrix, with one scale an output, to suit a sample of inputs."""
    pairs = np.abs(weight[:, 0::2] + weight[:, 1::2]).max(axis=1)
    # Rounding adds at most 1 to a pair's 127.
    scales = np.maximum(np.maximum(np.abs(weight).max(axis=1), pairs), 1e-30) / 127
    exact = weight / scales[:, None]
    rounded = np.rint(exact) if sample is None else _round_in_turn(exact.T.copy(), sample).T
    return rounded.astype(np.int8), scales


def _round_in_turn(exact: Floats, sample: Floats) -> Floats:
    """Round each input's weights so that they make up for the errors so far, as GPTQ does."""
    sample = sample / np.maximum(np.linalg.norm(sample, axis=1, keepdims=True), 1e-30)
    moments = sample.T @ sample
    moments[np.diag_indices_from(moments)] += DAMPING * len(sample) / len(moments)
    factor = np.linalg.cholesky(moments[::-1, ::-1])[::-1, ::-1]
    feedback = (factor / np.diag(factor)).T.copy()
    rounded, errors = np.empty_like(exact), np.empty_like(exact)
    for start in range(0, len(exact), ROTATION_BLOCK):
        block = slice(start, start + ROTATION_BLOCK)
        wanted = exact[block] + feedback[block, :start] @ errors[:start]
        for index, row in enumerate(wanted, start):
            row = np.rint(row + feedback[index, start:index] @ errors[start:index]).clip(-127, 127)
            partner = rounded[index - 1] if index % 2 else 0
            rounded[index] = row.clip(-128 - partner, 128 - partner)
            errors[index] = exact[index] - rounded[index]
    return rounded


def products(graph: "Graph", x: "Value", weights: Sequence[Floats]) -> list["Value"]:
    """Multiply rows by each (output, input) matrix."""
    width = weights[0].shape[1]
    block = math.gcd(width, ROTATION_BLOCK)
    rotation = hadamard(block)
    x = graph.reshape(graph.op("MatMul", graph.reshape(x, -1, block), rotation), -1, width)
    graph.product_inputs.append(x)
    sample = next(graph.samples, None)
    # A step for each row makes a token's result independent of its batch mates.
    rounded, steps = _unsigned(graph, x, [1])
    steps, one = graph.reshape(steps, -1, 1), graph.constant(1, "float32")

    def product(weight: Floats) -> "Value":
        rotated = (weight.reshape(-1, block) @ rotation).reshape(-1, width)
        integers, scales = quantize(rotated, sample)
        factors = integers.T, one, graph.constant(scales), ZERO
        return graph.op("Mul", graph.op(PRODUCT, rounded, *factors, dtype="float32"), steps)

    return [*map(product, weights)]


def attention(
    graph: "Graph", parts: Sequence["Value"], tokens: int, heads: int, width: int
) -> "Value":
    """Attention within one run of rows, with its scores in 8 bits.

    The values stay in float32: 8 bits would drop the many small weights that they are summed with.
    """
    size = width // heads
    query, key, value = (
        graph.op("Transpose", graph.reshape(x, tokens, heads, size), perm=order)
        for x, order in zip(parts, [[1, 0, 2], [1, 2, 0], [1, 0, 2]], strict=True)
    )
    # What all tokens share would use up the bits. The keys' part cancels in the softmax.
    key = graph.op("Sub", key, graph.op("ReduceMean", key, [2]))
    shared = graph.op("ReduceMean", query, [1])
    biases = graph.op("MatMul", graph.op("Mul", shared, size**-0.5), key)
    biases = graph.reshape(biases, heads, tokens)
    query, query_steps = _unsigned(graph, graph.op("Sub", query, shared), [1, 2])
    query_steps = graph.op("Mul", query_steps, size**-0.5)
    key_steps = _steps(graph, key, [1], 64)
    key = graph.op("Div", key, graph.reshape(key_steps, heads, 1, tokens))
    key = graph.op("QuantizeLinear", key, 1.0, np.int8(0), dtype="int8")

    def head(index: int) -> "Value":
        *factors, bias, values = (
            graph.op("Gather", x, np.int64(index))
            for x in (query, key, query_steps, key_steps, biases, value)
        )
        scores = graph.op(PRODUCT, *factors, ZERO, None, bias, dtype="float32")
        return graph.op("MatMul", graph.op("Softmax", scores), values)

    # A head at a time, whose scores stay in the processor's cache.
    return graph.op("Concat", *map(head, range(heads)), axis=1)


def _unsigned(graph: "Graph", x: "Value", axes: list[int]) -> tuple["Value", "Value"]:
    """Round to 8 bits around ZERO, with a step for each entry of the first axis."""
    steps = _steps(graph, x, axes, 127)
    zeros = graph.op("Expand", graph.constant(ZERO), graph.op("Shape", steps, dtype="int64"))
    return graph.op("QuantizeLinear", x, steps, zeros, dtype="uint8", axis=0), steps


def _steps(graph: "Graph", x: "Value", axes: list[int], levels: int) -> "Value":
    peaks = graph.op("ReduceMax", graph.op("Abs", x), axes, keepdims=0)
    return graph.op("Div", graph.op("Max", peaks, 1e-30), float(levels))
