"""Writing a result in each format."""

import base64
import glob
import io
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from docling_core.transforms.serializer.doctags import DocTagsDocSerializer, DocTagsParams
from docling_core.transforms.serializer.html import HTMLDocSerializer, HTMLParams
from docling_core.types.doc import (
    DocItemLabel,
    DoclingDocument,
    FormItem,
    ImageRefMode,
    KeyValueItem,
)
from PIL import Image

from vlmkit.errors import VlmkitError
from vlmkit.geometry import Sizing
from vlmkit.outputs.markdown import to_markdown
from vlmkit.outputs.overlay import draw_overlay
from vlmkit.outputs.results import Result
from vlmkit.outputs.targets import DOCUMENT_SUFFIXES, REPORT, Target
from vlmkit.pages.source import Source

Files = Iterator[tuple[str, str | bytes]]
"""Suffixes of the target's stem, each with its content."""

# Printed to a terminal, a file must not steer it. Unicode has a picture for most controls.
_CONTROLS = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n"}
_CONTROLS |= dict.fromkeys(range(0x7F, 0xA0), 0xFFFD)
_DOCTAGS = DocTagsParams(traverse_pictures=True)
_HTML = HTMLParams(image_mode=ImageRefMode.EMBEDDED, traverse_pictures=True)
EXPORTS: dict[str, Callable[[DoclingDocument], str]] = {
    "html": lambda d: HTMLDocSerializer(doc=_spell_out_forms(d), params=_HTML).serialize().text,
    "text": lambda d: _spell_out_forms(d).export_to_text(traverse_pictures=True) + "\n",
    "doctags": lambda d: DocTagsDocSerializer(doc=d, params=_DOCTAGS).serialize().text,
    "doclang": lambda d: _spell_out_forms(d).export_to_doclang(image_mode=ImageRefMode.PLACEHOLDER),
}


def write_outputs(result: Result, source: Source, target: Target) -> None:
    for suffix, content in _files(result, source, target):
        path = target.file(suffix)
        if path.exists() and path.samefile(source.path):
            raise VlmkitError(f"{path} is the source itself. Choose another output folder.")
        write_file(path, content, target.stem)


def remove_scratch_files(target: Target) -> None:
    """Clear up after a writer that was killed."""
    for path in target.stem.parent.glob(f".{glob.escape(target.stem.name[:100])}.[0-9]*.tmp"):
        path.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes, stem: Path | None = None) -> None:
    """Whole or not at all, by way of a scratch file that is named after `stem`."""
    stem = stem or path
    scratch = stem.with_name(f".{stem.name[:100]}.{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with scratch.open("wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())  # or a power cut could leave the name without the content
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise VlmkitError(f"cannot write {path}: {error.strerror}") from error


def _files(result: Result, source: Source, target: Target) -> Files:
    # First, because it marks the other files as outputs, which are then not taken for inputs.
    yield REPORT, json.dumps(result.report(), indent=2) + "\n"
    for name in target.formats:
        if name == "json":
            document = result.document.model_dump_json(by_alias=True, exclude_none=True, indent=2)
            yield DOCUMENT_SUFFIXES[name], document
        elif name in EXPORTS:
            yield DOCUMENT_SUFFIXES[name], EXPORTS[name](result.document).translate(_CONTROLS)
        elif name == "md":
            yield from _markdown(result.document, target.stem.name)
        elif name == "raw":
            yield from ((f".page-{page.page_no}.raw.txt", page.raw) for page in result.pages)
        else:
            yield from _page_images(result, source, with_boxes=name == "overlay")


def _markdown(document: DoclingDocument, stem: str) -> Files:
    """Markdown, after the picture files that it links to."""
    linked = _spell_out_forms(document.model_copy(deep=True))
    for number, picture in enumerate(linked.pictures, 1):
        if picture.image:
            suffix = f".pictures/page-{picture.prov[0].page_no}-{number}.png"
            yield suffix, base64.b64decode(str(picture.image.uri).partition(",")[2])
            picture.image.uri = Path(stem + suffix)
    yield DOCUMENT_SUFFIXES["md"], to_markdown(linked).translate(_CONTROLS) + "\n"


def _spell_out_forms(document: DoclingDocument) -> DoclingDocument:
    """Add key-value regions as lines of text, because most exports leave them out."""
    if not document.key_value_items and not document.form_items:
        return document
    document = document.model_copy(deep=True)
    forms: list[KeyValueItem | FormItem] = [*document.key_value_items, *document.form_items]
    for form in forms:
        texts = {cell.cell_id: cell.text for cell in form.graph.cells}
        pairs = [(link.source_cell_id, link.target_cell_id) for link in form.graph.links]
        linked = {cell_id for pair in pairs for cell_id in pair}
        lines = sorted([*pairs, *((cell_id,) for cell_id in texts if cell_id not in linked)])
        for line in lines:
            text = ": ".join(texts[cell_id].removesuffix(":") for cell_id in line)
            document.insert_text(form, DocItemLabel.TEXT, text, after=False)
    document.delete_items(node_items=list(forms))
    return document


def _page_images(result: Result, source: Source, *, with_boxes: bool) -> Files:
    with source.open() as pages:
        for page in result.pages:
            if page.document:
                shown = pages.render(page.page_no, Sizing(result.run.preset.images_scale))
                image = draw_overlay(shown, page.document) if with_boxes else shown.image
                yield f".page-{page.page_no}{'.overlay' * with_boxes}.png", _png(image)


def _png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()
