"""Idefics3, the architecture of SmolDocling and Granite-Docling 258M."""

import math
from typing import TYPE_CHECKING, Any

from PIL import Image

from vlmkit.models.checkpoint import Checkpoint
from vlmkit.models.decoder import build_decoder
from vlmkit.models.family import Family, Grid, Recipe, Size, Tiles
from vlmkit.models.vision import build_tower, merge_patches
from vlmkit.preset import Route

if TYPE_CHECKING:
    from vlmkit.models.graph import Graph

DEFAULTS: dict[str, Any] = {
    "resample": Image.Resampling.LANCZOS,
    "image_mean": [0.5] * 3,
    "image_std": [0.5] * 3,
    "size": {"longest_edge": 1456},
    "do_resize": True,
    "do_image_splitting": True,
}


class Idefics3(Family):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.image_settings = DEFAULTS | self.image_settings
        self._merge: int = self.config.get("scale_factor", 2)
        self._edge: int = self.image_settings["size"]["longest_edge"]
        self.routes = {"coarse": (self.vision.side // self._merge) ** 2}
        if not self.image_settings["do_resize"]:
            raise ValueError("an image processor without do_resize has no bound on its tiles")

    @property
    def max_tiles(self) -> int:
        return self.tile_count((1, 1))

    def grid(self, image_size: Size) -> Grid:
        if not self.image_settings["do_image_splitting"]:
            return 1, 1
        side = self.vision.image_size
        whole_tiles = _with_longest(self._fit(image_size), math.ceil(self._edge / side) * side)
        columns, rows = (max(1, math.ceil(length / side)) for length in whole_tiles)
        return columns, rows

    def tile(self, image: Image.Image) -> Tiles:
        columns, rows = self.grid(image.size)
        side = self.vision.image_size
        # Two resizes blur more than one would, but they are what the model was trained on.
        fitted = self._resize(image, self._fit(image.size))
        canvas = self._resize(fitted, (columns * side, rows * side))
        return self._cut(canvas, canvas)

    def _fit(self, image_size: Size) -> Size:
        width, height = (
            length if length == self._edge else max(1, length + length % 2)
            for length in _with_longest(image_size, self._edge)
        )
        return width, height

    def image_text(self, grid: Grid, route: Route) -> str:
        tiles = "" if grid == (1, 1) else self._grid_text(grid, route) + "\n"
        return tiles + self._thumbnail_text(route)

    def recipes(self) -> dict[str, Recipe]:
        return {
            "vision": self._build_vision,
            "coarse": self._build_connector,
            "decoder": lambda graph: build_decoder(graph, self.decoder, self.feature_streams),
        }

    def _build_vision(self, graph: "Graph") -> None:
        last, _ = build_tower(graph, self.vision, self.image_settings)
        graph.output("states", last, "float32", ["patches", self.vision.hidden_size])

    def _build_connector(self, graph: "Graph") -> None:
        states = graph.input("states", "float32", ["patches", self.vision.hidden_size])
        merged = merge_patches(graph, graph.cast(states, graph.stream), self.vision, self._merge)
        weight = graph.weights["model.connector.modality_projection.proj.weight"]
        features = graph.linear(merged, weight, exact=True)
        graph.output("features", features, "float32", ["tokens", self.decoder.hidden_size])


def _with_longest(size: Size, edge: int) -> Size:
    """The same aspect ratio with this longest edge, truncated as the reference does it."""
    aspect = size[0] / size[1]
    return (edge, int(edge / aspect)) if aspect >= 1 else (int(edge * aspect), edge)
