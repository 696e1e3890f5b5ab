"""A rendered page, and what every kind of file offers."""

from dataclasses import dataclass
from typing import Protocol

from PIL import Image

from vlmkit.geometry import Box, Geometry, Sizing

BLANK_CONTRAST = 8
"""A page whose channels each span no more levels than this shows nothing."""


@dataclass(frozen=True)
class PageImage:
    image: Image.Image
    geometry: Geometry

    @property
    def is_blank(self) -> bool:
        histogram = self.image.histogram()
        channels = (histogram[start : start + 256] for start in (0, 256, 512))
        levels = ([level for level, count in enumerate(channel) if count] for channel in channels)
        return all(used[-1] - used[0] <= BLANK_CONTRAST for used in levels)

    def crop(self, box: Box) -> Image.Image | None:
        """The part that shows this box on the page, unless it has no area."""
        left, top, right, bottom = map(round, self.geometry.page_to_pixels(box))
        return (
            self.image.crop((left, top, right, bottom)) if left < right and top < bottom else None
        )


class Pages(Protocol):
    """An open file. Pages are numbered from 1, and are as a viewer shows them."""

    def __len__(self) -> int: ...
    def plan(self, page_no: int, sizing: Sizing) -> Geometry: ...
    def render(self, page_no: int, sizing: Sizing) -> PageImage: ...
    def text(self, page_no: int) -> str: ...
    def close(self) -> None: ...
