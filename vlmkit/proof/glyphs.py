"""Proving that a font's glyphs show the characters that the file maps them to.

A glyph is proven once, by a few letters around it. A page builds on the proofs of pages 1, 3, 9,
27 and so on before it. So a late page costs little, and what is proven for it does not depend on
which pages happen to have been read.
"""

import math
import unicodedata
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from PIL import Image
from rapidfuzz.distance import Levenshtein

from vlmkit.errors import InputError
from vlmkit.pages.layer import UNKNOWN, Code, Glyph, Word
from vlmkit.pages.page import Pages
from vlmkit.proof.lines import find_segments, to_level, to_page
from vlmkit.proof.ocr import FRAME, HEIGHT, Probabilities, as_line, recognizer
from vlmkit.proof.spelling import fold

BASE = 3
ABOVE, BELOW = 1.0, 0.35
"""What the reader is shown around a baseline, in ems."""
SQUEEZE = 0.85
"""Narrower print is read sooner. A letter that this loses is only left unproven."""
CONTEXT, LONGEST_SAMPLE = 1, 12
"""In glyphs."""
LEAST_PROBABILITY = 0.3
TRIES = 2
LONGEST_LIGATURE = 3
REMEMBERED_PAGES = 2048

Unproven = dict[Code, str]
"""What the pixels seem to show in place of each code. Empty where the reader cannot tell."""
Sample = list[tuple[Word, Glyph]]


class _Proof(NamedTuple):
    proven: frozenset[Code]
    """Without those that the pages before it proved."""
    unproven: Unproven


_proofs: OrderedDict[tuple[str, int], _Proof] = OrderedDict()


def prove_page(pages: Pages, page_no: int, words: Sequence[Word], digest: str) -> Unproven:
    """Proofs are remembered under the file's `digest`, if it has one."""
    return _prove_page(pages, page_no, words, digest).unproven


def _prove_page(pages: Pages, page_no: int, words: Sequence[Word] | None, digest: str) -> _Proof:
    if proof := _proofs.get((digest, page_no)):
        _proofs.move_to_end((digest, page_no))
        return proof
    known: set[Code] = set()
    earlier = 1
    while digest and earlier < page_no:
        known |= _prove_page(pages, earlier, None, digest).proven
        earlier *= BASE
    if words is None:
        try:
            words = layer.words if (layer := pages.layer(page_no)) else []
        except InputError:  # a damaged page must not fail the pages after it
            words = []
    wanted = {glyph.code for word in words for glyph in word.glyphs} - known
    unproven = prove_codes(pages, page_no, words, wanted)
    proof = _Proof(frozenset(wanted - set(unproven)), unproven)
    if digest:
        _proofs[digest, page_no] = proof
        if len(_proofs) > REMEMBERED_PAGES:
            _proofs.popitem(last=False)
    return proof


def prove_codes(
    pages: Pages, page_no: int, words: Sequence[Word], codes: Collection[Code]
) -> Unproven:
    """Those of these codes that the pixels do not confirm."""
    unproven = dict.fromkeys(codes, "")
    if not codes:
        return unproven
    glyphs = (
        [(word, glyph) for word in own for glyph in word.glyphs] for own in find_segments(words)
    )
    # Letters of a script that the reader lacks would spoil its reading of those beside them.
    runs = (groupby(own, lambda found: _is_legible(found[1].text)) for own in glyphs)
    lines = [list(run) for own in runs for is_legible, run in own if is_legible]
    tried: set[Glyph] = set()
    for attempt in range(TRIES):
        samples = list(_samples(lines, set(unproven), tried, CONTEXT + 2 * attempt))
        images = [_image(pages, page_no, sample) for sample in samples]
        read = recognizer().read([image for image, _ in images])
        for sample, (_, spans), frames in zip(samples, images, read, strict=True):
            extra = _unclaimed(frames, "".join(glyph.text for _, glyph in sample))
            for (_, glyph), (start, end) in zip(sample, spans, strict=True):
                if glyph.code not in unproven:
                    continue
                tried.add(glyph)
                # A ligature that is mapped to only one of its letters shows more than it claims.
                shows_more = any(start - 0.5 < place < end + 0.5 for place in extra)
                if _shows(frames, start, end, glyph.text) and not shows_more:
                    del unproven[glyph.code]
                elif (seen := _spell(frames, start, end)) and fold(seen) != fold(glyph.text):
                    unproven[glyph.code] = seen
    return unproven


