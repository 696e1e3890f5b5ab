"""Where a scanned line has its spaces. The OCR reader drops some, and adds others in code."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

from vlmkit.pages.layer import UNSPACED
from vlmkit.proof.ocr import Letter

CERTAIN, LIKELY, POSSIBLE = 0.98, 0.4, 0.04
"""The reader's probability of a space."""
WORD_GAP, WIDE_GAP = 0.25, 0.5
"""In ems. White of the second width parts two words whatever the reader says."""
USUAL_PITCH, NEIGHBOURS = 0.55, 3
_ROOMY = re.compile(f"[1.,_{UNSPACED}]")
"""These have white of their own on each side."""

Gap = tuple[float, float]


def find_spaces(letters: Sequence[Letter], gaps: Sequence[Gap], size: float) -> Iterator[bool]:
    """For each two letters, of which `gaps` has the white between."""
    # A typewriter leaves much white beside a narrow letter, but keeps its pitch.
    centres = [(before[1] + after[0]) / 2 for before, after in pairwise(gaps)]
    steps = {n: (after - before) / size for n, (before, after) in enumerate(pairwise(centres), 1)}
    within = {n: step for n, step in steps.items() if letters[n + 1].space < LIKELY}
    for n, ((before, letter), (start, end)) in enumerate(zip(pairwise(letters), gaps, strict=True)):
        near = (within.get(m) for m in range(n - NEIGHBOURS, n + NEIGHBOURS + 1) if m != n)
        pitch = median([*filter(None, near)] or [USUAL_PITCH])
        pitches, width = steps.get(n, 2 * pitch) / pitch, (end - start) / size
        yield (
            letter.space > CERTAIN
            or (letter.space > LIKELY and pitches > 1.05)
            or (letter.space > POSSIBLE and pitches > 1.25 and width > WORD_GAP)
            or width > WIDE_GAP * (2 if _ROOMY.search(before.text + letter.text) else 1)
        )
