"""TeX's fonts for formulas, which a file names but often does not map to Unicode."""

import re
from functools import lru_cache
from typing import Literal

from vlmkit.pages.layer import UNKNOWN, Format

MathsFont = Literal["extension", "symbols", "blackboard", "fraktur", "script", "other", "letters"]
_NAMES: dict[MathsFont, str] = {
    "extension": r"CMEX|[tp]xex(?!a|s)|-M-Ex-|Math.*Extension|MTEX",
    "blackboard": r"MSBM|[tp]xsyb|-M-Syb|^bbm|dsrom",
    "other": r"MSAM|[tp]xsy[acm]|[tp]xex|-M-(Sy[acd]|Exa)|EUEX|stmary"
    r"|DesignSymbolA|MathCalligraphy",
    "symbols": r"CMB?SY|[tp]xb?sy|-M-Sy|Math.*Symbol|MTSY",
    "fraktur": r"^EUF[MB]\d",
    "script": r"^rsfs|^EUS[MB]\d",
    "letters": r"CMMI|[tp]xb?mi|Kp-+M-|Math|MTMI|^EUR[MB]\d",
}
# Each delimiter comes in four sizes and each operator in two. The others are pieces of larger ones.
_EXTENSION = (
    "()[]⌊⌋⌈⌉{}⟨⟩??/?"
    "()()[]⌊⌋⌈⌉{}⟨⟩/?"
    "()[]⌊⌋⌈⌉{}⟨⟩/?/?"
    "????????????????"
    "????⟨⟩⨆⨆∮∮⨀⨀⨁⨁⨂⨂"
    "∑∏∫⋃⋂⨄⋀⋁∑∏∫⋃⋂⨄⋀⋁"  # noqa: RUF001
    "∐∐⏜⏜⏜∽∽∽[]⌊⌋⌈⌉{}"
    "√√√√"
).replace("?", UNKNOWN)
UNNAMED_SYMBOLS = dict(zip("0bcdehi>", "\u2032⌊⌋⌈⌉⟨⟩\u22a4", strict=True))
"""By their codes in TeX's font of symbols. PDFium knows the others by their glyphs' names."""
WIDE_HAT, WIDE_TILDE = "⏜", "∽"


@lru_cache(256)
def maths_font(name: str) -> MathsFont | None:
    """What a font for formulas holds, as its name tells."""
    family = name.rpartition("+")[2]
    return next((kind for kind, names in _NAMES.items() if re.search(names, family, re.I)), None)


def maths_format(name: str) -> Format:
    """Of the Latin letters in a font for formulas. Those of a Unicode font are upright."""
    is_bold = re.search("MIB|bmi|Bold|Medium", name)
    return Format(bool(is_bold), bool(re.search("MI|xb?mi|Italic|EUR", name.rpartition("+")[2])))


def extension_character(code: int) -> str:
    """What TeX's encoding for large operators and delimiters has at this place."""
    return _EXTENSION[code] if code < len(_EXTENSION) else UNKNOWN
