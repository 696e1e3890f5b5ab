"""Which of a PDF page's characters a reader can see.

Text is seen where drawing it changes the page. That rules out white on white, clipping, text
beneath a scan and text beneath a redaction, with no rule for any of them.
"""

from collections.abc import Sequence
from itertools import compress, groupby
from typing import Any

import numpy as np
import pypdfium2
from numpy.typing import NDArray
from PIL import Image
from pypdfium2.raw import FPDFPageObj_SetIsActive

from vlmkit.pages.ink import EDGE, Mask

LEAST_CHANGE = 24
"""Levels of grey."""
MAX_SHEETS = 4
"""Text that lies under more texts than this counts as hidden."""

Boxes = NDArray[np.float64]
"""One row a character, in pixels of a page whose longer side has EDGE."""
Run = tuple[Any, list[int]]
"""A text object, and its characters' rows."""


def find_seen(
    page: pypdfium2.PdfPage, runs: Sequence[Run], boxes: Boxes
) -> tuple[Mask, Image.Image]:
    """Whether each character is seen, and the page without any. Leaves the page without text."""

    def render() -> Image.Image:
        image: Image.Image = page.render(scale=EDGE / max(page.get_size()), grayscale=True).to_pil()
        return image

    corners = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])]).clip(0, EDGE).astype(int)
    _show(runs, False)
    bare, is_seen = render(), np.zeros(len(boxes), bool)
    for sheet in _sheets(runs, corners):
        _show(sheet, True)
        changed = np.abs(np.asarray(render(), np.int16) - np.asarray(bare)) > LEAST_CHANGE
        _show(sheet, False)
        rows = [row for _, own in sheet for row in own]
        is_seen[rows] = [changed[y0:y1, x0:x1].any() for x0, y0, x1, y1 in corners[rows].tolist()]
    return is_seen, bare


def _show(runs: Sequence[Run], is_shown: bool) -> None:
    for handle, _ in runs:
        FPDFPageObj_SetIsActive(handle, is_shown)


def _sheets(runs: Sequence[Run], corners: NDArray[np.int_]) -> list[list[Run]]:
    """Groups of runs that do not overlap, so that none can pass for another."""
    sheets: list[list[Run]] = [[] for _ in range(MAX_SHEETS)]
    taken = np.zeros((MAX_SHEETS, EDGE, EDGE), bool)
    for run in runs:
        own = corners[run[1]]
        (x0, y0), (x1, y1) = own[:, :2].min(0) + 1, own[:, 2:].max(0) - 1  # neighbours may touch
        for sheet, area in zip(sheets, taken[:, y0 : max(y1, 0), x0 : max(x1, 0)], strict=True):
            if not area.any():
                area[:] = True
                sheet.append(run)
                break
    return [sheet for sheet in sheets if sheet]


def find_overprinted(boxes: Boxes, is_seen: Mask) -> Mask:
    """The characters that share their place, as where a line is drawn twice."""
    # The middle halves, since italics and accents reach over their neighbours.
    inner = (0.75 * boxes + 0.25 * np.roll(boxes, 2, 1)).clip(0, EDGE).astype(int).tolist()
    depth = np.zeros((EDGE + 1, EDGE + 1), np.uint8)
    for (x0, y0, x1, y1), _ in groupby(compress(inner, is_seen)):  # a ligature repeats its box
        depth[y0 : y1 + 1, x0 : x1 + 1] += 1
    return np.array([depth[(y0 + y1) // 2, (x0 + x1) // 2] > 1 for x0, y0, x1, y1 in inner])
