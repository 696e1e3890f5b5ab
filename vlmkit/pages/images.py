"""Image files, through Pillow."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from vlmkit.errors import InputError
from vlmkit.geometry import Geometry, Sizing
from vlmkit.pages.page import PageImage

FORMATS = ["BMP", "JPEG", "PNG", "TIFF", "WEBP"]
MAX_SOURCE_PIXELS = 600_000_000
"""A0 at 600 dpi."""
QUARTER_TURNS = {5, 6, 7, 8}
"""The EXIF orientations that swap width and height."""


def as_shown(image: Image.Image) -> Image.Image:
    """Upright, on white paper, in 8-bit grey or RGB."""
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        # Pillow would clip deep samples at 255, which turns a scan white.
        samples = np.asarray(image, np.float32)
        image = Image.fromarray((samples.clip(0) * (255 / (samples.max() or 1))).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    mode = "L" if image.mode in ("1", "L") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def shown_size(image: Image.Image) -> tuple[int, int]:
    """Its size after EXIF, and with square pixels where a fax has tall ones."""
    width, height = image.size
    if width * height > MAX_SOURCE_PIXELS:
        limit = f"{MAX_SOURCE_PIXELS // 10**6} million"
        raise InputError(f"the image has {width} x {height} pixels, and the limit is {limit}")
    is_turned = image.getexif().get(ExifTags.Base.Orientation) in QUARTER_TURNS
    if is_turned and image.format == "TIFF":  # whose reader has turned the size already
        width, height = height, width
    across, down = map(float, image.info.get("dpi") or image.info.get("resolution") or (1, 1))
    # Greater ratios are a writer's mistakes, and so are slight ones.
    if across > 0 and down > 0 and 1.03 < max(across, down) / min(across, down) < 4.5:
        finest = max(across, down)
        width, height = round(width * finest / across), round(height * finest / down)
    return (height, width) if is_turned else (width, height)


@contextmanager
def _decoding() -> Iterator[None]:
    """Pillow's readers report damage with errors of many types, and with warnings."""
    with warnings.catch_warnings(action="ignore"):
        try:
            yield
        except (OSError, EOFError, SyntaxError, TypeError, ValueError, KeyError) as error:
            raise InputError("the image is damaged or cut short") from error


class ImagePages:
    def __init__(self, path: Path) -> None:
        Image.MAX_IMAGE_PIXELS = None  # `shown_size` has a limit that large drawings fit
        with _decoding():
            self._file = Image.open(path, formats=FORMATS)

    def __len__(self) -> int:
        with _decoding():
            # The further frames of other formats are animation or previews.
            return int(getattr(self._file, "n_frames", 1)) if self._file.format == "TIFF" else 1

    def plan(self, page_no: int, sizing: Sizing) -> Geometry:
        with _decoding():
            self._file.seek(page_no - 1)
            return sizing.plan(shown_size(self._file), is_image=True)

    def render(self, page_no: int, sizing: Sizing) -> PageImage:
        geometry = self.plan(page_no, sizing)
        with _decoding():
            image = as_shown(self._file).resize(geometry.image_size, Image.Resampling.LANCZOS)
        return PageImage(image.convert("RGB"), geometry)

    def text(self, page_no: int) -> str:
        return ""

    def layer(self, page_no: int) -> None:
        return None

    def close(self) -> None:
        self._file.close()
