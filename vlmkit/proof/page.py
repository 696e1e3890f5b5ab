"""Checking one page: every visible word goes to one place, as far as the pixels confirm it.

It works alike on a layout, whose elements are empty, and on the model's reading of a whole page.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np
from docling_core.types.doc import (
    CodeItem,
    DocItemLabel,
    DoclingDocument,
    ListItem,
    NodeItem,
    TableItem,
    TextItem,
)
from PIL import Image

from vlmkit.geometry import Box, Geometry
from vlmkit.markup.parsed import FURNITURE
from vlmkit.markup.runs import CHECKBOXES, Run, plain_text
from vlmkit.pages.graphics import LEAST_STEP, Graphics
from vlmkit.pages.layer import OCR_FONT, Word
from vlmkit.pages.orientation import count_text_patches
from vlmkit.proof.alignment import align
from vlmkit.proof.blocks import Block, find_blocks
from vlmkit.proof.doubts import Doubt, TextCheck
from vlmkit.proof.edits import Editor, cells_of, remove_estimates
from vlmkit.proof.furniture import furniture_label, is_misfiled
from vlmkit.proof.glyphs import Unproven
from vlmkit.proof.headers import mend_header
from vlmkit.proof.hyphens import Hyphens
from vlmkit.proof.lattice import find_lattice
from vlmkit.proof.line_numbers import find_line_numbers
from vlmkit.proof.lines import box_of, find_lines, find_paragraphs, usual_size
from vlmkit.proof.marks import Gap, count_unexplained, find_inked_gaps, find_stamps, find_struck
from vlmkit.proof.maths.finding import Formula
from vlmkit.proof.maths.formulas import Formulas
from vlmkit.proof.placing import place_words
from vlmkit.proof.scan_witnesses import ScanWitnesses
from vlmkit.proof.spelling import letters
from vlmkit.proof.table_columns import mend_columns
from vlmkit.proof.tables import Cell, TiedTable, tie_table
from vlmkit.proof.text import Typesetter, in_reading_order
from vlmkit.proof.witnesses import Witnesses

LEAST_INK = 2.5
"""In characters. Less is a bullet, a check box or the corner of a frame."""
LEAST_EDGES = 40
"""In points. The upright edges of a few letters add up to more."""
_MARKER = re.compile(r"[^\w\s]|o|\(?(?:\d{1,3}(?:\.\d+)*|[a-zA-Z]|[ivxIVX]{1,6})[.)]|\[\w{1,12}\]")


class PageCheck:
    """Places the words at once. Add the model's closer looks, then `correct` or `report`."""

    def __init__(
        self,
        document: DoclingDocument,
        words: Sequence[Word],
        graphics: Graphics,
        geometry: Geometry,
        unproven: Unproven,
    ) -> None:
        self.document, self.graphics, self._geometry = document, graphics, geometry
        self._words, self.size = words, usual_size(words)
        self.blocks = find_blocks(document)
        self._stamps = find_stamps(words) if words[0].font != OCR_FONT else find_line_numbers(words)
        stamps = set(self._stamps)
        self.leftovers = place_words([word for word in words if word not in stamps], self.blocks)
        owners = {word: block for block in self.blocks for word in block.words}
        self.typesetter = Typesetter(Hyphens(words))
        self.is_scan = words[0].font == OCR_FONT
        self.witnesses = (ScanWitnesses if self.is_scan else Witnesses)(
            unproven, self.typesetter, owners
        )
        self.formulas = Formulas(graphics, self.witnesses, self.typesetter)
        self.cells: dict[Block, list[Cell]] = {}
        """The model's, for each table."""
        self.lattice = cache(self._find_lattice)
        self.picture_texts: dict[Block, list[tuple[list[Run], Box | None]]] = {}
        """What the model read in a picture, besides the text layer's words."""
        self.markers: dict[Block, Word] = {}
        self.drawn: set[Block] = set()
        """Blocks with ink that no word explains, such as outlined letters or a picture of text."""
        self.gaps: list[Gap] = []
        for block in self.blocks:
            self._look_at(block)
        self._doubts: list[Doubt] = []

    def _look_at(self, block: Block) -> None:
        if isinstance(block.item, TableItem):
            self.cells[block] = cells_of(block.item, self.document)
        if block.kind == "picture" and self.is_scan:
            # Photographs and tiny print yield scraps. The picture itself keeps what they showed.
            block.words = [word for word in block.words if self.witnesses.is_sure([word])]
        if block.kind not in ("text", "table"):
            return
        if isinstance(block.item, CodeItem):
            self.witnesses.code.update(block.words)
        lines = find_lines(block.words)
        for word in find_struck(lines, self.graphics):
            self.typesetter.styles[word] = frozenset({"strikethrough"})
        size = usual_size(block.words) if block.words else self.size
        everywhere = [Box(0, 0, *self._geometry.page_size)]
        boxes = [box.grown(-0.15 * size) for box in block.boxes] or everywhere * (not lines)
        if block.kind == "text" or not lines:
            ink = sum(count_unexplained(box, lines, size, self.graphics) for box in boxes)
            if ink > (LEAST_INK if lines else 0.3):
                self.drawn.add(block)
                self.witnesses.inked.update(block.words)
        first = lines[0].words[0] if lines else None
        if isinstance(block.item, ListItem) and first:
            pieces = in_reading_order(block.words)
            (word, text), *rest = pieces
            if rest and (_MARKER.fullmatch(text) or self._is_dingbat(word)):
                self.markers[block] = word
        for gap in (gap for line in lines for gap in find_inked_gaps(line, self.graphics)):
            is_sign = gap.is_dash and gap.after and gap.after.text[0].isdigit()
            # Before or after a line, other ink is a bullet, a frame or a neighbouring picture.
            if is_sign or (gap.before and gap.after and block.kind == "text"):
                self.gaps.append(gap)
                self.witnesses.inked.update(filter(None, (gap.before, gap.after)))

    def _is_dingbat(self, word: Word) -> bool:
        """Fonts of symbols map their bullets to any letter, or to none."""
        is_unproven = len(word.glyphs) == 1 and bool(self.witnesses.suspects(word))
        return word.text == "o" or (is_unproven and not word.text.isdigit())

    def labels_in(self, picture: Block) -> list[Block]:
        """The blocks inside a picture that only the pixels can spell."""
        drawn = (block for block in self.blocks if block in self.drawn and not block.words)
        return [
            b
            for b in drawn
            if b.item.parent == picture.item.get_ref()
            and getattr(b.item, "label", None) != DocItemLabel.CAPTION
        ]

    def count_unread(self) -> int:
        """Patches of drawn text, each of about a word, that lie outside every block."""
        scale, grey = self.graphics.scale, self.graphics.grey.copy()
        boxes = [box.grown(3) for block in self.blocks for box in block.boxes]
        paper = np.median(grey[::16, ::16])
        for box in boxes:
            left, top, right, bottom = (max(round(edge * scale), 0) for edge in box)
            grey[top:bottom, left:right] = paper
        # The rule under a running head has no upright edges, and the classifier takes a while.
        steps = np.maximum(grey[:, 2:], grey[:, :-2]) - np.minimum(grey[:, 2:], grey[:, :-2])
        if np.count_nonzero(steps >= LEAST_STEP) < LEAST_EDGES * scale:
            return 0
        return count_text_patches(Image.fromarray(grey), (), self._geometry.turn)

    def text_words(self, block: Block) -> list[Word]:
        return [word for word in block.words if word is not self.markers.get(block)]

    def correct(self) -> tuple[TextCheck, list[Doubt]]:
        """Change the document to say what the page does."""
        tables, editor = self.settle(), Editor(self.document)
        for block in self.blocks:
            if block in tables:
                self._fill_table(editor, block, tables[block])
            elif block.kind == "formula":
                self._check_formula(editor, block)
            elif block.kind == "picture":
                remove_estimates(block.item, block.words)
                for words in find_paragraphs(block.words):
                    editor.add(self.typesetter.paragraph(words), box_of(words), inside=block.item)
                for runs, box in self.picture_texts.get(block, ()):
                    editor.add(runs, box, inside=block.item)
            elif block.words:
                self._fill_text(editor, block)
            elif block not in self.drawn and not _is_checkbox(block):
                self.witnesses.corrected += len(block.text.split())
                editor.remove(block)
            elif not block.runs and block.kind == "text":
                self._doubts += [Doubt(box, "missing", ("",)) for box in block.boxes]
                editor.remove(block)
            else:
                editor.set_text(block, [run for run in block.runs if run.label not in CHECKBOXES])
        self._add_leftovers(editor)
        for words in find_paragraphs(self._stamps):
            editor.add_stamp(self.typesetter.paragraph(words), box_of(words))
        editor.close()
        return self._outcome(
            [*self.witnesses.doubts, *self.formulas.doubts, *self._doubts], self.witnesses.corrected
        )

    def report(self) -> tuple[TextCheck, list[Doubt]]:
        """Leave the document alone, and give each correction that it needs as a doubt."""
        tables = self.settle(sets_formulas=False)
        doubts = self.witnesses.differences()
        for block in (block for block in self.blocks if block.kind == "text"):
            if letters(block.text) and not block.words and block not in self.drawn:
                doubts += [Doubt(box, "invented", (block.text, "")) for box in block.boxes[:1]]
        lost = [*self.leftovers, *(word for table in tables.values() for word in table.outside)]
        for words in find_paragraphs(lost):
            if letters(text := plain_text(self.typesetter.paragraph(words))):
                doubts.append(Doubt(box_of(words), "missing", ("", text)))
        return self._outcome(doubts, 0)

    def _outcome(self, doubts: list[Doubt], corrected: int) -> tuple[TextCheck, list[Doubt]]:
        missed = tuple(d.readings[-1] for d in doubts if d.reason == "missing" and d.readings[-1])
        invented = tuple(doubt.readings[0] for doubt in doubts if doubt.reason == "invented")
        count = sum(bool(letters(word.text)) for word in self._words)
        return TextCheck("trusted", count, corrected, missed, invented), doubts

    def _find_lattice(self, block: Block) -> TiedTable | None:
        if block.kind != "table" or not (block.words and block.boxes):
            return None
        return find_lattice(block.words, Box.around(block.boxes), self.graphics)

    def tables(self) -> dict[Block, TiedTable]:
        """The model's grid where it fits the words, or else the one that the page itself gives."""
        tied = {b: tie_table(cells, b.words) for b, cells in self.cells.items() if b.words}
        tied = {block: mend_columns(table) for block, table in tied.items()}
        for table in tied.values():
            mend_header(table.cells, self.graphics)
        return {b: own if own.is_settled else self.lattice(b) or own for b, own in tied.items()}

    def word_groups(self) -> Iterator[list[Word]]:
        """The words that the document will spell out."""
        yield self.leftovers
        yield from (self.text_words(block) for block in self.blocks if block.kind != "formula")

    def inline_formulas(self, tables: Iterable[TiedTable]) -> list[Formula]:
        prose = (b for b in self.blocks if b.kind == "text" and not isinstance(b.item, CodeItem))
        groups = [*find_paragraphs(self.leftovers), *map(self.text_words, prose)]
        groups += [cell.words for table in tables for cell in table.cells]
        return self.formulas.inline(groups)

    def settle(self, *, sets_formulas: bool = True) -> dict[Block, TiedTable]:
        """Where the model's formulas stay, they must be compared like any other text."""
        tables = self.tables()
        for block in self.blocks:
            if block in tables and not any(cell.runs for cell in tables[block].cells):
                pieces = [p for cell in tables[block].cells for p in in_reading_order(cell.words)]
                if runs := [Run(f" {plain_text(cell.runs)}") for cell in self.cells[block]]:
                    self.witnesses.hear(align(pieces, runs), box_of(block.words))
            elif block in tables:
                for cell in tables[block].cells:
                    self.hear(cell.words, cell.runs, cell.place or block.boxes[0])
            elif block.kind == "text" and block.runs and block.words:
                self.hear(self.text_words(block), block.runs, box_of(block.words))
        self.witnesses.count_votes()
        if sets_formulas:
            self.formulas.set_inline(self.inline_formulas(tables.values()))
        self.witnesses.settle(word for words in self.word_groups() for word in words)
        for gap in () if self.is_scan else self.gaps:  # on a scan, both readers have seen the ink
            is_signed = (
                gap.after in self.typesetter.replaced or gap.before in self.typesetter.replaced
            )
            if gap.is_dash and gap.after and gap.after.text[0].isdigit() and not is_signed:
                readings = gap.after.text, f"\u2212{gap.after.text}"
                self._doubts.append(Doubt(Box.around([gap.box, gap.after.box]), "figure", readings))
        return tables

    def hear(self, words: Sequence[Word], runs: Sequence[Run], box: Box) -> None:
        """Give the witnesses what the model read where these words stand."""
        self.witnesses.hear(align(in_reading_order(words), runs), box)

    def _fill_text(self, editor: Editor, block: Block) -> None:
        item, words = block.item, self.text_words(block)
        if isinstance(item, ListItem):
            if marker := self.markers.get(block):
                item.marker = (
                    "\u2022" if self._is_dingbat(marker) else in_reading_order([marker])[0][1]
                )
                item.enumerated = any(map(str.isalnum, item.marker))
            elif any(map(str.isalnum, item.marker)) and not block.runs:
                item.marker, item.enumerated = "", False  # a layout only guesses at numbers
        is_furniture = isinstance(item, TextItem) and item.label in FURNITURE
        if is_furniture and is_misfiled(block.words, self._words, self._geometry):
            editor.move_to_body(item)
        if isinstance(item, CodeItem):
            editor.set_text(block, [Run(self.typesetter.code(words))])
            return
        # Each box of a paragraph that runs on into another column has lines of its own.
        parts: list[list[Word]] = [[] for _ in block.boxes or "?"]
        for word in words:
            gaps = [word.box.gap(box) for box in block.boxes] or [0]
            parts[gaps.index(min(gaps))].append(word)
        shares = [sum(len(word.text) for word in part) for part in parts]
        editor.set_text(block, self.typesetter.paragraph(*parts), shares)

    def _fill_table(self, editor: Editor, block: Block, table: TiedTable) -> None:
        assert isinstance(block.item, TableItem)
        self.leftovers += table.outside
        if not table.cells:
            editor.set_cells(block.item, [])
            editor.remove(block)
            return
        if not table.is_sound:
            self._doubts.append(Doubt(box_of(block.words), "table", ()))
        for cell in table.crowded:
            printed = plain_text(self.typesetter.paragraph(cell.words))
            self._doubts.append(
                Doubt(box_of(cell.words), "table", (printed, plain_text(cell.runs)))
            )
        filled = []
        for cell in table.cells:
            runs = self.typesetter.paragraph(cell.words)
            # A tick or a logo in a cell is no word of the text layer.
            if not runs and cell.runs and cell.place:
                is_drawn = count_unexplained(cell.place, [], self.size, self.graphics) > 0.3
                runs = cell.runs if is_drawn else []
            filled.append((cell, runs, box_of(cell.words) if cell.words else None))
        editor.set_cells(block.item, filled)

    def _check_formula(self, editor: Editor, block: Block) -> None:
        assert isinstance(block.item, TextItem)
        latex = "".join(run.text for run in block.runs)
        if block.words:
            latex = self.formulas.display_latex(block.words, latex)
        elif not latex:
            self._doubts += [Doubt(box, "formula", ("",)) for box in block.boxes[:1]]
        block.item.text = block.item.orig = latex
        for prov in block.item.prov[:1]:
            prov.charspan = 0, len(latex)

    def _add_leftovers(self, editor: Editor) -> None:
        """Each goes after the nearest element above it in its column, or else in the file."""
        placed = [(box_of(b.words), b.item) for b in self.blocks if b.words and b.kind != "picture"]
        placed += [(box, b.item) for b in self.blocks if b.kind == "picture" for box in b.boxes]
        level = self._geometry.page_to_grid
        for words in find_paragraphs(self.leftovers):
            box, runs = box_of(words), self.typesetter.paragraph(words)
            own = Box(*level(box, 1000))
            above = [
                (own.top - other.top if _share_a_column(own, other) else 2000 - other.top, n)
                for n, other in enumerate(Box(*level(box, 1000)) for box, _ in placed)
                if other.top < own.centre[1]
            ]
            after: NodeItem | None = placed[min(above)[1]][1] if above else None
            if runs:
                label = furniture_label(words, self._words, self._geometry) or DocItemLabel.TEXT
                placed.append((box, editor.add(runs, box, label=label, after=after)))
                self.witnesses.corrected += len(words) * any(block.runs for block in self.blocks)


def _share_a_column(one: Box, other: Box) -> bool:
    return one.left < other.right and other.left < one.right


def _is_checkbox(block: Block) -> bool:
    return any(run.label in CHECKBOXES for run in block.runs)
