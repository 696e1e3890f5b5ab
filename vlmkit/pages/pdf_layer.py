"""Putting a PDF page's characters together into words, as a reader sees them."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pypdfium2

from vlmkit.geometry import Box
from vlmkit.pages.graphics import Graphics
from vlmkit.pages.layer import UNSPACED, Glyph, TextLayer, Word
from vlmkit.pages.pdf_characters import Characters, Style, read_characters
from vlmkit.pages.underscores import join_at_underscores
from vlmkit.pages.visibility import Run, find_seen, visibility_scale

MAX_CHARACTERS = 200_000
"""A page with more is a map or a poster, of which a model reads only a part."""
SPACE = 0.15
"""The narrowest gap between words, in ems. Kerning stays below it."""
SAME_PLACE = 0.1
"""In ems. Text that is drawn again this near is bold, or has a shadow."""
ACCENTS = dict(
    zip(
        "\xa8\xb4`\u02c6^\u02dc~\xb8\u02c7\u02d8\u02d9\u02da\u02dd\xaf\u02db",
        "\u0308\u0301\u0300\u0302\u0302\u0303\u0303\u0327\u030c\u0306\u0307\u030a\u030b\u0304\u0328",
        strict=True,
    )
)
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_IDEOGRAPH = re.compile(f"[{UNSPACED}]")


@dataclass(slots=True)
class _Placed:
    """A glyph, with its place along and across its baseline."""

    glyph: Glyph
    style: Style
    start: float
    end: float
    baseline: float
    follows_space: bool
    is_seen: bool
    is_vertical: bool = False


def read_layer(page: pypdfium2.PdfPage, unit: float) -> TextLayer | None:
    """`unit` is the points in one of the page's units."""
    characters = read_characters(page, unit, MAX_CHARACTERS)
    if characters is None:
        return None
    width, height = page.get_size()
    scale = visibility_scale(width * unit, height * unit)
    runs: dict[Style, Run] = {}
    for row, style in enumerate(characters.styles):
        runs.setdefault(style, (style.handle, []))[1].append(row)
    is_seen, bare = find_seen(page, list(runs.values()), characters.boxes * scale, scale * unit)

    glyphs = _without_copies(list(_glyphs(characters, is_seen.tolist())))
    _join_accents(glyphs)
    _mark_vertical(glyphs)
    words: list[Word] = []
    invisible: list[Word] = []
    for group in _split(glyphs):
        letters = [placed for placed in group if placed.glyph.text.isalnum()] or group
        seen = sum(placed.is_seen for placed in letters)
        if not any(placed.style.is_drawn for placed in letters):
            invisible.append(_word(group))
        elif seen == len(letters):
            words.append(_word(group))
        elif seen:
            # What shows is there to be read, but what is covered must not be given away.
            words.append(_word([placed for placed in group if placed.is_seen]))
            words[-1].is_overprinted = True
    graphics = Graphics(bare, scale)
    return TextLayer(list(join_at_underscores(_drawn_once(words), graphics)), invisible, graphics)


def _glyphs(characters: Characters, is_seen: list[bool]) -> Iterator[_Placed]:
    styles, origins = characters.styles, characters.origins
    angles = np.radians([style.angle for style in styles])
    along = np.column_stack([np.cos(angles), np.sin(angles)])
    across = along[:, ::-1] * (-1, 1)

    def extent(boxes: np.ndarray, axis: np.ndarray) -> np.ndarray:
        ends = np.stack([boxes[:, :2] * axis, boxes[:, 2:] * axis])
        return np.column_stack([ends.min(0).sum(1), ends.max(0).sum(1)])

    starts, baselines = (origins * along).sum(1), (origins * across).sum(1)
    sizes = np.array([(style.width, style.width, style.size, style.size) for style in styles])
    inked = [extent(characters.boxes, axis) for axis in (along, across)]
    measures = np.hstack([inked[0] - starts[:, None], inked[1] - baselines[:, None]])
    shapes = np.rint(1000 * measures / sizes).astype(int)
    ends = extent(characters.cells, along)[:, 1]

    last: _Placed | None = None
    numbers = characters.boxes, shapes, starts, ends, baselines
    columns = characters.texts, styles, characters.follows_space, is_seen
    for text, style, space, seen, box, shape, start, end, baseline in zip(
        *columns, *(array.tolist() for array in numbers), strict=True
    ):
        if not text.isascii():
            if unicodedata.category(text) == "Cf":
                continue
            text = text.translate(_LIGATURES)
        # PDFium gives one origin to all letters of a ligature, or of a span's /ActualText.
        is_part = last and last.style is style and (last.start, last.baseline) == (start, baseline)
        if last and is_part and not unicodedata.combining(text[0]) and text not in ACCENTS:
            # It reverses the letters of a right-to-left one, along with the rest of their line.
            parts = (text, last.glyph.text) if _is_right_to_left(text) else (last.glyph.text, text)
            text, whole = (" " * space).join(parts), Box.around([last.glyph.box, Box(*box)])
            last.glyph, last.end = (
                Glyph(text, whole, (style.font, text, *shape)),
                max(last.end, end),
            )
            last.is_seen |= seen
            continue
        if last:
            yield last
        last = _Placed(
            Glyph(text, Box(*box), (style.font, text, *shape)),
            style,
            start,
            end,
            baseline,
            space,
            seen,
        )
    if last:
        yield last


