"""A page's formulas: which the model must see, and what each comes out as."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby

from docling_core.types.doc import DocItemLabel

from vlmkit.geometry import Box
from vlmkit.markup.runs import Run, merged, plain_text
from vlmkit.pages.graphics import Graphics
from vlmkit.pages.layer import Code, Glyph, Word
from vlmkit.pages.tex_fonts import maths_font
from vlmkit.proof.doubts import Doubt
from vlmkit.proof.latex import printed_form
from vlmkit.proof.lines import box_of
from vlmkit.proof.maths.finding import Formula, equation_numbers, find_inline, read_display
from vlmkit.proof.maths.symbols import symbol_latex
from vlmkit.proof.spelling import fold
from vlmkit.proof.text import Typesetter, in_reading_order
from vlmkit.proof.witnesses import Witnesses, is_named_symbol


class Formulas:
    """The text layer gives the LaTeX where it can. The model confirms it or reads the rest."""

    def __init__(self, graphics: Graphics, witnesses: Witnesses, typesetter: Typesetter) -> None:
        self._witnesses, self._typesetter = witnesses, typesetter
        self._inline = cache(lambda words: find_inline(words, graphics))
        self._display = cache(lambda words: read_display(words, graphics))
        self.written: dict[Formula, str] = {}
        """What the model read in a crop of that formula alone."""
        self.doubts: list[Doubt] = []

    def inline(self, groups: Iterable[Sequence[Word]]) -> list[Formula]:
        return [formula for words in groups for formula in self._inline(tuple(words))]

    def display(self, words: Sequence[Word]) -> Formula:
        return self._display(tuple(words))

    def suspects(self, formula: Formula) -> set[Code]:
        """In a font of symbols, even a comma may stand for something else."""
        witnesses = self._witnesses
        return {
            glyph.code
            for word in formula.words
            for glyph in word.glyphs
            if not witnesses.is_proven(glyph)
            and (glyph in witnesses.suspects(word) or _is_symbol(glyph))
        }

    def is_settled(self, formula: Formula) -> bool:
        return bool(formula.latex) and not self.suspects(formula)

    def confirm(self, shown: Sequence[Formula], latex: str) -> None:
        """A code is proven if the model wrote its character as often as these formulas have it."""
        glyphs = [word.glyphs[index] for formula in shown for word, index in formula.places]
        printed, written = Counter("".join(map(_spell, glyphs))), Counter(_spell_latex(latex))
        lacking, added = (printed - written).keys(), (written - printed).keys()
        witnesses = self._witnesses
        witnesses.prove(
            glyph.code
            for glyph in glyphs
            if lacking.isdisjoint(_spell(glyph))
            # Only both readers together outweigh a symbol that the file names.
            or (is_named_symbol(glyph.code) and added.isdisjoint(fold(witnesses.seen(glyph))))
        )

    def samples(self, formulas: Iterable[Formula]) -> Iterator[Formula]:
        """The fewest and smallest that show each unproven symbol."""
        shown: set[Code] = set()
        for formula in sorted(
            formulas, key=lambda formula: (bool(formula.latex), len(formula.places))
        ):
            if not (formula.latex and self.suspects(formula) <= shown):
                shown |= self.suspects(formula)
                yield formula

    def set_inline(self, formulas: Sequence[Formula]) -> None:
        """Put each in place of its words. One that the model read with its line is left to that."""
        latex = {f: self._choose(f) for f in formulas if self.is_settled(f) or f in self.written}
        owners = {place: f for f in latex if latex[f] for place in f.places}
        chains: list[list[Word]] = []
        for formula in filter(latex.__getitem__, latex):  # two may share a word, as in "n-by-m"
            if not (chains and formula.words[0] in chains[-1]):
                chains.append([])
            chains[-1] += [word for word in formula.words if word not in chains[-1]]
        for words in chains:
            runs: list[Run] = []
            places = [(word, index) for word in words for index in range(len(word.glyphs))]
            done: set[Formula] = set()
            for owner, own in groupby(places, owners.get):
                if owner is None:
                    runs.append(Run("".join(word.glyphs[index].text for word, index in own)))
                elif owner not in done:
                    runs.append(_run(latex[owner]))
                    done.add(owner)
            first = next((word for word, _ in in_reading_order(words)), words[0])
            self._typesetter.replaced |= {word: [] for word in words} | {first: merged(runs)}
            self._witnesses.decided.update(words)

    def display_latex(self, words: Sequence[Word], written: str) -> str:
        """`written` is the model's reading from the whole page, if there is one."""
        formula = self.display(words)
        written = self.written.get(formula, written)
        for number in equation_numbers(words) if written else ():
            if fold(number.text) not in _spell_latex(written):
                written += f" \\qquad {number.text}"
        self.written[formula] = written
        self.confirm([formula], written)
        return self._choose(formula) or written or self._printed(formula)

    def _choose(self, formula: Formula) -> str:
        """Empty if nothing can be trusted more than the bare words."""
        if self.is_settled(formula):
            return formula.latex
        written, own = self.written[formula], _own_words(formula)
        if written and self._witnesses.fits([_run(written)], own) and self._outvotes(formula):
            return written
        readings = formula.latex, written, self._printed(formula)
        self.doubts.append(Doubt(box_of(own), "formula", (*filter(None, readings),)[:2]))
        return formula.latex or written

    def _outvotes(self, formula: Formula) -> bool:
        """Whether both readers see the same thing in place of each symbol that is unproven."""
        added = Counter(_spell_latex(self.written[formula])) - Counter(_spell_latex(formula.latex))
        glyphs = (glyph for word in formula.words for glyph in word.glyphs)
        suspects = self.suspects(formula)
        seen = (fold(self._witnesses.seen(glyph)) for glyph in glyphs if glyph.code in suspects)
        return not formula.latex or all(own and not Counter(own) - added for own in seen)

    def _printed(self, formula: Formula) -> str:
        return plain_text(self._typesetter.paragraph(_own_words(formula)))


def _own_words(formula: Formula) -> list[Word]:
    """Without the prose that is joined to them, such as a comma."""
    places, words = set(formula.places), []
    for word in formula.words:
        glyphs = [glyph for index, glyph in enumerate(word.glyphs) if (word, index) in places]
        box = Box.around(glyph.box for glyph in glyphs)
        is_whole = len(glyphs) == len(word.glyphs)
        words.append(word if is_whole else replace(word, glyphs=glyphs, box=box, formats=()))
    return words


def _run(latex: str) -> Run:
    return Run(latex, label=DocItemLabel.FORMULA)


def _is_symbol(glyph: Glyph) -> bool:
    return maths_font(str(glyph.code[0])) in ("extension", "symbols", "blackboard", "other")


def _spell(glyph: Glyph) -> str:
    return _spell_latex(symbol_latex(glyph)) or fold(glyph.text)


def _spell_latex(latex: str) -> str:
    """What it prints. Wide accents count too, since they come from a font that is not mapped."""
    return fold(printed_form(latex)) + "^" * latex.count("hat") + "~" * latex.count("tilde")
