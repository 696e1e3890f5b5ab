"""The work that the worker hands to helper processes."""

from dataclasses import dataclass
from importlib import import_module

from vlmkit.geometry import Geometry
from vlmkit.models.family import Family, Tiles
from vlmkit.outputs.documents import join_pages
from vlmkit.outputs.files import write_outputs
from vlmkit.outputs.results import PageResult, Result, Run
from vlmkit.outputs.targets import Target
from vlmkit.pages.source import Source
from vlmkit.preset import Preset


@dataclass
class Rendered:
    geometry: Geometry
    tiles: Tiles | None
    """None for a blank page."""
    text_layer: str


def warm_up() -> None:
    """To call this, a helper has to import all that the other tasks need."""
    import_module("pikepdf")  # otherwise left to the first page


def render(source: Source, page_no: int, preset: Preset, family: Family) -> Rendered:
    with source.open() as pages:
        page = pages.render(page_no, preset.sizing)
        if page.is_blank:
            return Rendered(page.geometry, None, "")
        page = page.turned(preset.turn)
        return Rendered(page.geometry, family.tile(page.upright()), pages.text(page_no))


def join(run: Run, pages: list[PageResult], source: Source) -> Result:
    return Result(run, pages, join_pages(pages, source))


def write(run: Run, pages: list[PageResult], source: Source, target: Target) -> None:
    write_outputs(join(run, pages, source), source, target)
