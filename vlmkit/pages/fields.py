"""A PDF form's fields. Their values are drawn over the page, and are not in its text layer."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pypdfium2
from pypdfium2 import raw

from vlmkit.geometry import Box
from vlmkit.pages.layer import Field, TextLayer, Word, has_centre_in
from vlmkit.pages.links import shown_box
from vlmkit.pages.pdf_layer import read_layer

NEAR = 2.5
"""In ems. A label that is not before its field on the line stands at least this near."""
_HIDDEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_TICKABLE = raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON


class Widget(NamedTuple):
    box: Box
    kind: int
    is_ticked: bool


def read_widgets(page: pypdfium2.PdfPage, unit: float) -> list[Widget]:
    form, widgets, rect = page.pdf.formenv, [], raw.FS_RECTF()
    for index in range(raw.FPDFPage_GetAnnotCount(page) if form else 0):
        annotation: Any = raw.FPDFPage_GetAnnot(page, index)
        is_widget = raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_WIDGET
        is_shown = is_widget and not raw.FPDFAnnot_GetFlags(annotation) & _HIDDEN
        if is_shown and raw.FPDFAnnot_GetRect(annotation, rect):
            box = shown_box(page, unit, (rect.left, rect.bottom, rect.right, rect.top))
            kind = raw.FPDFAnnot_GetFormFieldType(form, annotation)
            widgets.append(Widget(box, kind, bool(raw.FPDFAnnot_IsChecked(form, annotation))))
        raw.FPDFPage_CloseAnnot(annotation)
    return widgets


def with_fields(layer: TextLayer, page: pypdfium2.PdfPage, index: int, unit: float) -> TextLayer:
    """The layer with the fields' values among its words, and with each field's label."""
    widgets = [widget for widget in read_widgets(page, unit) if widget.box.area]
    if not widgets:
        return layer
    boxes = [widget.box for widget in widgets if widget.kind in _TICKABLE]
    # Many forms print an empty box as a character, beneath the widget.
    printed = [
        word
        for word in layer.words
        if len(word.glyphs) > 1 or not any(has_centre_in(word.box, box) for box in boxes)
    ]
    labels = [word for word in printed if word.text.strip("_.") and not word.angle]
    known = {_place(word) for word in layer.words}
    drawn = [word for word in _flattened(page.pdf, index, unit) if _place(word) not in known]
    fields: list[Field] = []
    values: list[Word] = []
    for widget in widgets:
        others = [other.box for other in widgets if other is not widget]
        if widget.kind in _TICKABLE:
            field = _label_box(widget, labels, widgets)
        else:
            own = [word for word in drawn if has_centre_in(word.box, widget.box)]
            printed = list(_without_blanks(printed, widget.box)) if own else printed
            drawn, values = [word for word in drawn if word not in own], values + own
            is_value = own and widget.kind != raw.FPDF_FORMFIELD_PUSHBUTTON
            label = _label_value(widget.box, labels, others) if is_value else None
            field = Field(label, tuple(own)) if label else None
        fields += [field] if field else []
        if field or widget.kind not in (*_TICKABLE, raw.FPDF_FORMFIELD_SIGNATURE):
            _erase(layer, widget.box)
    return replace(layer, words=[*printed, *values], fields=tuple(fields))


def _place(word: Word) -> tuple[str, int, int]:
    return word.text, round(word.box.left), round(word.box.top)


def _without_blanks(words: Sequence[Word], box: Box) -> Iterator[Word]:
    """The underscores or dots that a value is written on would pass for text beneath a stamp."""
    for word in words:
        kept, is_under = len(word.glyphs), not word.angle and word.box.gap(box) < 2
        while is_under and kept and word.glyphs[kept - 1].text in "_.\u2026":
            kept -= 1
        if len(word.glyphs) - kept < 3:
            yield word
        elif kept:
            word.shorten(kept)
            yield word


def _flattened(pdf: pypdfium2.PdfDocument, index: int, unit: float) -> list[Word]:
    """The words of a copy of the page, of which the annotations have become a part."""
    with closing(pypdfium2.PdfDocument.new()) as copy:
        try:
            copy.import_pages(pdf, [index])
        except pypdfium2.PdfiumError:
            return []  # the values are still drawn, so the model reads them
        with closing(copy[0]) as page:
            raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
        layer = read_layer(copy[0], unit)
    return layer.words if layer else []


def _erase(layer: TextLayer, box: Box) -> None:
    """Its ink is accounted for, and must not be taken for text that the layer lacks."""
    graphics = layer.graphics
    if (around := graphics.pixels(box.grown(4))).size:
        left, top, right, bottom = (max(round(e * graphics.scale), 0) for e in box.grown(1.5))
        graphics.grey[top:bottom, left:right] = np.median(around)


def _beside(box: Box, words: Sequence[Word], others: Sequence[Box], side: int) -> Word | None:
    """The nearest word to the left (-1) or right (1) on its line, unless a field lies between."""

    def on_line(other: Box) -> bool:
        is_level = (
            other.top < box.centre[1] < other.bottom or box.top < other.centre[1] < box.bottom
        )
        return is_level and side * (other.centre[0] - box[1 + side]) > 0

    word = min((w for w in words if on_line(w.box)), key=lambda w: w.box.gap(box), default=None)
    between = (other.gap(box) for other in others if on_line(other))
    return word if word and word.box.gap(box) <= min(between, default=np.inf) else None


def _label_box(widget: Widget, words: Sequence[Word], widgets: Sequence[Widget]) -> Field | None:
    """A line's boxes all come before their labels, or all after."""
    boxes = [other.box for other in widgets]
    line = [
        other.box
        for other in widgets
        if other.kind in _TICKABLE and other.box.top < widget.box.centre[1] < other.box.bottom
    ]

    def distances(side: int) -> Iterator[float]:
        for box in line:
            word = _beside(box, words, boxes, side)
            yield word.box.gap(box) / word.size if word else np.inf

    before, after = max(distances(-1)), max(distances(1))
    leads = after < NEAR and (after < 1.2 or after < before)
    # Several boxes that are far from any word are a table's cells, which the model reads.
    word = _beside(widget.box, words, boxes, 1 if leads else -1)
    is_labelled = leads or before < NEAR or len(line) == 1
    return Field(word, (), widget.is_ticked, leads) if word and is_labelled else None


def _label_value(box: Box, words: Sequence[Word], others: Sequence[Box]) -> Word | None:
    """The last word of the label before the field, or else above or below it."""
    before = _beside(box, words, others, -1)
    if before and (before.box.gap(box) < NEAR * before.size or before.text.endswith(":")):
        return before
    column = [word for word in words if box.left - word.size < word.box.centre[0] < box.right]
    near = [word for word in column if word.box.gap(box) < word.size]
    above = [word for word in near if word.box.centre[1] < box.centre[1]]
    if before and not any(abs(word.box.left - box.left) < word.size for word in above):
        return before
    if not (lines := above or near):
        return None
    nearest = min(lines, key=lambda word: word.box.gap(box))
    line = (word for word in lines if abs(word.baseline - nearest.baseline) < 0.5 * word.size)
    return max(line, key=lambda word: word.end)
