"""Where a formula starts and ends in a line of prose."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

from vlmkit.pages.tex_fonts import maths_font
from vlmkit.proof.lines import SMALLER, Line
from vlmkit.proof.maths.symbols import CLOSING, FUNCTIONS, OPENING, Atom

TOUCHING, THIN_SPACE = 0.1, 0.21
"""In ems. TeX puts a thin space after a formula's comma, and a word space is wider."""

Stretch = list[Atom]


def find_stretches(lines: Sequence[tuple[Line, list[Atom]]]) -> Iterator[list[Stretch]]:
    """Each formula, with a stretch for each line that it runs over. Atoms go from left to right."""
    prose = [a for _, atoms in lines for a in atoms if a.kind in ("upright", "italic")]
    fonts = Counter((a.font, a.kind) for a in prose if len(a.places) > 2).most_common(1)
    font, kind = fonts[0][0] if fonts else ("", "upright")
    formula: list[Stretch] = []
    for line, atoms in lines:
        for run in _Runs(line, atoms, is_italic=kind == "italic"):
            last = formula[-1][-1] if formula else None
            if last and not (run[0] is atoms[0] and _runs_on(formula, run)):
                yield from _accepted(formula, font)
                formula = []
            formula.append(run)
            if run[-1] is not atoms[-1]:
                yield from _accepted(formula, font)
                formula = []
    yield from _accepted(formula, font)


def _runs_on(formula: list[Stretch], run: Stretch) -> bool:
    """TeX breaks a formula after an operator."""
    is_word = len(run) == 1 and run[0].kind in ("upright", "text")
    return formula[-1][-1].kind == "operator" and len(formula[-1]) > 1 and not is_word


class _Runs:
    """The runs of a line's atoms that belong together, whether they are maths or not."""

    def __init__(self, line: Line, atoms: list[Atom], *, is_italic: bool) -> None:
        self._size, self._atoms, self._is_italic = line.size, atoms, is_italic
        words = (pair for pair in pairwise(line.words) if all(w.text[:2].isalpha() for w in pair))
        spaces = [(after.start - word.end) / line.size for word, after in words if word.glyphs[1:]]
        # A tight line's word spaces shrink to the width of a thin one.
        self._thin = max(min(THIN_SPACE, 0.8 * median(spaces or [1])), TOUCHING)

    def __iter__(self) -> Iterator[Stretch]:
        run = self._atoms[:1]
        for index, atom in enumerate(self._atoms[1:], 1):
            if not self._goes_on(run, index):
                yield run
                run = []
            run.append(atom)
        yield from filter(None, [run])

    def _goes_on(self, run: Stretch, index: int) -> bool:
        last, atom = run[-1], self._atoms[index]
        gap = (_start(atom) - max(map(_end, run))) / self._size
        if "text" in (last.kind, atom.kind):
            return self._is_script(last) and self._is_script(atom) and gap < TOUCHING
        if last.text in ",.;" and not self._is_script(last):
            is_inside = _depth(run) > 0 and len(run) > 2 and self._is_operand(index)
            if len(run) == 2 and run[0].kind == "upright" and len(run[0].places) > 1:
                return False
            is_own = bool(maths_font(last.font)) and last.text == ","
            is_mark = self._is_script(atom) and atom.axis < last.axis
            return not is_mark and (
                gap < self._thin or is_inside or (is_own and gap < 1 and self._is_operand(index))
            )
        if gap < self._thin:
            return True
        if last.text == ":" and _start(last) - _end(self._atoms[index - 2]) < TOUCHING * self._size:
            return False
        if gap > 1 or not (self._is_operand(index - 1) and self._is_operand(index)):
            return False
        if {last.kind, atom.kind} & {"operator", "large"} or FUNCTIONS.fullmatch(last.text):
            return True
        # White is added after a script and around a fraction or a tall bracket.
        before, after = (bool(maths_font(own.font)) or own.is_centred for own in (last, atom))
        after = after or atom.kind == "compound" or bool(FUNCTIONS.fullmatch(atom.text))
        is_closed = self._is_script(last) or last.kind == "compound"
        return gap < THIN_SPACE * is_closed or ((before or is_closed) and after and gap < 0.5)

    def _is_script(self, atom: Atom) -> bool:
        return atom.size < SMALLER * self._size and not atom.is_centred

    def _is_operand(self, index: int) -> bool:
        """Whether it could be maths. A word could if a script or an argument follows at once."""
        atom, after = self._atoms[index], self._atoms[index + 1 : index + 2]
        if atom.kind != "upright" and not (atom.kind == "italic" and self._is_italic):
            return atom.kind != "text"
        if self._is_script(atom) or atom.text.isupper() or FUNCTIONS.fullmatch(atom.text):
            return True
        if len(atom.places) == 1 and atom.text != "a":
            return True
        return any(
            _start(other) - _end(atom) < TOUCHING * self._size
            and (other.text in OPENING or self._is_script(other))
            for other in after
        )


