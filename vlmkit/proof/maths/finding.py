"""The formulas among a block's words."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from vlmkit.geometry import Box
from vlmkit.pages.graphics import LEAST_STEP, Graphics
from vlmkit.pages.layer import Word, has_centre_in
from vlmkit.pages.tex_fonts import maths_font
from vlmkit.proof.lines import SMALLER, box_of, find_lines, to_level, to_page, usual_size
from vlmkit.proof.maths.inline import find_stretches
from vlmkit.proof.maths.structure import QUAD, UnclearError, compose, is_on_line, to_latex
from vlmkit.proof.maths.symbols import AXIS, Atom, Place, atoms_of, box_around

THICKEST_BAR, SHORTEST_BAR = 0.15, 0.25
"""In ems."""
_LONE_LETTER = re.compile(r"(?<![a-zA-Z'\u2019])[a-zA-Z](?![a-zA-Z])")
_EQUATION_NUMBER = re.compile(r"\([\w.\-\u2013]{1,8}\)")


@dataclass(eq=False)
class Formula:
    places: list[Place]
    boxes: list[Box]
    """On the page, one for each line of prose that it runs over."""
    latex: str
    """Empty where the glyphs' places do not settle it."""

    @property
    def words(self) -> list[Word]:
        return list(dict.fromkeys(word for word, _ in self.places))


def find_inline(words: Sequence[Word], graphics: Graphics) -> list[Formula]:
    if not any(map(_may_be_maths, words)) or (angle := find_lines(words)[0].words[0].angle) % 90:
        return []
    words = [word for word in words if word.angle == angle and not word.is_vertical]
    if not words:
        return []
    atoms, lines = [atom for word in words for atom in atoms_of(word)], find_lines(words)
    size = usual_size(words)
    known = [line.baseline - AXIS * line.size for line in lines if any(map(_is_prose, line.words))]
    full = (atom for atom in atoms if atom.size > SMALLER * size)
    prose = {atom for atom in full if any(abs(axis - atom.axis) < 0.05 * size for axis in known)}
    bars, other_ink = _find_ink(words, graphics)
    atoms = compose(atoms, bars, prose)
    # Numerators and limits made lines of their own, and belong to others now.
    free = {atom.places[0][0] for atom in atoms if atom.kind != "compound" and not atom.is_centred}
    lines = [line for line in lines if not free.isdisjoint(line.words)] or lines[:1]
    lines = [line for line in lines if line.size > SMALLER * size] or lines
    axes = np.array([line.baseline - AXIS * line.size for line in lines])
    placed: list[list[Atom]] = [[] for _ in lines]
    for atom in sorted(atoms, key=lambda atom: atom.box.left):
        placed[abs(axes - atom.axis).argmin()].append(atom)
    ink = _unused(bars, atoms) + other_ink
    return [
        _formula(stretches, ink, angle, " ".join, margin=0)
        for stretches in find_stretches(list(zip(lines, placed, strict=True)))
    ]


def read_display(words: Sequence[Word], graphics: Graphics) -> Formula:
    """The formula that these words make, with its equation's number."""
    angle, numbers = words[0].angle, equation_numbers(words)
    atoms = [atom for word in words if word not in numbers for atom in atoms_of(word)]
    places = [(word, index) for word in words for index in range(len(word.glyphs))]
    if not atoms or angle % 90 or any(word.angle != angle for word in words):
        return Formula(places, [box_of(words)], "")
    bars, other_ink = _find_ink(words, graphics)
    atoms = compose(atoms, bars)
    if not any(atom.kind in ("italic", "compound") or maths_font(atom.font) for atom in atoms):
        return Formula(places, [box_of(words)], "")  # no program for formulas set it
    rows = _rows(atoms)
    found = _formula(rows, _unused(bars, atoms) + other_ink, angle, _aligned, margin=0.5)
    # Rows under one bracket, or with columns, are a matrix or cases.
    is_grid = rows[1:] and (
        any(box_around(a).bottom > box_around(b).top for a, b in pairwise(rows))
        or any(_has_gap(row) or all(atom.kind != "operator" for atom in row) for row in rows)
    )
    latex = found.latex * (not is_grid and len(numbers) <= 1)
    number = "".join(f" \\qquad {word.text}" for word in numbers) * bool(latex)
    return Formula(places, [Box.around([box_of(words), *found.boxes])], latex + number)


