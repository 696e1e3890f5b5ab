"""Closer looks: which parts of a page the model must read."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from vlmkit.geometry import Box, Geometry
from vlmkit.pages.layer import Word
from vlmkit.preset import Preset
from vlmkit.proof.blocks import Block
from vlmkit.proof.lines import (
    Line,
    box_of,
    find_lines,
    find_paragraphs,
    find_segments,
    to_page,
    usual_size,
)
from vlmkit.proof.maths.finding import Formula
from vlmkit.proof.page import PageCheck
from vlmkit.proof.text import read_lines
from vlmkit.proof.witnesses import is_foreign
from vlmkit.raw import Task
from vlmkit.regions.views import PADDING, View, cropped, sheets

CROP_SCALE = 1.2
"""Times the preset's scale. On a whole page, the model sees print at about this size."""
CLOSER = 1.4
USUAL_SIZE = 10.0
MARGIN = 1.5
SAMPLE_LETTERS = 60
NEIGHBOURS = 2
"""Words on each side that give the model the sense of a line, and place its answer."""


def crop_views(check: PageCheck, page: Geometry, preset: Preset, tile: int) -> list[View]:
    views, prompts = [], preset.region_prompts
    assert prompts

    pictures = {b: check.labels_in(b) for b in check.blocks if b.kind == "picture"}
    labels = {label for own in pictures.values() for label in own}
    groups = find_paragraphs(check.leftovers)
    in_formulas = {word for formula in layer_formulas(check) for word in formula.words}
    for block in (block for block in check.blocks if block.boxes and block not in labels):
        # On a scan the model must read each figure, which takes the fewest tiles in the table.
        if not check.is_scan and (lattice := check.lattice(block)):
            groups += [*(cell.words for cell in lattice.cells), *find_paragraphs(lattice.outside)]
            continue
        if block.kind == "formula" and block.words and not check.is_scan:
            continue
        task: Task = "text" if block.kind == "picture" else block.kind
        if task != "text" or pictures.get(block) or is_read_whole(block, check):
            box = extent(block).within(Box(0, 0, *page.page_size))
            text = "" if block.kind == "picture" else _draft(block.words, check)
            size = usual_size(block.words) if block.words else check.size
            if check.is_scan and task == "formula":
                size = min(size, check.size)  # the OCR reader takes tall brackets for large print
            scale, prompt = _scale_for(size, preset), getattr(prompts, task)
            views += [cropped(task, prompt, box, page, scale, tile, text)] if box.area else []
        if block.kind == "picture":
            groups += [
                own
                for own in find_paragraphs(block.words)
                if any(map(check.witnesses.suspects, own))
            ]
        elif block.kind == "text" and not is_read_whole(block, check):
            groups.append(check.text_words(block))

    samples = Counter[str]()
    is_wanted = partial(_is_wanted, check=check, samples=samples, skipped=in_formulas)
    scale = _scale_for(check.size, preset)
    rows = _wanted_rows(groups, is_wanted, check, page, (tile - 2 * PADDING) / scale)
    views += formula_views(check, page, preset, tile, is_first=True)
    return [*views, *sheets("text", prompts.text, rows, page, scale, tile, is_packed=check.is_scan)]


def layer_formulas(check: PageCheck) -> list[Formula]:
    """Those that a text layer spells, outside the tables that the model reads."""
    if check.is_scan:
        return []
    shown = (block.words for block in check.blocks if block.kind == "formula" and block.words)
    inline = check.inline_formulas(filter(None, map(check.lattice, check.blocks)))
    return [*map(check.formulas.display, shown), *inline]


def formula_views(
    check: PageCheck, page: Geometry, preset: Preset, tile: int, *, is_first: bool
) -> list[View]:
    """Symbols are first confirmed on a shared sheet. What the model must read is shown alone."""
    assert preset.region_prompts
    prompt, scale = preset.region_prompts.formula, _scale_for(check.size, preset)
    formulas = [own for own in layer_formulas(check) if own not in check.formulas.written]
    views, rows = [], []
    formulas = [own for own in formulas if not check.formulas.is_settled(own)]
    for formula in check.formulas.samples(formulas) if is_first else formulas:
        boxes = [box.grown(MARGIN) for box in formula.boxes]
        fits = all(max(box.size) * scale < tile - PADDING for box in boxes)
        if is_first and formula.latex and fits:
            rows += [(box, formula.latex) for box in boxes]
        elif boxes[1:]:
            own = [(box, "") for box in boxes]
            views += sheets("formula", prompt, own, page, scale, tile, is_packed=True)
        else:
            views.append(cropped("formula", prompt, boxes[0], page, scale, tile, formula.latex))
    return [*views, *sheets("formula", prompt, rows, page, scale, tile, is_packed=False)]


