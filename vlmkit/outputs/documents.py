"""From raw markup to documents: one for each page, then one for the whole source."""

from dataclasses import replace
from pathlib import PurePath

from docling_core.types.doc import DoclingDocument, ImageRef

from vlmkit.geometry import Box, Sizing
from vlmkit.markup.page import read_page
from vlmkit.markup.reading import Reading
from vlmkit.outputs.results import PageResult, Status
from vlmkit.pages.source import Source
from vlmkit.preset import Preset

ROOT_TAGS = {"doctags": "<doctag>", "doclang": "<doclang>"}
CUT_SHORT = {
    "max_new_tokens": "the output was cut off at max_new_tokens",
    "context": "the output was cut off at the end of the model's context",
    "loop": "the model fell into a loop and was stopped",
}


def decode_page(page: PageResult, source: Source, preset: Preset) -> PageResult:
    """Give a page its document, and the status that its markup earns."""
    if page.geometry is None:
        return page
    reading = read_page(page.raw, preset, page.page_no, page.geometry)
    _crop_pictures(reading.document, source, page.page_no, preset)
    status, problem = _judge(page, reading, preset) if page.status == "ok" else (page.status, None)
    warnings = (*page.warnings, *filter(None, [problem]), *reading.warnings)
    return replace(page, document=reading.document, status=status, warnings=warnings)


def _judge(page: PageResult, reading: Reading, preset: Preset) -> tuple[Status, str | None]:
    for name, root in ROOT_TAGS.items():
        if name != preset.format and page.raw.lstrip().startswith(root):
            return "failed", f'the model wrote {name}; set format = "{name}" in the preset'
    if not reading.has_tags:
        return "failed", f"the model wrote no {preset.format} markup"
    if page.stop_reason in CUT_SHORT:
        return "partial", CUT_SHORT[page.stop_reason]
    if not reading.is_whole:
        return "partial", "the markup ends with elements still open"
    # A task prompt, such as "<doclang> [<table>]", may rightly find nothing.
    if not reading.document.body.children and "[<" not in preset.prompt:
        return "partial", "the page is not blank, but the model found nothing on it"
    return "ok", None


def _crop_pictures(document: DoclingDocument, source: Source, page_no: int, preset: Preset) -> None:
    pictures = [picture for picture in document.pictures if picture.prov]
    if not pictures:
        return
    with source.open() as pages:
        page = pages.render(page_no, Sizing(preset.images_scale))
    dpi = max(1, round(72 * page.geometry.effective_scale[0]))
    for picture in pictures:
        if crop := page.crop(Box(*picture.prov[0].bbox.as_tuple())):
            picture.image = ImageRef.from_pil(crop, dpi)


def join_pages(pages: list[PageResult], source: Source) -> DoclingDocument:
    documents = [page.document for page in pages if page.document]
    # Concatenation renumbers the pages that a document lists, so they are listed afterwards.
    unlisted = [document.model_copy(update={"pages": {}}) for document in documents]
    whole = DoclingDocument.concatenate(unlisted or [DoclingDocument(name="")])
    whole.name = PurePath(source.name).stem.encode(errors="replace").decode()
    whole.pages = {n: page for document in documents for n, page in document.pages.items()}
    return whole