def equation_numbers(words: Sequence[Word]) -> list[Word]:
    """Those at the end of a line, well apart from it."""
    lines = [line.words for line in find_lines(words)]
    ends = (w[-1] for w in lines if len(w) == 1 or w[-1].start - w[-2].end > w[-1].size)
    right = max(word.end for word in words)
    return [w for w in ends if _EQUATION_NUMBER.fullmatch(w.text) and right - w.end < w.size]


def _may_be_maths(word: Word) -> bool:
    is_italic = any(found.is_italic for found in word.formats)
    return bool(is_italic and _LONE_LETTER.search(word.text)) or any(
        maths_font(str(glyph.code[0])) and glyph.text != "\u2022" for glyph in word.glyphs
    )


def _is_prose(word: Word) -> bool:
    return len(word.glyphs) > 1 and word.text[:2].isalpha() and not maths_font(word.font)


def _rows(atoms: list[Atom]) -> list[list[Atom]]:
    size = max(atom.size for atom in atoms)
    firsts: list[Atom] = []
    for atom in sorted(atoms, key=lambda atom: atom.box.left):
        is_full = atom.size > SMALLER * size
        if is_full and not any(is_on_line(atom, first) for first in firsts):
            firsts.append(atom)
    rows: dict[Atom, list[Atom]] = {first: [] for first in sorted(firsts, key=lambda a: a.axis)}
    for atom in atoms:
        rows[min(rows, key=lambda first: abs(first.axis - atom.axis))].append(atom)
    return [sorted(row, key=lambda atom: atom.box.left) for row in rows.values()]


def _has_gap(row: list[Atom]) -> bool:
    return any(
        b.box.left - box_around(row[:n]).right > QUAD * b.size for n, b in enumerate(row[1:], 1)
    )


def _aligned(rows: list[str]) -> str:
    lines = r" \\ ".join(f"&{row}" for row in rows)
    return rf"\begin{{aligned}}{lines}\end{{aligned}}" if rows[1:] else rows[0]


def _formula(
    rows: list[list[Atom]],
    ink: list[Box],
    angle: int,
    join: Callable[[list[str]], str],
    *,
    margin: float,
) -> Formula:
    """Ink within `margin` ems of it may be a symbol that is drawn, and not set."""
    boxes, latex = [box_around(row) for row in rows], ""
    size = max(atom.size for atom in rows[0])
    if not any(mark.within(box.grown(margin * size)).area for mark in ink for box in boxes):
        with suppress(UnclearError):
            latex = join([to_latex(row) for row in rows])
    places = [place for row in rows for atom in row for place in atom.places]
    return Formula(places, [to_page(box, angle) for box in boxes], latex)


def _unused(bars: list[Box], atoms: list[Atom]) -> list[Box]:
    boxes = [atom.box for atom in atoms if atom.kind == "compound"]
    return [bar for bar in bars if not any(bar.within(box) == bar for box in boxes)]


def _find_ink(words: Sequence[Word], graphics: Graphics) -> tuple[list[Box], list[Box]]:
    """The bars that are drawn among these words, and the other marks, measured level."""
    angle, size, scale = words[0].angle, usual_size(words), graphics.scale
    page = Box(0, 0, *graphics.grey.shape[::-1])
    box = box_of(words).grown(0.5 * size).scaled(scale, scale).within(page)
    left, top, right, bottom = map(round, box)
    pixels = graphics.grey[top:bottom, left:right].astype(np.int16)
    if not pixels.size or np.ptp(pixels) < LEAST_STEP:
        return [], []
    import cv2  # slow to import, and most text has no ink beside it

    is_ink = np.abs(pixels - np.median(pixels)) >= LEAST_STEP
    stats = cv2.connectedComponentsWithStats(is_ink.astype(np.uint8))[2][1:, :4].tolist()
    marks = (Box(x, y, x + width, y + height).moved(left, top) for x, y, width, height in stats)
    # TeX draws an underscore as a rule.
    drawn = [glyph.box for word in words for glyph in word.glyphs if glyph.text == "_"]
    bars: list[Box] = []
    others: list[Box] = []
    for shown in (mark.scaled(1 / scale, 1 / scale) for mark in marks):
        if any(has_centre_in(shown, box) for box in drawn):
            continue
        width, height = (mark := to_level(shown, angle)).size
        is_bar = width > SHORTEST_BAR * size and height < THICKEST_BAR * size + 1 / scale
        (bars if is_bar else others).append(mark)
    return bars, others
