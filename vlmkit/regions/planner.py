"""What to ask the model next about a page. This runs in helper processes.

First comes the layout, then once more with more tiles if the words contradict it, then the crops.
On a scan, the words that the two readers dispute get a closer look after that.
A page that these cannot settle is read whole.
"""

import math
from collections.abc import Callable

from vlmkit.pages.layer import TextLayer
from vlmkit.preset import Preset
from vlmkit.proof.glyphs import Unproven
from vlmkit.raw import RawPage
from vlmkit.regions.assembly import assemble, latest_layout
from vlmkit.regions.contradictions import find_contradiction
from vlmkit.regions.crops import crop_views, formula_views, recheck_views
from vlmkit.regions.views import View

MOST_TILES = 12
"""With more than this for text and formulas, the whole page is about as quick."""


def next_views(
    raw: RawPage,
    layer: TextLayer,
    unproven: Unproven,
    preset: Preset,
    tile: int,
    closer_layout: Callable[[], list[View] | None],
) -> list[View] | None:
    """None if the page must be read whole. `raw` has at least a layout."""
    assert raw.geometry
    layout, last = latest_layout(raw), raw.answers[-1].task
    if last == "recheck":
        return []
    check = assemble(raw, layer, unproven, preset)
    if last == "layout":
        if not all(answer.is_whole for answer in layout) or find_contradiction(check):
            return None if layout[0].tiles > 1 else closer_layout()
        views = crop_views(check, raw.geometry, preset, tile)
    else:
        is_whole = all(answer.is_whole for answer in raw.answers if answer.task != "layout")
        if not (is_whole and all(table.is_sound for table in check.tables().values())):
            return None
        if raw.scan:
            check.settle()
            if not check.witnesses.share_a_script():
                return None
            views = recheck_views(check, raw.geometry, preset, tile)
        else:
            views = formula_views(check, raw.geometry, preset, tile, is_first=False)
    pixels = sum(math.prod(view.geometry.image_size) for view in views if view.task != "table")
    return None if pixels > MOST_TILES * tile**2 * len(layout) else views
