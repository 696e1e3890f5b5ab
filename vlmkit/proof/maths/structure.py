"""A formula's structure from where its symbols stand: fractions, roots, accents, limits, scripts.

Whatever these do not explain, such as a matrix or a symbol made of pieces, is left to the model.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise

from vlmkit.geometry import Box
from vlmkit.proof.lines import SMALLER
from vlmkit.proof.maths.symbols import AXIS, FUNCTIONS, OPENING, Atom, Kind, box_around

SAME_LINE = 0.12
"""In ems, like the distances that follow."""
NEAR = 0.55
"""The most white between a bar or an operator and what is set above or below it."""
OFF_CENTRE = 0.25
SPACE, QUAD = 0.3, 0.9
_JOINED = {
    r"\cdot\cdot\cdot": r"\cdots",
    "...": r"\ldots",
    r"-\rightarrow": r"\longrightarrow",
    r"=\Rightarrow": r"\Longrightarrow",
    r"\Leftarrow\Rightarrow": r"\Longleftrightarrow",
    r"^{\prime}": "'",
    r"^{\prime\prime}": "''",
}
_LIMITED = re.compile(r"\\[a-zA-Z]+[_^]")
_PARTS = re.compile("|".join(rf"{re.escape(parts)}(?![a-z])" for parts in _JOINED))


class UnclearError(Exception):
    """Only the model can tell what the formula is."""


def compose(atoms: Sequence[Atom], bars: Sequence[Box], prose: Collection[Atom] = ()) -> list[Atom]:
    """Make one atom of each accented symbol, fraction, root, and operator with its limits.

    `prose` lies on a paragraph's baselines, so it is no numerator and no limit.
    """
    atoms = list(atoms)
    for accent in [atom for atom in atoms if atom.kind == "accent"]:
        reach = accent.box.grown(0.1 * accent.size)
        below = _stacked([a for a in atoms if a is not accent], reach, accent.box.bottom, 1)
        _merge(atoms, accent.latex + "{%s}", [below], accent)
    for bar in sorted(bars, key=lambda bar: bar.size[0]):
        _compose_bar(atoms, bar, prose)
    return _with_limits(atoms, prose)


def _compose_bar(atoms: list[Atom], bar: Box, prose: Collection[Atom]) -> None:
    y = bar.centre[1]
    for sign in (atom for atom in atoms if atom.kind == "radical"):
        if max(abs(sign.box.right - bar.left), abs(sign.box.top - y)) < OFF_CENTRE * sign.size:
            under = bar._replace(bottom=sign.box.bottom + SAME_LINE * sign.size)
            _merge(atoms, r"\sqrt{%s}", [[a for a in atoms if _lies_in(a, under)]], sign, bar)
            return
    free = [atom for atom in atoms if atom not in prose]
    above, below = (_stacked(free, bar, y, way) for way in (-1, 1))
    if _is_centred(above, bar) and _is_centred(below, bar) and _fills([*above, *below], bar):
        _merge(atoms, r"\frac{%s}{%s}", [above, below], None, bar)
        atoms[-1] = replace(atoms[-1], axis=y, is_centred=True)
    elif _is_centred(below := _stacked(atoms, bar, y, 1, 0.3), bar) and _fills(below, bar):
        _merge(atoms, r"\overline{%s}", [below], None, bar)


def _lies_in(atom: Atom, box: Box) -> bool:
    x, y = atom.box.centre
    return box.left < x < box.right and box.top < y < box.bottom


def _stacked(
    atoms: Sequence[Atom], across: Box, edge: float, way: int, reach: float = NEAR
) -> list[Atom]:
    """The atoms within these sides that follow on from an edge, upwards if `way` is -1."""
    spans = []
    for atom in (atom for atom in atoms if across.left < atom.box.centre[0] < across.right):
        # TeX places a short letter as it would a capital.
        top = min(atom.box.top, atom.axis - 0.4 * atom.size)
        bottom = max(atom.box.bottom, atom.axis + AXIS * atom.size)
        if way * (atom.box.centre[1] - edge) > 0:
            spans.append((sorted((way * (top - edge), way * (bottom - edge))), atom))
    found: list[Atom] = []
    end = 0.0
    for (near, far), atom in sorted(spans, key=lambda span: span[0]):
        if near - end < (0.25 if found else reach) * atom.size:
            found.append(atom)
            end = max(end, far)
    return found


def _is_centred(atoms: Sequence[Atom], on: Box) -> bool:
    return bool(atoms) and abs(box_around(atoms).centre[0] - on.centre[0]) < OFF_CENTRE * _size(
        atoms
    )


def _fills(atoms: Sequence[Atom], bar: Box) -> bool:
    return abs(bar.size[0] - box_around(atoms).size[0]) < NEAR * _size(atoms)


def _merge(
    atoms: list[Atom], pattern: str, parts: list[list[Atom]], mark: Atom | None, *ink: Box
) -> None:
    """Replace the parts and their mark with one atom, which stands on the last part's line."""
    own = [*filter(None, [mark]), *(atom for part in parts for atom in part)]
    if not all(parts):
        return
    try:
        latex = pattern % tuple(to_latex(_with_limits(part, ())) for part in parts)
    except UnclearError:
        latex = ""
    box, places = (
        Box.around([box_around(own), *ink]),
        (place for atom in own for place in atom.places),
    )
    kind: Kind = "compound" if latex else "unknown"
    whole = replace(_first(parts[-1]), kind=kind, latex=latex, box=box, places=tuple(places))
    atoms[:] = [*(atom for atom in atoms if atom not in own), whole]


