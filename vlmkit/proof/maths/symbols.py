"""A formula's smallest parts, each with its LaTeX."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from latex2mathml.symbols_parser import convert_symbol

from vlmkit.geometry import Box
from vlmkit.pages.layer import Format, Glyph, Word
from vlmkit.pages.tex_fonts import UNNAMED_SYMBOLS, WIDE_HAT, WIDE_TILDE, maths_font, maths_format
from vlmkit.proof.lines import to_level

AXIS = 0.26
"""How far a fraction's bar and the middle of a large operator lie above the baseline, in ems."""
TALL = 1.12
"""In ems. A taller bracket is centred on the axis, wherever its font puts the baseline."""
FUNCTIONS = re.compile(
    r"(?:arc)?(?:sin|cos|tan)|(?:sin|cos|tan|cot)h|cot|sec|csc|log|ln|lg|exp|arg|deg|dim|hom|ker"
    r"|b?mod|lim|max|min|sup|inf|det|gcd|Pr"
)
_COMMANDS = """
    alpha beta gamma delta epsilon varepsilon zeta eta theta vartheta iota kappa lambda mu nu xi pi
    varpi rho varrho sigma varsigma tau upsilon phi varphi chi psi omega Gamma Delta Theta Lambda Xi
    Pi Sigma Upsilon Phi Psi Omega ell wp Re Im aleph hbar imath jmath partial nabla infty emptyset
    forall exists neg top bot angle prime dagger ddagger pm mp times div cdot star circ bullet
    cap cup uplus sqcap sqcup vee wedge setminus oplus ominus otimes oslash odot leq geq neq equiv
    sim simeq approx cong propto asymp ll gg prec succ preceq succeq subset supset subseteq supseteq
    subsetneq sqsubseteq in ni notin vdash dashv models perp mid lesssim gtrsim leqslant
    geqslant triangleq leftarrow rightarrow leftrightarrow Leftarrow Rightarrow Leftrightarrow
    mapsto longrightarrow longleftarrow Longrightarrow Longleftrightarrow hookrightarrow uparrow
    downarrow nearrow searrow rightleftharpoons leftrightharpoons ldots cdots vdots ddots langle
    rangle lfloor rfloor lceil rceil sum prod coprod int iint iiint oint bigcup bigcap biguplus
    bigsqcup bigvee bigwedge bigoplus bigotimes bigodot
"""
_SYMBOLS = {chr(int(convert_symbol(f"\\{n}") or "0", 16)): f"\\{n}" for n in _COMMANDS.split()}
_SYMBOLS |= {character: character for character in "+=<>()[]|/*!?,.;:'"}
_SYMBOLS |= {character: f"\\{character}" for character in "{}%#&_"}
_SYMBOLS |= {
    **{"\u2212": "-", "-": r"\text{-}", "\xb7": r"\cdot", "\u22c5": r"\cdot", "\u25e6": r"\circ"},
    **{"\u2217": "*", "\u2236": ":", "\u2016": r"\|", "\u2225": r"\|", "\u2215": "/"},
    **{"\u2206": r"\Delta", "\u2126": r"\Omega", "\xb5": r"\mu", "\u2205": r"\emptyset"},
    **{"\u2329": r"\langle", "\u3008": r"\langle", "\u232a": r"\rangle", "\u3009": r"\rangle"},
    **{"\\": r"\setminus", "\u29f5": r"\setminus", "\u221a": r"\surd", "\u210e": "h"},
    **{"\u223c": r"\sim", "\U0001d715": r"\partial", "\U0001d6fb": r"\nabla"},
}
_ACCENTS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar", "\u0307": "dot", "\u0308": "ddot"}
_ACCENTS |= {"\u030c": "check", "\u0306": "breve", "\u0301": "acute", "\u20d7": "vec"}
_ACCENTS |= {WIDE_HAT: "widehat", WIDE_TILDE: "widetilde"}
_ALPHABETS = {
    **{"DOUBLE-STRUCK": "mathbb", "SCRIPT": "mathcal", "FRAKTUR": "mathfrak"},
    **{"BLACK-LETTER": "mathfrak", "SANS-SERIF": "mathsf", "MONOSPACE": "mathtt"},
    **{"BOLD ITALIC": "boldsymbol", "BOLD": "mathbf", "ITALIC": ""},
}
_CAPITALS = {"symbols": "mathcal", "script": "mathscr", "blackboard": "mathbb"}
_LARGE = re.compile("[\u220f-\u2211\u222b-\u222e\u22c0-\u22c3\u2a00-\u2a06]")
STRAIGHT_PHI, OPEN_PHI = "\u03d5", "\u03c6"
OPENING, CLOSING = "([{\u27e8\u2329\u3008\u230a\u2308", ")]}\u27e9\u232a\u3009\u230b\u2309"

Kind = Literal[
    "variable", "italic", "upright", "number", "operator", "large", "bracket", "punctuation",
    "radical", "accent", "compound", "text", "unknown",
]  # fmt: skip
"""A variable is from a font for formulas. Italic and upright letters may be prose too."""
Place = tuple[Word, int]
"""A glyph, by its index in its word."""