def _without_copies(glyphs: list[_Placed]) -> list[_Placed]:
    """Some programs redraw the parts of a line that cross a clipping edge. The longest stays."""
    lengths = Counter(placed.style for placed in glyphs)
    best: dict[object, _Placed] = {}
    for placed in glyphs:
        known = best.setdefault(
            (placed.glyph.text, round(placed.start), round(placed.baseline)), placed
        )
        if known is not placed and (placed.is_seen, lengths[placed.style]) > (
            known.is_seen,
            lengths[known.style],
        ):
            best[placed.glyph.text, round(placed.start), round(placed.baseline)] = placed
    kept = set(map(id, best.values()))
    # In tiny print, two letters side by side may round to one place.
    return [placed for placed in glyphs if id(placed) in kept or placed.style.size < 5]


def _join_accents(glyphs: list[_Placed]) -> None:
    """Make one glyph of a letter and an accent or a vowel mark that is drawn over it."""
    marks = [p for p in glyphs if p.glyph.text in ACCENTS or unicodedata.combining(p.glyph.text[0])]
    letters = [placed for placed in glyphs if placed.glyph.text.isalpha()] if marks else []
    places = np.array([(p.start, p.end, p.baseline) for p in letters]).reshape(-1, 3)
    joined = set()
    for mark in marks:
        angle, size = math.radians(mark.style.angle), mark.style.size
        middle = np.dot(mark.glyph.box.centre, (math.cos(angle), math.sin(angle)))
        is_under = (places[:, 0] < middle) & (middle < places[:, 1])
        for index in np.flatnonzero(is_under & (abs(places[:, 2] - mark.baseline) < 0.6 * size)):
            text, box, code = letters[index].glyph
            marked = text.replace("\u0131", "i") + ACCENTS.get(mark.glyph.text, mark.glyph.text)
            if mark.is_seen or not mark.style.is_drawn:
                text, box = unicodedata.normalize("NFC", marked), Box.around([box, mark.glyph.box])
                letters[index].glyph = Glyph(text, box, (code[0], text, *code[2:]))
            joined.add(id(mark))
            break
    glyphs[:] = [placed for placed in glyphs if id(placed) not in joined]


def _mark_vertical(glyphs: list[_Placed]) -> None:
    """Ideographs that follow each other down the page are measured as if they ran that way."""
    if not _IDEOGRAPH.search("".join([placed.glyph.text for placed in glyphs])):
        return
    places = [placed.glyph.box.centre for placed in glyphs]
    ideographs = [n for n, placed in enumerate(glyphs) if _IDEOGRAPH.match(placed.glyph.text)]

    def steps_down(index: int) -> bool:
        if not 0 <= index < len(glyphs) - 1 or glyphs[index].style.angle:
            return False
        size, ((x0, y0), (x1, y1)) = glyphs[index].style.size, places[index : index + 2]
        return abs(x1 - x0) < 0.45 * size and 0.4 * size < y1 - y0 < 1.45 * size

    # One step down is also how a narrow column of level text goes on.
    for first in (n for n in ideographs if steps_down(n) and steps_down(n + 1)):
        column = places[first][0]
        for index in range(first, first + 3):
            placed, half = glyphs[index], glyphs[index].style.size / 2
            placed.start, placed.end = places[index][1] - half, places[index][1] + half
            before = glyphs[index - 1]
            is_below = before.is_vertical and steps_down(index - 1)
            placed.baseline, placed.is_vertical = before.baseline if is_below else -column, True


def _split(glyphs: list[_Placed]) -> Iterator[list[_Placed]]:
    group: list[_Placed] = []
    for placed in glyphs:
        if group:
            last, size = group[-1], placed.style.size
            is_level = abs(placed.baseline - last.baseline) < SAME_PLACE * size
            is_repeat = is_level and abs(placed.start - last.start) < SAME_PLACE * size
            if is_repeat and placed.glyph.code == last.glyph.code:
                continue
            if not (is_level and _goes_on(last, placed)):
                yield group
                group = []
        group.append(placed)
    if group:
        yield group


def _goes_on(last: _Placed, placed: _Placed) -> bool:
    size = placed.style.size
    # PDFium gives right-to-left text from the right.
    gap = max(placed.start - last.end, last.start - placed.end) / size
    if placed.is_vertical or last.is_vertical:
        return placed.is_vertical and last.is_vertical and gap < 0.5
    if _is_right_to_left(placed.glyph.text):
        return gap < SPACE  # PDFium puts spaces around each vowel mark
    if placed.follows_space and gap > -SAME_PLACE / 2:
        return False
    if placed.style is last.style:
        return gap < 4 * SPACE  # PDFium knows the object's letter spacing, and saw no space
    is_alike = math.isclose(size, last.style.size, rel_tol=0.3)
    return is_alike and placed.style.angle == last.style.angle and gap < SPACE


def _is_right_to_left(text: str) -> bool:
    return text > "\u058f" and unicodedata.bidirectional(text[0]) in ("R", "AL")


def _word(group: list[_Placed]) -> Word:
    first, style = group[0], max(group, key=lambda placed: placed.glyph.text.isalnum()).style
    if group[-1].start < first.start or not all(p.glyph.text.isascii() for p in group):
        group = sorted(group, key=lambda placed: placed.start + placed.end)
    return Word(
        [placed.glyph for placed in group],
        Box.around([placed.glyph.box for placed in group]),
        90 if first.is_vertical else style.angle,
        group[0].start,
        group[-1].end,
        first.baseline,
        style.size,
        style.font,
        style.colour,
        first.follows_space,
        style.is_monospaced,
        first.is_vertical,
    )


def _drawn_once(words: list[Word]) -> Iterator[Word]:
    known: dict[tuple[str, int], list[Word]] = defaultdict(list)
    for word in words:
        text, line, near = word.text, int(word.baseline // 8), 1.5 * SAME_PLACE * word.size
        others = (other for step in (-1, 0, 1) for other in known.get((text, line + step), ()))
        if not any(math.dist(word.box[:2], other.box[:2]) < near for other in others):
            known[text, line].append(word)
            yield word
