"""The words of a page that has no usable text layer, as the OCR reader finds them."""

import re
from collections.abc import Iterator
from itertools import compress, groupby, pairwise
from statistics import median

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vlmkit.geometry import Box, Turn
from vlmkit.pages.graphics import Graphics
from vlmkit.pages.ink import Mask
from vlmkit.pages.layer import OCR_FONT, UNSPACED, Glyph, TextLayer, Word
from vlmkit.pages.tilt import LevelPage
from vlmkit.proof.detection import detect_lines
from vlmkit.proof.glyphs import Unproven
from vlmkit.proof.lines import to_level
from vlmkit.proof.ocr import FRAME, HEIGHT, Letter, as_line, recognizer
from vlmkit.proof.spacing import Gap, find_spaces
from vlmkit.proof.spelling import fold
from vlmkit.raw import Scan, ScanWord

SURE = 0.9
"""The least probability of each character in a word that the reader is sure of."""
LEGIBLE = 0.6
"""A line whose characters are less likely than this on average is left as ink."""
CLEAR, POOR = 0.07, 0.5
"""Shares of unsure characters. Beyond the second lie handwriting and scripts the reader lacks."""
LONG_WORD = 12
MOST_UNKNOWN = 0.1
CAPITAL, SMALL, DESCENDER = 0.71, 0.5, 0.21
"""Usual heights, in ems."""
_IDEOGRAPH = re.compile(f"[{UNSPACED}]")
_SHORT = re.compile(r"[acegmnopqrsuvwxyz\W_]*")
_LOW = re.compile(r"[gjpqyQ()\[\]{}|@_]")


def read_scan(page: LevelPage, turn: Turn) -> Scan:
    boxes, tilt = detect_lines(page.image.rotate(-turn, expand=True))
    grey = page.levelled(tilt).image.convert("L").rotate(-turn, expand=True)
    boxes = sorted((b for b in boxes if b.size[1] < 2.5 * b.size[0]), key=lambda b: (b.bottom, b))
    crops = [grey.crop(box) for box in boxes]
    images = [as_line(crop) for crop in crops]
    lines = []
    for box, crop, image, letters in zip(
        boxes, crops, images, recognizer().spell(images), strict=True
    ):
        # An arrowhead or a speck passes for one unsure character.
        least = SURE if len(letters) == 1 else LEGIBLE
        if letters and np.mean([letter.probability for letter in letters]) >= least:
            step = FRAME * crop.width / image.width
            lines.append(list(_words(crop, letters, step, round(box.left), round(box.top))))
    # Ink gives only a rough size, and a line that seemed smaller would pass for raised text.
    usual = median([word.size for line in lines for word in line] or [HEIGHT])
    unit = 1 / page.geometry.effective_scale[0]
    return Scan(tilt, tuple(_in_units(word, usual, unit) for line in lines for word in line))


def _in_units(word: ScanWord, usual: float, unit: float) -> ScanWord:
    size = usual if 0.78 < word.size / usual < 1.2 or not re.search(r"\w", word.text) else word.size
    box = Box(*(round(edge * unit, 2) for edge in word.box))
    return word._replace(
        box=box, baseline=round(word.baseline * unit, 2), size=round(size * unit, 2)
    )


def _words(
    crop: Image.Image, letters: list[Letter], step: float, left: int, top: int
) -> Iterator[ScanWord]:
    """The reader places a character roughly, and the ink exactly. `step` is a frame's pixels."""
    ink = _ink(np.asarray(crop))
    first, last = _own_rows(ink)
    text = "".join(letter.text for letter in letters)
    above = SMALL if _SHORT.fullmatch(text) else CAPITAL
    below = DESCENDER if _LOW.search(text) else 0.1 if re.search("[,;]", text) else 0
    above, below = (0.82, 0.1) if _IDEOGRAPH.search(text) else (above, below)
    size = max((last - first) / (above + below), 0.4 * crop.height)
    baseline = (first + last + (above - below) * size) / 2
    # In a line without descenders, an underscore lies apart from the letters.
    columns = np.flatnonzero(
        ink[first : last + round(DESCENDER * size) * ("_" in text)].any(axis=0)
    )
    white = [(a + 1, b) for a, b in pairwise(columns.tolist()) if b - a > 1]
    places = pairwise((letter.frame + 0.5) * step for letter in letters)
    gaps = [_widest(white, start, end) for start, end in places]
    groups, cuts = [letters[:1]], [0.0]
    for letter, gap, is_space in zip(
        letters[1:], gaps, find_spaces(letters, gaps, size), strict=True
    ):
        if is_space:
            groups.append([])
            cuts.append(sum(gap) / 2)
        groups[-1].append(letter)
    for own, start, end in zip(groups, cuts, [*cuts[1:], crop.width], strict=True):
        inked = columns[(columns >= start) & (columns < end)]
        start, end = (inked[0], inked[-1] + 1) if inked.size else (start, end)
        box = Box(float(start), first, float(end), last).moved(left, top)
        sureness = round(min((letter.probability for letter in own), default=0), 3)
        text = "".join(letter.text for letter in own).strip("|")  # which is a table's rule
        # Alone in its box, a dash is enlarged until it passes for a digit.
        is_dash = len(text) == 1 and end - start > 2.5 * (last - first)
        if text:
            yield ScanWord("-" if is_dash else text, box, top + baseline, size, sureness)