@dataclass(frozen=True, eq=False)
class Atom:
    """A symbol, a run of letters or digits, or a whole fraction. It is measured level."""

    kind: Kind
    latex: str
    box: Box
    axis: float
    size: float
    places: tuple[Place, ...]
    is_centred: bool = False
    """Whether only its axis tells its line, and not its size."""

    @property
    def glyphs(self) -> list[Glyph]:
        return [word.glyphs[index] for word, index in self.places]

    @property
    def text(self) -> str:
        return "".join(map(_character, self.glyphs))

    @property
    def font(self) -> str:
        return str(self.glyphs[0].code[0])


def box_around(atoms: Iterable[Atom]) -> Box:
    return Box.around(atom.box for atom in atoms)


def atoms_of(word: Word) -> Iterator[Atom]:
    formats = word.formats or (Format(),) * len(word.glyphs)
    read = [_read(glyph, found) for glyph, found in zip(word.glyphs, formats, strict=True)]

    def run(index: int) -> object:
        kind, alphabet, latex = read[index]
        return (kind, alphabet) if latex.isalnum() else index

    for _, group in groupby(range(len(read)), run):
        own = list(group)
        (kind, alphabet, _), latex = read[own[0]], "".join(read[index][2] for index in own)
        latex = "bmod" if kind == "upright" and latex == "mod" else latex
        if kind == "upright" and FUNCTIONS.fullmatch(latex):
            latex = f"\\{latex}"
        elif alphabet:
            latex = f"\\{alphabet}{{{latex}}}"
        kind = "text" if word.is_monospaced or "_" in word.text else kind  # a name in a program
        box = to_level(Box.around(word.glyphs[index].box for index in own), word.angle)
        is_centred = kind == "large" or (kind == "bracket" and box.size[1] > TALL * word.size)
        axis = box.centre[1] if is_centred else word.baseline - AXIS * word.size
        yield Atom(kind, latex, box, axis, word.size, tuple((word, n) for n in own), is_centred)


def symbol_latex(glyph: Glyph) -> str:
    """Without its alphabet. Empty for a glyph that has no LaTeX."""
    return _read(glyph, Format())[2]


def _character(glyph: Glyph) -> str:
    if glyph.text in (STRAIGHT_PHI, OPEN_PHI):  # files map TeX's two either way round
        width, height = glyph.box.size
        return STRAIGHT_PHI if max(width, height) > 1.4 * min(width, height) else OPEN_PHI
    is_symbol = glyph.text in UNNAMED_SYMBOLS and maths_font(str(glyph.code[0])) == "symbols"
    return UNNAMED_SYMBOLS[glyph.text] if is_symbol else glyph.text


def _read(glyph: Glyph, style: Format) -> tuple[Kind, str, str]:
    """Its kind, the command for its alphabet, and its LaTeX."""
    text, font = _character(glyph), maths_font(str(glyph.code[0]))
    if text in _ACCENTS:
        return "accent", "", f"\\{_ACCENTS[text]}"
    parts = unicodedata.normalize("NFD", text)
    if parts[0].isalpha() and parts[-1] in _ACCENTS:
        kind, alphabet, latex = _read(glyph._replace(text=parts[:-1]), style)
        latex = f"\\{alphabet}{{{latex}}}" if alphabet else latex
        return kind, "", f"\\{_ACCENTS[parts[-1]]}{{{latex}}}"
    if font in _CAPITALS and "A" <= text <= "Z":
        return "variable", _CAPITALS[font], text
    # A file that lacks a symbol's mapping gives its code instead, which is some Latin character.
    is_unmapped = (
        font in ("symbols", "blackboard", "other") and text not in "{}|\\\xac\xb1\xb7\xd7\xf7"
    )
    if is_unmapped and text <= "\xff":
        return "unknown", "", ""
    if text.isalnum():
        style = maths_format(str(glyph.code[0])) if font else style
        return _read_letters(text, font, style)
    if text not in _SYMBOLS or text == "-":
        return "unknown" if font else "text", "", _SYMBOLS.get(text, "")
    return _kind_of(text), "", _SYMBOLS[text]


def _read_letters(text: str, font: str | None, style: Format) -> tuple[Kind, str, str]:
    name = unicodedata.name(text[0], "")
    if text in _SYMBOLS:
        return "variable" if font else "italic", "", _SYMBOLS[text]
    alphabet = next((own for key, own in _ALPHABETS.items() if key in name), None)
    if alphabet is not None and (form := unicodedata.decomposition(text[0])).startswith("<font>"):
        letter = chr(int(form.split()[1], 16))  # NFKC would also merge a Greek letter's variants
        latex = letter if letter.isascii() else _SYMBOLS.get(letter, "")
        alphabet = "boldsymbol" if alphabet == "mathbf" and not letter.isascii() else alphabet
        return "variable" if latex and not text[1:] else "unknown", alphabet, latex
    if not text.isascii():
        return "unknown" if font else "text", "", ""
    if text.isdigit():
        return "number", "mathbf" * style.is_bold, text
    if font == "fraktur":
        return "variable", "mathfrak", text
    if style.is_italic:
        return "variable" if font else "italic", "boldsymbol" * style.is_bold, text
    return "upright", "mathbf" if style.is_bold else "mathrm", text


def _kind_of(symbol: str) -> Kind:
    if symbol in OPENING + CLOSING + "|\u2016\u2225":
        return "bracket"
    if symbol in ",.;!?'%#&_\u2026\u2020\u2021\u2032":
        return "punctuation"
    if symbol in "\u2202\u2207\u221e\u2205\u2206\u2118\U0001d715\U0001d6fb":
        return "variable"
    return "radical" if symbol == "\u221a" else "large" if _LARGE.match(symbol) else "operator"
