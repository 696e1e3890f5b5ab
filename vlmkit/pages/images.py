"""Image files, through Pillow."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from vlmkit.errors import InputError
from vlmkit.geometry import Geometry, Sizing
from vlmkit.pages.page import PageImage

FORMATS = ["BMP", "JPEG", "PNG", "TIFF", "WEBP"]
QUARTER_TURNS = {5, 6, 7, 8}
"""The EXIF orientations that swap width and height."""


def as_shown(image: Image.Image) -> Image.Image:
    """Upright, in 8-bit RGB, on white paper."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        # Pillow would clip deep samples at 255, which turns a scan white.
        samples = np.asarray(image, np.float32)
        image = Image.fromarray((samples.clip(0) * (255 / (samples.max() or 1))).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


class ImagePages:
    def __init__(self, path: Path) -> None:
        try:
            self._file = Image.open(path, formats=FORMATS)
        except Image.DecompressionBombError as error:
            raise InputError(f"the image is too large: {error}") from error

    def __len__(self) -> int:
        # The further frames of other formats are animation or previews.
        return int(getattr(self._file, "n_frames", 1)) if self._file.format == "TIFF" else 1

    def plan(self, page_no: int, sizing: Sizing) -> Geometry:
        self._file.seek(page_no - 1)
        width, height = self._file.size
        # Pillow's TIFF reader has turned the size already.
        orientation = self._file.getexif().get(ExifTags.Base.Orientation)
        is_turned = orientation in QUARTER_TURNS and self._file.format != "TIFF"
        return sizing.plan((height, width) if is_turned else (width, height), is_image=True)

    def render(self, page_no: int, sizing: Sizing) -> PageImage:
        self._file.seek(page_no - 1)
        image = as_shown(self._file)
        geometry = sizing.plan(image.size, is_image=True)
        return PageImage(image.resize(geometry.image_size, Image.Resampling.LANCZOS), geometry)

    def text(self, page_no: int) -> str:
        return ""

    def close(self) -> None:
        self._file.close()
