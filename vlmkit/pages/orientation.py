"""The orientation classifier: where an image has text, and which way is up.

A small network, trained by scripts/train_orientation.py, lets patches of the page vote.
A rule about ascenders would be shorter, but would stand Cyrillic on its head.
"""

import math
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from vlmkit.geometry import TURNS, Box, Turn

EDGE = 1600
"""On a page of this many pixels, print has the sizes that the network knows."""
PATCH, PATCHES = 48, 48
STRIDES = 2, 2, 1, 2
LEAST_LEAD, MAJORITY = 6, 0.7
"""A page is turned only on clear evidence, since most are upright."""

Floats = NDArray[np.float32]


def find_turn(image: Image.Image) -> Turn:
    """How far to turn an image clockwise for its text to be upright."""
    votes = _vote(image, ())
    is_clear = votes.max() >= max(votes[0] + LEAST_LEAD, MAJORITY * votes.sum())
    return TURNS[votes.argmax()] if is_clear else 0


def count_text_patches(image: Image.Image, outside: Iterable[Box], turn: Turn) -> int:
    """Patches, up to PATCHES, with text that lies this way up. Boxes are in pixels."""
    return int(_vote(image, outside)[TURNS.index(turn)])


def _vote(image: Image.Image, outside: Iterable[Box]) -> NDArray[np.int_]:
    """For each turn, how many patches of a sample clearly need it."""
    patches = _inked_patches(image, outside)
    if not len(patches):
        return np.zeros(4, int)
    # Classifying each patch upside down too cancels any bias of the network.
    probabilities = _classify(patches)[:, :4] + np.roll(
        _classify(patches[:, ::-1, ::-1])[:, :4], 2, 1
    )
    return np.asarray((probabilities / 2 > 0.7).sum(0))


def _inked_patches(image: Image.Image, outside: Iterable[Box]) -> Floats:
    factor = min(EDGE / max(image.size), 2)
    columns, rows = (max(1, round(side * factor / PATCH)) for side in image.size)
    pixels = np.asarray(image.convert("L").resize((columns * PATCH, rows * PATCH)))
    patches = pixels.reshape(rows, PATCH, columns, PATCH).swapaxes(1, 2)
    is_inked = np.ptp(pixels.reshape(rows, PATCH, -1), axis=1).reshape(rows, columns, -1).any(2)
    spread = np.zeros((rows, columns), np.float32)
    spread[is_inked] = patches[is_inked].std((1, 2), np.float32)
    is_wanted = spread > max(4, 0.3 * spread.max())
    for box in outside:
        left, top, right, bottom = box.scaled(columns / image.width, rows / image.height)
        is_wanted[int(top) : math.ceil(bottom), int(left) : math.ceil(right)] = False
    chosen = np.random.default_rng(0).permutation(patches[is_wanted])[:PATCHES].astype(np.float32)
    centred = chosen - chosen.mean((1, 2), keepdims=True)
    return np.asarray(centred / centred.std((1, 2), keepdims=True), np.float32)


def _classify(patches: Floats) -> Floats:
    """For each patch, how likely 0 to 3 quarter turns anticlockwise are, and no text at all."""
    *layers, (weight, bias) = _network()
    x = patches[..., None]
    for (kernel, offset), stride in zip(layers, STRIDES, strict=True):
        windows = sliding_window_view(x, (3, 3), (1, 2))[:, ::stride, ::stride]
        products = windows.reshape(-1, len(kernel)) @ kernel + offset
        x = np.maximum(products, 0).reshape(*windows.shape[:3], -1)
    logits = x.mean((1, 2)) @ weight + bias
    probabilities = np.exp(logits - logits.max(1, keepdims=True))
    return np.asarray(probabilities / probabilities.sum(1, keepdims=True), np.float32)


@cache
def _network() -> list[tuple[Floats, Floats]]:
    with np.load(Path(__file__).with_suffix(".npz")) as file:
        arrays = [array.astype(np.float32) for array in file.values()]
    return list(zip(arrays[::2], arrays[1::2], strict=True))
