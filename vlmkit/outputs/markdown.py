"""Markdown in which a document's text stays text.

docling-core escapes only underscores and angle brackets, and not in tables, formulas or picture
descriptions. So it is given a copy whose text is escaped already.
"""

import html
import re
from collections.abc import Iterator

from docling_core.types.doc import (
    CodeItem,
    DocItemLabel,
    DoclingDocument,
    FormulaItem,
    ImageRefMode,
    InlineGroup,
    ListGroup,
    ListItem,
    NodeItem,
    SectionHeaderItem,
    TextItem,
    TitleItem,
)
from pydantic import BaseModel

_INLINE = re.compile(r"[*_`~]|\\(?=[^\w\s]|_|$)|(?<=\])[(:]", re.MULTILINE)
_LINE_START = re.compile(
    r"^( *\d{1,9}(?=[.)](?: |$))| *(?=#+(?: |$)|[-+](?: |$)|[-=| :]*[-=][-=| :]*$))", re.MULTILINE
)
_ACTIVE_IN_FORMULAS = re.compile(r"<(?=[a-zA-Z/!?])|\](?=[(:])|`(?=`)")


def to_markdown(document: DoclingDocument) -> str:
    """Changes the document, which should be a copy."""
    document.texts = [_escaped(item, document) for item in document.texts]
    for table in document.tables:
        for cell in table.data.table_cells:
            cell.text = _escape_inline(cell.text)
    for item in (*document.texts, *document.tables, *document.pictures):
        _escape_meta(item.meta)
    return document.export_to_markdown(
        escape_html=False,
        escape_underscores=False,
        image_mode=ImageRefMode.REFERENCED,
        traverse_pictures=True,
        include_picture_classification=False,
    )


def _escaped(item: TextItem, document: DoclingDocument) -> TextItem:
    ancestors = list(_ancestors(item, document))
    if isinstance(item, FormulaItem):
        # LaTeX ignores spaces, and a renderer without LaTeX then finds no tag or link.
        item.text = _ACTIVE_IN_FORMULAS.sub(r"\g<0> ", " ".join(item.text.split()))
    elif isinstance(item, CodeItem) and isinstance(ancestors[0], InlineGroup):
        item.text = item.text.replace("\n", " ")
    elif isinstance(item, CodeItem):
        if any(isinstance(ancestor, ListGroup) for ancestor in ancestors[2:]):
            # Its fence would be indented and its lines not, which would let them out.
            fields = {name: getattr(item, name) for name in TextItem.model_fields}
            return TextItem(**fields | {"label": DocItemLabel.TEXT, "text": _escape(item.text)})
    elif isinstance(item, TitleItem | SectionHeaderItem):
        item.text = _escape_inline(item.text)
    else:
        item.text = _escape(item.text)
    if isinstance(item, ListItem) and any(map(str.isalnum, item.marker)):
        is_number = re.fullmatch(r"\d+[.)]", item.marker)
        item.marker = item.marker if is_number else _escape(" ".join(item.marker.split()))
    return item


def _ancestors(item: NodeItem, document: DoclingDocument) -> Iterator[NodeItem]:
    while item.parent:
        item = item.parent.resolve(document)
        yield item


def _escape_meta(value: object) -> None:
    """Descriptions, summaries, molecules and charts' cells."""
    if isinstance(value, BaseModel):
        for name, inner in value:
            if isinstance(inner, str) and name in ("text", "smi"):
                setattr(value, name, _escape(inner))
            for part in inner if isinstance(inner, list) else [inner]:
                _escape_meta(part)


def _escape_inline(text: str) -> str:
    return html.escape(_INLINE.sub(r"\\\g<0>", text), quote=False)


def _escape(text: str) -> str:
    return _LINE_START.sub(r"\1\\", _escape_inline(text))
