"""What a formula's LaTeX prints, and whether it is well formed."""

import re
import unicodedata
from collections import Counter

from latex2mathml.commands import FUNCTIONS, LIMIT
from latex2mathml.converter import convert_to_element
from latex2mathml.symbols_parser import convert_symbol

_COMMAND = re.compile(r"\\(?:begin|end)\{\w+\*?\}(?:\{[lcr|]+\})?|\\[a-zA-Z]+|\\.|[{}^_&]")
_ACCENT = re.compile(r"\\(?:math|wide|over|under)\w+|\\(?:hat|bar|tilde|vec|d?dot|check|frac)$")
_TAG = re.compile(r"\\tag\{\(?([^{}()]*)\)?\}")
_ENVIRONMENT = re.compile(r"\\(begin|end)\{(\w+\*?)\}")


def printed_form(latex: str) -> str:
    """Its characters in a row, as a text layer would have them."""
    return _COMMAND.sub(lambda found: _printed(found[0]), _TAG.sub(r"(\1)", latex))


def differs(written: str, printed: str, *, is_complete: bool = True) -> bool:
    """Whether two folded texts differ in a digit, or in more letters than notation explains.

    No notation leaves out a letter. Unless `printed` is complete, `written` may have more.
    """
    texts = (unicodedata.normalize("NFD", text) for text in (written, printed))
    one, other = (Counter(filter(str.isalnum, text)) for text in texts)
    changed = (other - one) + (one - other if is_complete else Counter())
    is_wrong = any(map(str.isdigit, changed)) or bool(other - one)
    return is_wrong or changed.total() > 1 + other.total() / 10


def _printed(command: str) -> str:
    if command.endswith("mod"):
        return "mod"
    if command in (*FUNCTIONS, *LIMIT, r"\{", r"\}", r"\%"):
        return command[1:]
    code = command[1:].isalpha() and not _ACCENT.match(command) and convert_symbol(command)
    return chr(int(code, 16)) if code else ""


def parses(latex: str) -> bool:
    depth = 0
    for command in _COMMAND.findall(latex):
        if (depth := depth + (command == "{") - (command == "}")) < 0:
            return False
    sides = _ENVIRONMENT.findall(latex)
    begun, ended = (sorted(n for side, n in sides if side == own) for own in ("begin", "end"))
    try:
        convert_to_element(latex)
    except Exception:  # the parser's errors share no base
        return False
    return not depth and begun == ended
