"""Coordinates: from a page to its image, and between the model's grid and the page."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

MAX_PIXELS = 100_000_000
"""No page is rendered to more pixels than this, whatever the preset asks for."""

Limit = Literal["max_size", "max_pixels", "source"]
GridBox = tuple[int, int, int, int]
Turn = Literal[0, 90, 180, 270]
"""Degrees, clockwise."""
TURNS: tuple[Turn, ...] = (0, 90, 180, 270)


class Box(NamedTuple):
    """A rectangle with its origin at the top left."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def area(self) -> float:
        return (self.right - self.left) * (self.bottom - self.top)

    def scaled(self, x: float, y: float) -> "Box":
        return Box(self.left * x, self.top * y, self.right * x, self.bottom * y)

    def turned(self, degrees: int, width: float, height: float) -> "Box":
        """Where it lies once a sheet of this size has been turned clockwise."""
        if degrees % 360 == 0:
            return self
        box = Box(height - self.bottom, self.left, height - self.top, self.right)
        return box.turned(degrees - 90, height, width)

    def gap(self, other: "Box") -> float:
        """How far apart two boxes are, on the axis that parts them most."""
        across = max(self.left - other.right, other.left - self.right)
        return max(across, self.top - other.bottom, other.top - self.bottom, 0)

    @classmethod
    def around(cls, boxes: Iterable["Box"]) -> "Box":
        lefts, tops, rights, bottoms = zip(*boxes, strict=True)
        return cls(min(lefts), min(tops), max(rights), max(bottoms))


@dataclass(frozen=True)
class Geometry:
    """How one image relates to the page that it shows."""

    page_size: tuple[float, float]
    image_size: tuple[int, int]
    nominal_scale: float
    limited_by: Limit | None = None
    turn: Turn = 0
    """How far the image was turned for the model, whose grid lies on the turned image."""

    @property
    def upright_size(self) -> tuple[int, int]:
        return self.image_size[::-1] if self.turn % 180 else self.image_size

    @property
    def effective_scale(self) -> tuple[float, float]:
        return self.image_size[0] / self.page_size[0], self.image_size[1] / self.page_size[1]

    def grid_to_page(self, box: GridBox, grid_size: int) -> Box:
        (width, height), (x, y) = self.image_size, self.effective_scale
        cells = Box(*box).turned(-self.turn, grid_size, grid_size)
        return cells.scaled(width / grid_size, height / grid_size).scaled(1 / x, 1 / y)

    def page_to_grid(self, box: Box, grid_size: int) -> GridBox:
        cells = box.scaled(grid_size / self.page_size[0], grid_size / self.page_size[1])
        cells = cells.turned(self.turn, grid_size, grid_size)
        left, top, right, bottom = (min(max(round(cell), 0), grid_size - 1) for cell in cells)
        return left, top, right, bottom

    def page_to_pixels(self, box: Box) -> Box:
        return box.scaled(*self.effective_scale)


@dataclass(frozen=True)
class Sizing:
    """The image size asked for, before any page is known."""

    scale: float
    max_size: int | None = None

    def fit(self, page_size: tuple[float, float], *, is_image: bool) -> tuple[float, Limit | None]:
        """The scale to render a page at, and what reduced it."""
        limits: dict[Limit | None, float] = {None: self.scale}
        if is_image:
            limits["source"] = 1.0
        if self.max_size:
            limits["max_size"] = self.max_size / max(page_size)
        limits["max_pixels"] = math.sqrt(MAX_PIXELS / math.prod(page_size))
        limit = min(limits, key=limits.__getitem__)
        # Sizes are rounded up, so a product that is a rounding error too large would gain a pixel.
        return limits[limit] * (1 - 1e-12), limit

    def plan(self, page_size: tuple[float, float], *, is_image: bool) -> Geometry:
        """The geometry that rendering a page will have."""
        scale, limit = self.fit(page_size, is_image=is_image)
        width, height = (math.ceil(side * scale) for side in page_size)
        return Geometry(page_size, (width, height), self.scale, limit)
