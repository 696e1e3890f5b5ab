"""Where a page has marks, as against paper, scanner noise and dust."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vlmkit.geometry import Box

EDGE = 1700
"""Larger images are reduced to about this many pixels, which is two to a point on A4."""
CELL = 16
"""Paper may change its shade from one square of this many pixels to the next."""
LEAST_CONTRAST, NOISE_FACTOR = 10, 5
STROKE = 5
"""A mark spans this many pixels, across or down. Dust spans fewer, and a page number more."""

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Ink:
    mask: Mask
    page_size: tuple[float, float]

    @classmethod
    def find(cls, image: Image.Image, page_size: tuple[float, float]) -> Self:
        grey = image.convert("L").reduce(max(1, round(max(image.size) / EDGE)))
        paper = grey.reduce(CELL).resize(grey.size, Image.Resampling.BILINEAR)
        contrast = np.abs(np.asarray(grey, np.int16) - np.asarray(paper))
        # For normal noise, the lower quartile of these is a third of its standard deviation.
        noise = 3 * np.percentile(contrast[::7, ::7], 25)
        # Where there is no paper to be seen, as in a photograph, all would pass for noise.
        marks = contrast > np.clip(NOISE_FACTOR * noise, LEAST_CONTRAST, 60)
        # JPEG's ripples would make a speck look larger than it is.
        marks &= 4 * contrast > _nearby_peak(_nearby_peak(contrast).T).T
        return cls(_strokes(marks) | _strokes(marks.T).T, page_size)

    @property
    def is_blank(self) -> bool:
        return not self.mask.any()

    def touches(self, box: Box) -> bool:
        (height, width), (across, down) = self.mask.shape, self.page_size
        left, top, right, bottom = (max(0, v) for v in box.scaled(width / across, height / down))
        return bool(self.mask[int(top) : math.ceil(bottom), int(left) : math.ceil(right)].any())


def _nearby_peak(values: NDArray[np.int16]) -> NDArray[np.int16]:
    padded = np.pad(values, ((STROKE, STROKE), (0, 0)))
    return reduce(np.maximum, (padded[n : n + len(values)] for n in range(2 * STROKE + 1)))


def _strokes(marks: Mask) -> Mask:
    """The marks that go on downwards, though they may lean."""
    padded = np.pad(marks, ((0, STROKE), (1, 1)))
    near = padded[:, :-2] | padded[:, 1:-1] | padded[:, 2:]
    below = (near[step : step + len(marks)] for step in range(1, STROKE))
    return reduce(np.logical_and, below, marks)
