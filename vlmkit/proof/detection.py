"""Finding the lines of text in an upright image, and their tilt, with PaddleOCR's detector."""

import math
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vlmkit.geometry import Box
from vlmkit.proof.ocr import load_model

if TYPE_CHECKING:
    import onnxruntime as ort

MODEL = "models/PP-OCRv6_det_small.onnx"
PIXELS, STRIDE = 720_000, 32
"""A page of ordinary print needs no more."""
THINNEST, CLOSER = 4.2, 2.4
"""Where a usual line's core is fewer pixels high, the page is looked at this much closer."""
LEAST_PROBABILITY, LEAST_SCORE, UNCLIP = 0.3, 0.5, 1.6
"""PaddleOCR's own settings."""
LEAST_TILT, MOST_TILT = 0.15, 20.0
SHORT_LINE = 0.25
"""Of the page's width."""
LEAST_LINES = 3

Map = NDArray[np.float32]
"""For each pixel, how likely it is to lie in the core of a line."""


def detect_lines(image: Image.Image) -> tuple[list[Box], float]:
    """Their boxes in the image once it is levelled, and its tilt in degrees clockwise."""
    scale = min(math.sqrt(PIXELS / (image.width * image.height)), 2)
    cores, tilt = _level_cores(image, scale)
    if len(cores) > 10 and np.median([box.size[1] for box in cores]) < THINNEST and scale < 1:
        cores, tilt = _level_cores(image, scale := scale * CLOSER)
    # The detector is trained to mark each line shrunk by a margin that its shape gives away.
    lines = (box.grown(UNCLIP * box.area / (2 * sum(box.size))) for box in cores)
    return [box.scaled(1 / scale, 1 / scale).within(Box(0, 0, *image.size)) for box in lines], tilt


def _level_cores(image: Image.Image, scale: float) -> tuple[list[Box], float]:
    width, height = (max(round(side * scale), 1) for side in image.size)
    padded = Image.new("RGB", (width + -width % STRIDE, height + -height % STRIDE), "white")
    padded.paste(image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2))
    pixels = np.asarray(padded, np.float32).transpose(2, 0, 1)[None, ::-1] / 127.5 - 1
    found: Map = _detector().run(None, {"x": pixels})[0][0, 0, :height, :width]
    if tilt := _tilt(found):
        found = np.asarray(Image.fromarray(found).rotate(tilt, Image.Resampling.BILINEAR))
    return [box for box, _ in _cores(found)], tilt


def _cores(found: Map) -> Iterator[tuple[Box, NDArray[np.bool_]]]:
    import cv2  # slow to import, and only a scan needs it

    is_core = (found > LEAST_PROBABILITY).astype(np.uint8)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(is_core, connectivity=4)
    for label, (x, y, width, height, _) in enumerate(stats[1:].tolist(), 1):
        place = slice(y, y + height), slice(x, x + width)
        own = labels[place] == label
        if min(width, height) >= 2 and found[place][own].mean() >= LEAST_SCORE:
            yield Box(x, y, x + width, y + height), own


def _tilt(found: Map) -> float:
    slopes, weights, cores = [], [], list(_cores(found))
    for box, own in cores:
        if (width := box.size[0]) ** 2 > 6 * own.sum():
            rows, columns = np.nonzero(own)
            slopes.append(np.polyfit(columns, rows, 1)[0])
            weights.append(width**2)
    slope = np.quantile(slopes, 0.5, weights=weights, method="inverted_cdf") if slopes else 0
    degrees = math.degrees(math.atan(slope))
    long_lines = sum(box.size[0] > SHORT_LINE * found.shape[1] for box, _ in cores)
    if long_lines < LEAST_LINES < len(cores) / 4:
        degrees = _sharpest(found, degrees)
    return round(degrees, 2) if LEAST_TILT <= abs(degrees) <= MOST_TILT else 0.0


def _sharpest(found: Map, degrees: float) -> float:
    """A table's cells are too short to show a slight tilt, but they line up along it."""
    rows, columns = np.nonzero(found > LEAST_PROBABILITY)

    def sharpness(angle: float) -> float:
        heights = rows - columns * math.tan(math.radians(angle))
        return float(np.square(np.bincount((heights - heights.min() + 0.5).astype(int))).sum())

    return float(max(degrees + np.linspace(-1.5, 1.5, 61), key=sharpness))


@cache
def _detector() -> "ort.InferenceSession":
    return load_model(MODEL)