def _with_limits(atoms: Sequence[Atom], prose: Collection[Atom]) -> list[Atom]:
    atoms = list(atoms)
    for base in [a for a in atoms if a.kind == "large" or FUNCTIONS.fullmatch(a.latex[1:])]:
        small = [a for a in atoms if a.size < SMALLER * base.size and a not in prose]
        sides = {"_": _limit(small, base, 1), "^": _limit(small, base, -1)}
        if base in atoms and (limits := {mark: own for mark, own in sides.items() if own}):
            pattern = base.latex + "".join(f"{mark}{{%s}}" for mark in limits)
            _merge(atoms, pattern, list(limits.values()), base)
            atoms[-1] = replace(
                atoms[-1], axis=base.axis, size=base.size, is_centred=base.is_centred
            )
    return atoms


def _limit(small: list[Atom], base: Atom, way: int) -> list[Atom]:
    """It is centred on its operator, and may be the wider of the two."""
    edge, middle = base.box.bottom if way > 0 else base.box.top, base.box.centre[0]
    found: list[Atom] = []
    reach = base.box
    while len(own := _stacked(small, reach, edge, way, 1.5 * NEAR)) > len(found):
        found, box = own, box_around(own)
        half = max(middle - box.left, box.right - middle) + 0.55 * _size(own)
        reach = box._replace(left=middle - half, right=middle + half)
    return found if _is_centred(found, base.box) else []


def to_latex(atoms: Sequence[Atom]) -> str:
    """Of atoms that are composed already, and make one line with its scripts."""
    first = _first(atoms)
    size = _size(atoms)
    groups: list[list[Atom]] = [[]]
    for atom in sorted(atoms, key=lambda atom: atom.box.left + 0.25 * min(atom.box.size[0], size)):
        if not atom.latex or atom.kind in ("accent", "radical", "unknown"):
            raise UnclearError
        groups += [[]] * is_on_line(atom, first)
        groups[-1] = [*groups[-1], atom]
    before, *groups = groups
    latex = f"{{}}{_scripts(before, first)}" if before else ""
    brackets = _sized_brackets([base for base, *_ in groups])
    for last, (base, *scripts) in pairwise([[], *groups]):
        own = _space(last, base) + brackets.get(base, "") + base.latex
        own = f"{{{own}}}" if scripts and _LIMITED.match(base.latex) else own
        # A command would swallow the letters after it.
        latex += " " * bool(re.search(r"\\[a-zA-Z]+$", latex) and own[0].isalpha())
        latex += own + _scripts(scripts, base)
    return _PARTS.sub(lambda found: _JOINED[found[0]], latex)


def is_on_line(atom: Atom, first: Atom) -> bool:
    is_level = abs(atom.axis - first.axis) < SAME_LINE * max(atom.size, first.size)
    return is_level and (atom.is_centred or first.is_centred or atom.size > 0.8 * first.size)


def _first(atoms: Sequence[Atom]) -> Atom:
    """The leftmost that is no script."""
    size = _size(atoms)
    full = (atom for atom in atoms if atom.is_centred or atom.size > SMALLER * size)
    return min(full, key=lambda atom: atom.box.left)


def _scripts(atoms: list[Atom], base: Atom) -> str:
    if not atoms:
        return ""
    reach = base.box.size[1] / 2 + 0.6 * base.size
    largest = base.size * (1.01 if base.size < 6.5 or base.kind == "compound" else SMALLER)
    if any(abs(a.axis - base.axis) > reach or a.size > largest for a in atoms if not a.is_centred):
        raise UnclearError
    # What is set over or under a symbol is no script of it, or of the one before.
    shared = max(min(a.box.right, base.box.right) - max(a.box.left, base.box.left) for a in atoms)
    if shared > 0.3 * base.size and base.kind != "large":
        raise UnclearError
    lower = [atom for atom in atoms if atom.axis > base.axis]
    upper = [atom for atom in atoms if atom not in lower]
    return "".join(
        f"{mark}{{{to_latex(own)}}}" for mark, own in (("_", lower), ("^", upper)) if own
    )


def _space(last: list[Atom], atom: Atom) -> str:
    """Only what TeX would not put in by itself."""
    if not last:
        return ""
    base, size = last[0], max(last[0].size, atom.size)
    shared = min(base.box.right, atom.box.right) - max(base.box.left, atom.box.left)
    if shared > 0.6 * min(base.box.size[0], atom.box.size[0]) and shared > 0.25 * size:
        raise UnclearError  # two glyphs make one symbol
    if any(script.box.right - atom.box.left > 0.3 * size for script in last[1:]):
        raise UnclearError
    gap = (atom.box.left - box_around(last).right) / size
    if gap > QUAD:
        return r"\quad "
    is_wordlike = {base.kind, atom.kind} <= {"upright", "italic", "variable", "number"}
    is_function = any(FUNCTIONS.fullmatch(own.latex[1:]) for own in (base, atom))
    is_apart = base.places[-1][0] is not atom.places[0][0] and gap > SPACE
    return "\\ " * (is_wordlike and is_apart and not is_function)


def _sized_brackets(line: list[Atom]) -> dict[Atom, str]:
    """Tall brackets become \\left and \\right where they pair up."""
    found: dict[Atom, str] = {}
    opened: list[Atom] = []
    for atom in (atom for atom in line if atom.kind == "bracket" and atom.is_centred):
        if atom.text in OPENING:
            opened.append(atom)
        elif opened and atom.latex not in ("|", r"\|"):
            found |= {opened.pop(): r"\left", atom: r"\right"}
    return found


def _size(atoms: Sequence[Atom]) -> float:
    return max(atom.size for atom in atoms)