def _widest(white: list[tuple[int, int]], start: float, end: float) -> Gap:
    """Between two letters. Where they touch, it has no width."""
    between = (gap for gap in white if start < (gap[0] + gap[1]) / 2 < end)
    return max(between, key=lambda gap: gap[1] - gap[0], default=((start + end) / 2,) * 2)


def _ink(grey: NDArray[np.uint8]) -> Mask:
    """Without the rules that run through the whole crop."""
    difference = np.abs(grey - np.median(grey))
    ink: Mask = difference > 0.4 * np.quantile(difference, 0.99)
    ink[:, ink.mean(axis=0) > 0.95] = False
    if ink.shape[1] > ink.shape[0]:
        ink[ink.mean(axis=1) > 0.95] = False
    return ink


def _own_rows(ink: Mask) -> tuple[int, int]:
    """The unbroken rows of ink that weigh the most. Others belong to the lines above and below."""
    # The detector centres its box on the line, so a rule near the edge counts for little.
    weights = ink.sum(axis=1) * np.hanning(len(ink) + 2)[1:-1] ** 2
    rows = np.flatnonzero(weights)
    if not rows.size:
        return 0, len(ink)
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
    own = max(runs, key=lambda run: weights[run].sum())
    return int(own[0]), int(own[-1]) + 1


def is_legible(scan: Scan, most_unsure: float = CLEAR) -> bool:
    """By default, whether its words are good enough to go into the document."""
    # One unsure character does not make a long path or address more unsure than a word.
    weights = [min(len(word.text), LONG_WORD) for word in scan.words]
    unsure = sum(compress(weights, (word.probability < SURE for word in scan.words)))
    return bool(scan.words) and unsure <= most_unsure * sum(weights)


def scan_layer(scan: Scan, page: LevelPage, turn: Turn) -> tuple[TextLayer, Unproven]:
    """In the shape of a text layer, on the levelled page. Unsure words have unproven glyphs."""
    geometry, angle = page.geometry, -turn % 360
    upright = geometry.page_size[::-1] if turn % 180 else geometry.page_size
    grey = np.array(page.image.convert("L"))
    words, unproven = [], Unproven()
    for text, box, baseline, size, probability in scan.words:
        width, is_sure = box.size[0] / len(text), probability >= SURE
        cells = (
            box._replace(left=box.left + n * width, right=box.left + (n + 1) * width)
            for n in range(len(text))
        )
        glyphs = [
            Glyph(character, cell.turned(angle, *upright), (OCR_FONT, character, is_sure))
            for character, cell in zip(text, cells, strict=True)
        ]
        unproven |= {glyph.code: "" for glyph in glyphs if not is_sure}
        place = box.turned(angle, *upright)
        level = to_level(place, angle)
        baseline += level.top - box.top
        words.append(
            Word(
                glyphs,
                place,
                angle,
                level.left,
                level.right,
                baseline,
                size,
                OCR_FONT,
                (0, 0, 0),
                True,
            )
        )
        _paint_out(grey, geometry.page_to_pixels(place.grown(0.14 * size)))
    return TextLayer(words, [], Graphics(grey, geometry.effective_scale[0])), unproven


def _paint_out(grey: NDArray[np.uint8], box: Box) -> None:
    left, top, right, bottom = (max(round(edge), 0) for edge in box)
    if (part := grey[top:bottom, left:right]).size:
        part[:] = np.median(np.concatenate([part[0], part[-1], part[:, 0], part[:, -1]]))


def can_read(text: str) -> bool:
    """Whether the reader knows the script. It spells other letters as those that they resemble."""
    rare = [
        character for character in fold(text) if character.isalpha() and not character.isascii()
    ]
    unknown = sum(not recognizer().columns(character) for character in rare)
    return unknown <= MOST_UNKNOWN * sum(map(str.isalpha, text))


def scan_text(scan: Scan) -> str:
    """Line by line, for the model's drafts."""
    lines = groupby(scan.words, lambda word: word.baseline)
    return "\n".join(" ".join(word.text for word in words) for _, words in lines)
