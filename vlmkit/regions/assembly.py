"""A page's document from the answers about its regions."""

from collections.abc import Sequence

from docling_core.types.doc import DoclingDocument

from vlmkit.markup.page import parse_page
from vlmkit.pages.layer import TextLayer
from vlmkit.preset import Preset
from vlmkit.proof.glyphs import Unproven
from vlmkit.proof.page import PageCheck
from vlmkit.raw import Answer, RawPage
from vlmkit.regions.answers import take_answers
from vlmkit.regions.labels import mend_labels


def latest_layout(raw: RawPage) -> list[Answer]:
    """An answer for each band. A second try has more tiles than the first."""
    layouts = [answer for answer in raw.answers if answer.task == "layout"]
    return [answer for answer in layouts if answer.tiles == layouts[-1].tiles]


def assemble(raw: RawPage, layer: TextLayer, unproven: Unproven, preset: Preset) -> PageCheck:
    assert raw.geometry
    document = _join(latest_layout(raw), preset, raw.page_no)
    check = PageCheck(document, layer.words, layer.graphics, raw.geometry, unproven)
    if mend_labels(check):
        check = PageCheck(document, layer.words, layer.graphics, raw.geometry, unproven)
    take_answers(check, [a for a in raw.answers if a.task != "layout"], preset, raw.page_no)
    return check


def _join(bands: Sequence[Answer], preset: Preset, page_no: int) -> DoclingDocument:
    documents = [parse_page(band.text, preset, page_no, band.geometry).document for band in bands]
    if len(documents) == 1:
        return documents[0]
    whole = DoclingDocument.concatenate([d.model_copy(update={"pages": {}}) for d in documents])
    whole.pages = documents[0].pages
    return whole
