"""The images that the model is shown: a trimmed page, a crop, or a sheet of short lines."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from PIL import Image

from vlmkit.geometry import Box, Geometry
from vlmkit.pages.page import Renderer
from vlmkit.raw import Task

PADDING = 10
"""Pixels of white around a crop, and between the rows of a sheet."""
WIDEST_MARGIN = 40
"""Where there is room for it. The model overlooks a large symbol at the very edge."""
MOST_SHRUNK = 0.82
"""A crop may lose this much of its scale to save tiles."""
MOST_TILES = 16
LEEWAY = 16
"""How many pixels the cut in a long word may move, to fall between two letters."""


@dataclass(frozen=True)
class View:
    task: Task
    prompt: str
    geometry: Geometry
    parts: tuple[Box, ...]
    """What it shows of the page."""
    text: str = ""
    """What the model will probably write, for its drafts."""
    corners: tuple[tuple[int, int], ...] = ((PADDING, PADDING),)
    """Where each part lies in the upright image."""

    def render(self, pages: Renderer, page_no: int) -> Image.Image:
        """Upright, and in whole tiles."""
        geometry = self.geometry
        (x, y), turn = geometry.effective_scale, geometry.turn
        if self.task == "layout":
            # Rendering larger and averaging keeps thin strokes.
            image = pages.render_part(page_no, self.parts[0], min(2 * min(x, y), 1.5 * max(x, y)))
            left, top, right, bottom = map(round, geometry.page_to_pixels(self.parts[0]))
            canvas = Image.new("RGB", geometry.image_size, "white")
            size = max(right - left, 1), max(bottom - top, 1)
            canvas.paste(image.resize(size, Image.Resampling.BICUBIC), (left, top))
            return canvas.rotate(-turn, expand=True)
        canvas = Image.new("RGB", geometry.upright_size, "white")
        for part, (left, top) in zip(self.parts, self.corners, strict=True):
            image = pages.render_part(page_no, part, x).rotate(-turn, expand=True)
            for row, piece in enumerate(_wrapped(image, _count_rows(image.width, canvas.width))):
                canvas.paste(piece, (left, top + row * (image.height + PADDING)))
        return canvas


def _count_rows(width: int, room: int) -> int:
    """How many rows a part of this width takes in an image that is `room` pixels wide."""
    return 1 if width <= room - PADDING else math.ceil(width / (room - 2 * PADDING - 2 * LEEWAY))


def _wrapped(image: Image.Image, rows: int) -> Iterator[Image.Image]:
    """A word that is wider than its sheet, such as a path, in pieces of about one length."""
    cuts = [0]
    for aim in (row * image.width // rows for row in range(1, rows)):
        near = image.crop((aim - LEEWAY, 0, aim + LEEWAY, image.height)).convert("L")
        cuts.append(aim - LEEWAY + int(np.ptp(np.asarray(near), axis=0).argmin()))
    for left, right in pairwise([*cuts, image.width]):
        yield image.crop((left, 0, right, image.height))


def upright_size(box: Box, page: Geometry) -> tuple[float, float]:
    return box.size[::-1] if page.turn % 180 else box.size


def squeezed(prompt: str, box: Box, window: Box, page: Geometry, size: tuple[int, int]) -> View:
    """A part of the page in a blank window, which is stretched to an upright image of this size."""
    size = size[::-1] if page.turn % 180 else size
    geometry = Geometry(page.page_size, size, page.nominal_scale, "layout", page.turn, window)
    return View("layout", prompt, geometry, (box,))


def cropped(
    task: Task, prompt: str, box: Box, page: Geometry, scale: float, tile: int, text: str
) -> View:
    """In its true shape, padded with white to whole tiles."""
    width, height = upright_size(box, page)

    def grid(scale: float) -> tuple[int, int]:
        columns, rows = (
            math.ceil((side * scale + 2 * PADDING) / tile - 1e-6) for side in (width, height)
        )
        return columns, rows

    fitting = [
        (n * tile - 2 * PADDING) / side
        for side in (width, height)
        for n in range(1, MOST_TILES + 1)
    ]
    scales = [s for s in (scale, *fitting) if s <= scale and math.prod(grid(s)) <= MOST_TILES]
    least = min(MOST_SHRUNK * scale, max(scales))
    scale = min((s for s in scales if s >= least), key=lambda s: (math.prod(grid(s)), -s))
    columns, rows = grid(scale)
    size = columns * tile, rows * tile
    corner = _indent(size[0] - width * scale), _indent(size[1] - height * scale)
    return View(task, prompt, _padded(box, page, scale, size, corner), (box,), text, (corner,))


def _indent(spare: float) -> int:
    return max(PADDING, min(int(spare / 2), WIDEST_MARGIN))


def sheets(
    task: Task,
    prompt: str,
    stretches: Sequence[tuple[Box, str]],
    page: Geometry,
    scale: float,
    tile: int,
    *,
    is_packed: bool,
) -> list[View]:
    """As few tiles as hold these boxes, each with its text. A larger box gets a crop of its own.

    Each has a row, unless they are packed, and follow each other like the words of a paragraph.
    """
    scales = (share * scale for share in (1, (1 + MOST_SHRUNK) / 2, MOST_SHRUNK))
    return min(
        ([*_sheets(task, prompt, stretches, page, s, tile, is_packed)] for s in scales), key=len
    )


def _sheets(
    task: Task,
    prompt: str,
    stretches: Sequence[tuple[Box, str]],
    page: Geometry,
    scale: float,
    tile: int,
    is_packed: bool,
) -> Iterator[View]:
    placed: list[tuple[Box, str, tuple[int, int]]] = []

    def sheet() -> View:
        parts, texts, corners = zip(*placed, strict=True)
        geometry = _padded(parts[0], page, scale, (tile, tile), corners[0])
        return View(task, prompt, geometry, parts, "\n".join(texts), corners)

    widest = max((upright_size(box, page)[0] for box, _ in stretches), default=0)
    indent = PADDING if is_packed else _indent(tile - widest * scale)
    x, y, bottom = tile, 0, 0
    for box, text in stretches:
        width, height = (round(side * scale) for side in upright_size(box, page))
        rows = _count_rows(width, tile)
        height = rows * (height + PADDING) - PADDING
        if height > tile - PADDING:
            yield cropped(task, prompt, box, page, scale, tile, text)
            continue
        if not is_packed or x + width > tile - PADDING:
            x, y = indent, bottom + PADDING
        if y + height > tile:
            yield sheet()
            placed, x, y, bottom = [], indent, PADDING, 0
        placed.append((box, text, (x, y)))
        x, bottom = x + width + PADDING, max(bottom, y + height)
    if placed:
        yield sheet()


def _padded(
    box: Box, page: Geometry, scale: float, size: tuple[int, int], corner: tuple[int, int]
) -> Geometry:
    """Of an upright image of this size that has the box's top left corner at this pixel."""
    upright = box.turned(page.turn, *page.page_size)
    left, top, *_ = upright.moved(-corner[0] / scale, -corner[1] / scale)
    window = Box(left, top, left + size[0] / scale, top + size[1] / scale)
    turned = page.page_size[::-1] if page.turn % 180 else page.page_size
    size = size[::-1] if page.turn % 180 else size
    return Geometry(
        page.page_size,
        size,
        page.nominal_scale,
        None,
        page.turn,
        window.turned(-page.turn % 360, *turned),
    )
