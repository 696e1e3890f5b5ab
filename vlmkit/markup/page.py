"""One page's markup as a document, in whichever format the preset names."""

from collections.abc import Callable

from docling_core.types.doc import Size

from vlmkit.geometry import Geometry
from vlmkit.markup.doclang import read_doclang
from vlmkit.markup.doctags import read_doctags
from vlmkit.markup.reading import Reading
from vlmkit.preset import Format, Preset

READERS: dict[Format, Callable[[str, Reading], None]] = {
    "doctags": read_doctags,
    "doclang": read_doclang,
}


def read_page(markup: str, preset: Preset, page_no: int, geometry: Geometry) -> Reading:
    reading = Reading(page_no, geometry, preset.grid_size)
    READERS[preset.format](markup, reading)
    width, height = geometry.page_size
    reading.document.pages.clear()
    reading.document.add_page(page_no, Size(width=width, height=height))
    return reading
