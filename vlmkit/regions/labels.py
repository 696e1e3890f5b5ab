"""What the words show better than a small image: code, lists, headings and where paragraphs end."""

import math
import re
from itertools import groupby, pairwise
from statistics import median

from docling_core.types.doc import DocItemLabel, DoclingDocument, NodeItem, ProvenanceItem

from vlmkit.geometry import Box
from vlmkit.pages.layer import Word
from vlmkit.proof.blocks import Block
from vlmkit.proof.edits import bounding_box
from vlmkit.proof.lines import Line, box_of, find_lines, usual_size
from vlmkit.proof.marks import count_unexplained
from vlmkit.proof.page import PageCheck

LEAST_SYMBOLS = 0.04
"""Code has this share of brackets and operators. Typewritten prose has fewer."""
BLANK_LINE = 1.0
"""In ems of white."""
HEADING, LONGEST_HEADING = 1.4, 10
"""Times the size of the page's text, and in words."""
_SYMBOL = re.compile(r"[_(){}\[\];=<>|/\\*#$]")
_BULLET = re.compile("[-*\u2013\u2022\u25a0-\u25ff\u2023\u27a2\ufffd]")
_NUMBER = re.compile(r"\(?(?:\d{1,2}|[a-z]|[ivx]{1,4})[.)]")


def mend_labels(check: PageCheck) -> bool:
    """Change the document, and say whether anything changed. The check is then out of date."""
    document, body = check.document, check.document.body.get_ref()
    blocks = [block for block in check.blocks if block.words or block.kind != "text"]
    has_prose = sum(not word.is_monospaced for block in blocks for word in block.words) > 30

    def kind_of(block: Block) -> str:
        label = getattr(block.item, "label", None)
        if block.item.parent != body or not block.words or block.item.children:
            return ""
        if all(word.is_monospaced for word in block.words if word.text.isalnum()):
            is_bare = label == DocItemLabel.PICTURE and not _has_drawing(block, check)
            is_code = label in (DocItemLabel.TEXT, DocItemLabel.CODE) or is_bare
            return "code" if is_code and any(word.is_monospaced for word in block.words) else ""
        return "item" if label == DocItemLabel.TEXT and _has_marker(block) else ""

    replaced: list[NodeItem] = []
    for kind, group in groupby(blocks, kind_of):
        for run in _columns(list(group)):
            labels = [getattr(block.item, "label", None) for block in run]
            if kind == "code" and labels != [DocItemLabel.CODE] and (has_prose or _is_code(run)):
                box = Box.around(
                    box for block in run for box in (*block.boxes, box_of(block.words))
                )
                _move(document, document.add_code("", prov=_prov(document, box)), run[0].item)
            elif kind == "item" and (len(run) > 1 or _BULLET.fullmatch(_first_word(run[0]))):
                items = document.add_list_group()
                for block in run:
                    document.add_list_item("", prov=_prov(document, block.boxes[0]), parent=items)
                _move(document, items, run[0].item)
            else:
                continue
            replaced += [block.item for block in run]
    for block in blocks:
        is_plain = (
            getattr(block.item, "label", None) == DocItemLabel.TEXT and not block.item.children
        )
        is_free = block.item.parent == body and all(block.item is not item for item in replaced)
        if is_plain and is_free and len(block.boxes) == 1 and block not in check.drawn:
            parts = _paragraphs(find_lines(block.words))
            headings = [_is_heading(words, check.size) for words in parts]
            if not (parts[1:] or any(headings)):
                continue
            for words, is_heading in zip(parts, headings, strict=True):
                label = DocItemLabel.SECTION_HEADER if is_heading else DocItemLabel.TEXT
                prov = _prov(document, box_of(words).grown(1))
                _move(document, document.add_text(label, "", prov=prov), block.item)
            replaced.append(block.item)
    if replaced:
        document.delete_items(node_items=replaced)
    return bool(replaced)


def _columns(blocks: list[Block]) -> list[list[Block]]:
    """Split where the next block is not below the last, or is far below it."""
    runs: list[list[Block]] = []
    for block in (block for block in blocks if block.words and block.boxes):
        step = box_of(block.words).top - box_of(runs[-1][-1].words).bottom if runs else 0
        if runs and -2 < step / usual_size(block.words) < 3:
            runs[-1].append(block)
        else:
            runs.append([block])
    return runs


def _paragraphs(lines: list[Line]) -> list[list[Word]]:
    """Parted where a blank line lies between lines that are otherwise close, or unlike."""
    gaps = [(below.box.top - above.box.bottom) / below.size for above, below in pairwise(lines)]
    parts = [list(line.words) for line in lines[:1]]
    for (above, below), gap in zip(pairwise(lines), gaps, strict=True):
        is_unlike = not math.isclose(above.size, below.size, rel_tol=0.15)
        if gap > BLANK_LINE and (is_unlike or gap > median(gaps) + 0.7 * BLANK_LINE):
            parts.append([])
        parts[-1] += below.words
    return parts


def _is_heading(words: list[Word], usual: float) -> bool:
    """Whether a few words that end no sentence are set much larger than the page's text."""
    text = "".join(word.text for word in words)
    is_short = len(words) <= LONGEST_HEADING and text[-1] not in ".,;\u201d"
    is_large = min(word.size for word in words) > HEADING * usual
    return is_short and is_large and sum(map(str.isalpha, text)) > max(len(text) / 2, 2)


def _has_drawing(block: Block, check: PageCheck) -> bool:
    return any(count_unexplained(box, [], check.size, check.graphics) > 1 for box in block.boxes)


def _is_code(blocks: list[Block]) -> bool:
    text = "".join(word.text for block in blocks for word in block.words)
    return len(_SYMBOL.findall(text)) >= LEAST_SYMBOLS * len(text)


def _first_word(block: Block) -> str:
    return find_lines(block.words)[0].words[0].text


def _has_marker(block: Block) -> bool:
    """Whether it starts with a bullet or a number that its further lines are indented from."""
    first, *others = find_lines(block.words)
    marker, *words = first.words
    if not (words and (_BULLET.fullmatch(marker.text) or _NUMBER.fullmatch(marker.text))):
        return False
    is_apart = words[0].start - marker.end > 0.4 * marker.size
    return is_apart and all(line.words[0].start > marker.end for line in others)


def _prov(document: DoclingDocument, box: Box) -> ProvenanceItem:
    (page_no,) = document.pages
    return ProvenanceItem(page_no=page_no, bbox=bounding_box(box), charspan=(0, 0))


def _move(document: DoclingDocument, item: NodeItem, before: NodeItem) -> None:
    children = document.body.children
    children.remove(item.get_ref())
    children.insert(children.index(before.get_ref()), item.get_ref())