def recheck_views(check: PageCheck, page: Geometry, preset: Preset, tile: int) -> list[View]:
    """The words that the two readers dispute, larger than the model saw them before."""
    assert preset.region_prompts
    scale, disputed = CLOSER * _scale_for(check.size, preset), set(check.witnesses.disputed)
    groups = (own for words in check.word_groups() for own in find_segments(words))
    rows = _wanted_rows(groups, disputed.__contains__, check, page, (tile - 2 * PADDING) / scale)
    return sheets("recheck", preset.region_prompts.text, rows, page, scale, tile, is_packed=False)


def _scale_for(size: float, preset: Preset) -> float:
    """Larger print needs fewer pixels. Smaller print needs more, up to what it costs."""
    return CROP_SCALE * preset.scale * min(USUAL_SIZE / size, 1.25) ** (1 if size > 11 else 0.5)


def _wanted_rows(
    groups: Iterable[Sequence[Word]],
    is_wanted: Callable[[Word], bool],
    check: PageCheck,
    page: Geometry,
    widest: float,
) -> list[tuple[Box, str]]:
    lines = (line for words in groups for line in find_lines(words))
    level = (line for line in lines if (line.words[0].angle + page.turn) % 360 == 0)
    return [
        row for line in level for row in _rows(line, [*map(is_wanted, line.words)], check, widest)
    ]


def extent(block: Block) -> Box:
    return Box.around([*block.boxes, *(word.box for word in block.words)]).grown(MARGIN)


def is_read_whole(block: Block, check: PageCheck) -> bool:
    """Whether a paragraph has too little sure text to place a few corrections by."""
    if block.kind != "text":
        return False
    if check.is_scan:  # each word is its own proof, so the sheet does for any number of them
        return block in check.drawn
    maths = {word for own in check.formulas.inline([check.text_words(block)]) for word in own.words}
    words = [word for word in check.text_words(block) if word not in maths]
    suspects = [glyph for word in words for glyph in check.witnesses.suspects(word)]
    wrong = sum(not is_foreign(glyph.text) for glyph in suspects)
    return block in check.drawn or wrong > max(0.3 * sum(len(word.glyphs) for word in words), 5)


def _is_wanted(word: Word, check: PageCheck, samples: Counter[str], skipped: set[Word]) -> bool:
    """Of a script that the OCR reader lacks, a sample of each font's letters is enough."""
    if word in skipped:
        return False
    suspects = check.witnesses.suspects(word)
    if suspects and not check.is_scan and all(is_foreign(glyph.text) for glyph in suspects):
        is_sampled = samples[word.font] >= SAMPLE_LETTERS
        samples[word.font] += len(suspects)
        suspects = [] if is_sampled else suspects
    return bool(suspects) or word in check.witnesses.inked


def _draft(words: Sequence[Word], check: PageCheck) -> str:
    """In the file's order, which in a table is mostly that of its cells."""
    if check.is_scan:
        words = [word for line in find_lines(words) for word in line.words]
    lines: list[list[str]] = []
    for last, word in zip([None, *words], words, strict=False):
        if (
            last
            and abs(word.baseline - last.baseline) < word.size
            and 0 <= word.start - last.end + word.size < 1.6 * word.size
        ):
            lines[-1].append(" " * word.follows_space + word.text)
        else:
            lines.append([word.text])
    return "\n".join(map("".join, lines))


def _rows(
    line: Line, wanted: list[bool], check: PageCheck, widest: float
) -> Iterator[tuple[Box, str]]:
    """The stretches of a line that hold unproven words or other ink."""
    words, reach = line.words, 1 if check.is_scan else NEIGHBOURS
    if not any(wanted):
        return
    shown = {n for n in range(len(words)) if any(wanted[max(n - reach, 0) : n + reach + 1])}
    stretches: list[list[Word]] = []
    for index in sorted(shown):
        if index - 1 not in shown:
            stretches.append([])
        stretches[-1].append(words[index])
    for stretch in stretches:
        while stretch:
            count = (
                sum(word.end - stretch[0].start < widest - 2 * line.size for word in stretch) or 1
            )
            row, stretch = stretch[:count], stretch[count:]
            ink = [gap.box for gap in check.gaps if gap.after in row]
            # The OCR reader may have missed a character at either end of its line.
            before, after = (
                check.is_scan * 0.7 * line.size * (row[n] is words[n]) for n in (0, -1)
            )
            band = Box(
                row[0].start - before,
                line.baseline - 0.72 * line.size,
                row[-1].end + after,
                line.baseline + 0.2 * line.size,
            )
            box = Box.around([box_of(row), to_page(band, row[0].angle), *ink]).grown(0.5)
            yield box, "".join(piece.text for pieces in read_lines(row) for piece in pieces)
