"""Giving what the model read in each crop or sheet to the words that it showed."""

from collections.abc import Sequence
from itertools import pairwise

from docling_core.types.doc import (
    DocItemLabel,
    DoclingDocument,
    FormulaItem,
    TableCell,
)

from vlmkit.geometry import Box
from vlmkit.markup.page import parse_page
from vlmkit.markup.runs import Run
from vlmkit.pages.layer import Word
from vlmkit.preset import Preset
from vlmkit.proof.alignment import align
from vlmkit.proof.blocks import Block, find_blocks
from vlmkit.proof.edits import cells_of
from vlmkit.proof.page import PageCheck
from vlmkit.proof.spelling import fold
from vlmkit.proof.tables import Cell
from vlmkit.proof.text import in_reading_order
from vlmkit.raw import Answer
from vlmkit.regions.crops import MARGIN, extent, is_read_whole, layer_formulas


def take_answers(check: PageCheck, answers: Sequence[Answer], preset: Preset, page_no: int) -> None:
    """Give each region the text that the model read in its crop."""
    blocks = [block for block in check.blocks if block.boxes]
    free = dict.fromkeys(check.leftovers)
    free |= {w: None for b in blocks if b.kind in ("text", "picture") for w in check.text_words(b)}
    free |= {word: None for b in blocks if b.kind == "table" for word in b.words}
    again = dict(free)
    for answer in answers:
        document = parse_page(answer.text, preset, page_no, answer.geometry).document
        if answer.task == "formula" and _hear_formulas(check, answer, document):
            continue
        own = [
            block
            for block in blocks
            if len(answer.parts) == 1 and _overlap(block, answer.parts[0]) > 0.5
            if (block.kind == answer.task != "text")
            or (answer.task == "text" and (block.kind == "picture" or is_read_whole(block, check)))
        ]
        block = max(own, key=lambda block: _overlap(block, answer.parts[0]), default=None)
        if block is None:
            is_closer = answer.task == "recheck"
            _hear_sheet(check, answer, _runs(document), again if is_closer else free)
        elif block.kind == "table":
            check.cells[block] = _cells(document)
        elif block.kind == "formula":
            latex = _latex(document)
            block.runs = [Run(latex, label=DocItemLabel.FORMULA)] * bool(latex)
        elif block.kind == "picture":
            check.drawn -= set(check.labels_in(block))
            known = fold("".join(word.text for word in block.words))
            texts = (found for found in find_blocks(document) if fold(found.text) not in known)
            check.picture_texts[block] = [(t.runs, next(iter(t.boxes), None)) for t in texts]
        else:
            block.runs = _runs(document)


def _hear_formulas(check: PageCheck, answer: Answer, document: DoclingDocument) -> bool:
    """Whether the answer is about formulas of the text layer."""
    shown = {
        formula: parts
        for formula in layer_formulas(check)
        if (parts := {box.grown(MARGIN) for box in formula.boxes} & set(answer.parts))
    }
    check.formulas.confirm([*shown], " ".join(run.text for run in _runs(document)))
    for formula, parts in shown.items():
        if len(parts) == len(answer.parts):
            check.formulas.written[formula] = _latex(document) if answer.is_whole else ""
    return bool(shown)


def _latex(document: DoclingDocument) -> str:
    return " \\\\ ".join(item.text for item in document.texts if isinstance(item, FormulaItem))


def _hear_sheet(check: PageCheck, answer: Answer, runs: list[Run], free: dict[Word, None]) -> None:
    """Its words leave `free`, so that none is heard twice."""
    read: list[tuple[Word, str]] = []
    owners = check.witnesses.owners
    texts = ([word for word, _ in in_reading_order(words)] for words in check.word_groups())
    before = {word: last for text in texts for last, word in pairwise(text)}
    for part in answer.parts:
        row = in_reading_order([word for word in free if word.box.within(part) == word.box])
        # Text may run on from one row to the next only where it does so on the page.
        runs_on = read and row and before.get(row[0][0]) is read[-1][0]
        owner = owners.get(read[-1][0]) if runs_on else part
        for word, _ in row:
            del free[word]
            owners |= {word: owner} if answer.task != "recheck" else {}
        read += row
    if answer.task == "recheck":
        check.witnesses.closer += align(read, runs)
    else:
        check.witnesses.hear(align(read, runs), Box.around(answer.parts))


def _overlap(block: Block, box: Box) -> float:
    own = extent(block)
    return own.within(box).area / max(own.area, box.area)


def _runs(document: DoclingDocument) -> list[Run]:
    """All of its text, whatever the model took the lines for."""
    runs: list[Run] = []
    for block in find_blocks(document):
        marker = [Run(f"{text} ")] if (text := getattr(block.item, "marker", "")) else []
        runs += [Run(" "), *marker, *block.runs] if runs else [*marker, *block.runs]
    return runs


def _cells(document: DoclingDocument) -> list[Cell]:
    """Of all its tables, one below the other."""
    cells: list[Cell] = []
    for table in document.tables:
        top = max((cell.rows.stop for cell in cells), default=0)
        for found in cells_of(table, document):
            fields = {name: getattr(found.cell, name) for name in TableCell.model_fields}
            fields["start_row_offset_idx"] += top
            fields["end_row_offset_idx"] += top
            cells.append(Cell(TableCell(**fields), found.runs))
    return cells
