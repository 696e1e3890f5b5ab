"""Coordinates: from a page to its image, and between the model's grid and the page."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

MAX_PIXELS = 100_000_000
"""No page is rendered to more pixels than this, whatever the preset asks for."""

Limit = Literal["max_size", "max_pixels", "source"]
GridBox = tuple[int, int, int, int]


class Box(NamedTuple):
    """A rectangle with its origin at the top left."""

    left: float
    top: float
    right: float
    bottom: float

    def scaled(self, x: float, y: float) -> "Box":
        return Box(self.left * x, self.top * y, self.right * x, self.bottom * y)


@dataclass(frozen=True)
class Geometry:
    """How one image relates to the page that it shows."""

    page_size: tuple[float, float]
    image_size: tuple[int, int]
    nominal_scale: float
    limited_by: Limit | None = None

    @property
    def effective_scale(self) -> tuple[float, float]:
        return self.image_size[0] / self.page_size[0], self.image_size[1] / self.page_size[1]

    def grid_to_page(self, box: GridBox, grid_size: int) -> Box:
        (width, height), (x, y) = self.image_size, self.effective_scale
        return Box(*box).scaled(width / grid_size, height / grid_size).scaled(1 / x, 1 / y)

    def page_to_grid(self, box: Box, grid_size: int) -> GridBox:
        cells = box.scaled(grid_size / self.page_size[0], grid_size / self.page_size[1])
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