def _start(atom: Atom) -> float:
    word, index = atom.places[0]
    return word.start if index == 0 and atom.kind != "compound" else atom.box.left


def _end(atom: Atom) -> float:
    """The letters of one word touch, however much white their shapes leave."""
    word, index = atom.places[-1]
    if atom.kind in ("compound", "unknown"):
        return atom.box.right + 0.1 * atom.size
    return word.end if index == len(word.glyphs) - 1 else atom.box.right + 0.3 * atom.size


def _depth(atoms: Sequence[Atom]) -> int:
    brackets = (atom.text for atom in atoms if atom.kind == "bracket")
    return sum((text in OPENING) - (text in CLOSING) for text in brackets)


def _accepted(formula: list[Stretch], prose_font: str) -> Iterator[list[Stretch]]:
    atoms = _trimmed([atom for stretch in formula for atom in stretch])
    if _is_maths(atoms, prose_font):
        yield [*filter(None, ([atom for atom in own if atom in atoms] for own in formula))]


def _trimmed(atoms: list[Atom]) -> list[Atom]:
    """Without the sentence's punctuation and brackets, or an ending such as the "th" of "nth"."""
    while len(atoms) > 1:
        first, last, depth = atoms[0], atoms[-1], _depth(atoms)
        is_ending = _is_word(last) and atoms[-2].kind == "variable" and last.size >= atoms[-2].size
        is_enclosed = (
            first.text + last.text == "()" and not maths_font(first.font) and _is_aside(atoms)
        )
        if last.text in ",.;:?" or is_ending or (last.text in ")]" and depth < 0):
            atoms = atoms[:-1]
        elif (first.text in "([" and depth > 0) or first.text in ",.;":
            atoms = atoms[1:]
        elif is_enclosed:
            atoms = atoms[1:-1]
        else:
            break
    return atoms


def _is_word(atom: Atom) -> bool:
    return atom.kind == "upright" and atom.text.islower() and not FUNCTIONS.fullmatch(atom.text)


def _is_aside(atoms: list[Atom]) -> bool:
    """Whether brackets hold a remark, and not a pair or the first of several factors."""
    inside = atoms[1:-1]
    return not any(atom.text in ",;" or atom.kind == "bracket" for atom in inside)


def _is_maths(atoms: list[Atom], prose_font: str) -> bool:
    """Fonts that go with Times have no Latin letters, so there the signs and scripts must tell."""
    if any(atom.kind in ("variable", "compound", "large", "radical") for atom in atoms):
        return len(atoms) > 1 or atoms[0].text.isalpha() or atoms[0].kind == "compound"
    if len(atoms) > 1 and any(atom.text.isalpha() and maths_font(atom.font) for atom in atoms):
        return True
    fonts = {atom.font for atom in atoms if atom.kind == "italic"} - {prose_font}
    if not fonts:
        return any(atom.kind == "unknown" for atom in atoms) and any(
            atom.kind in ("operator", "upright") and len(atom.text) == 1 for atom in atoms
        )
    return any(
        maths_font(a.font) or (a.kind == "operator" and a.font not in {prose_font, *fonts})
        for a in atoms
    ) or any(
        base.kind == "italic" and len(base.text) == 1 and script.size < SMALLER * base.size
        for base, script in pairwise(atoms)
    )
