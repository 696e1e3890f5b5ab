"""8-bit weights that stay accurate, and exact on every processor."""

import numpy as np
from numpy.typing import NDArray

from vlmkit.models.weights import Floats


def hadamard(size: int) -> Floats:
    """A rotation that spreads each of `size` channels evenly over all of them.

    A few channels of these models are far larger than the rest and would use up the 8 bits.
    Rotating both activations and weights flattens them and leaves their product unchanged.
    """
    indexes = np.arange(size)
    signs = (-1.0) ** np.bitwise_count(indexes[:, None] & indexes)
    return np.asarray(signs / np.sqrt(size), np.float32)


def quantize(weight: Floats) -> tuple[NDArray[np.int8], Floats]:
    """Round an (output, input) matrix, with one scale an output.

    Without VNNI, x86 adds the products of two neighbouring inputs in 16 bits and saturates.
    Holding each such pair of weights to a sum of 128 keeps 255 times that sum in range.
    """
    pairs = np.abs(weight[:, 0::2] + weight[:, 1::2]).max(axis=1)
    # Rounding adds at most 1 to a pair's 127.
    scales = np.maximum(np.maximum(np.abs(weight).max(axis=1), pairs), 1e-30) / 127
    return np.rint(weight / scales[:, None]).astype(np.int8), scales