def _is_legible(text: str) -> bool:
    return text.isascii() or text == UNKNOWN or all(map(recognizer().columns, fold(text)))


def _samples(
    lines: list[Sample], wanted: set[Code], tried: set[Glyph], context: int
) -> Iterator[Sample]:
    """Short stretches of lines that between them hold each wanted code."""
    places: dict[Code, list[tuple[Sample, int]]] = defaultdict(list)
    for line in lines:
        for index, (word, glyph) in enumerate(line):
            if glyph.code in wanted and len(places[glyph.code]) < 12:
                is_clear = not word.is_overprinted and glyph not in tried
                places[glyph.code] += [(line, index)] * is_clear

    def gain(line: Sample, index: int) -> int:
        return len({glyph.code for _, glyph in line[max(index - 3, 0) : index + 4]} & wanted)

    # A rare code has few places to choose from, and brings common ones with it.
    for code, own in sorted(places.items(), key=lambda item: len(item[1])):
        if code not in wanted or not own:
            continue
        line, start = max(own, key=lambda place: gain(*place))
        word = line[start][0]
        if word.is_vertical:
            wanted.remove(code)
            yield line[start : start + 1]
            continue
        end = start + 1
        while end - start < LONGEST_SAMPLE and any(
            g.code in wanted for _, g in line[end : end + 2]
        ):
            end += 1
        while end - start < LONGEST_SAMPLE and any(
            g.code in wanted for _, g in line[max(start - 2, 0) : start]
        ):
            start -= 1
        sample = line[max(start - context, 0) : end + context]
        wanted -= {glyph.code for _, glyph in sample}
        yield sample


def _image(
    pages: Pages, page_no: int, sample: Sample
) -> tuple[Image.Image, list[tuple[float, float]]]:
    """Level, dark on light. Also gives each glyph's span in frames."""
    word = max((word for word, _ in sample), key=lambda word: word.size)
    angle, size = 0 if word.is_vertical else word.angle, word.size
    boxes = [to_level(glyph.box, angle) for _, glyph in sample]
    baseline = boxes[0].centre[1] + 0.35 * size if word.is_vertical else word.baseline
    shown = boxes[0]._replace(
        left=min(box.left for box in boxes) - 0.05 * size,
        right=max(box.right for box in boxes) + 0.05 * size,
        top=baseline - ABOVE * size,
        bottom=baseline + BELOW * size,
    )
    scale = HEIGHT / shown.size[1]
    image = pages.render_part(page_no, to_page(shown, angle), scale).convert("L")
    if angle:
        paper = int(np.median(np.asarray(image)))
        image = image.rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor=paper)
        x, y = (image.width - shown.size[0] * scale) / 2, (image.height - HEIGHT) / 2
        image = image.crop((round(x), round(y), round(image.width - x), round(y) + HEIGHT))
    image = as_line(image, SQUEEZE)
    frames = image.width / shown.size[0] / FRAME
    spans = [((b.left - shown.left) * frames, (b.right - shown.left) * frames) for b in boxes]
    return image, spans


def _shows(frames: Probabilities, start: float, end: float, text: str) -> bool:
    own = frames[max(math.floor(start - 0.3), 0) : math.ceil(end + 0.3)]
    wanted = [recognizer().columns(character) for character in fold(text)]
    # A ligature is too narrow for a prediction of each of its letters.
    found = sum(own[:, columns].sum(1).max(initial=0) >= LEAST_PROBABILITY for columns in wanted)
    return 0 < len(wanted) <= LONGEST_LIGATURE and found >= len(wanted) - (len(wanted) > 2)


def _decode(frames: Probabilities) -> list[tuple[int, str]]:
    return [
        (n, text) for n, text, probability, _ in recognizer().decode(frames) if probability > 0.5
    ]


def _spell(frames: Probabilities, start: float, end: float) -> str:
    own = frames[max(round(start), 0) : max(round(end), round(start) + 1)]
    text = unicodedata.normalize("NFKC", "".join(text for _, text in _decode(own))).strip()
    return text.strip(".,") or text  # a narrow neighbour falls into the same frames


def _unclaimed(frames: Probabilities, text: str) -> list[float]:
    """The places, in frames, of letters and digits that were read besides those of the text."""
    read = [(n + 0.5, part) for n, character in _decode(frames) for part in fold(character)]
    edits = Levenshtein.editops(fold(text), "".join(part for _, part in read))
    added = (read[edit.dest_pos] for edit in edits if edit.tag == "insert")
    return [place for place, part in added if part.isalnum()]
