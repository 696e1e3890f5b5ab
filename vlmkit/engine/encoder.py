"""From a page's tiles to the features that stand for its image tokens."""

from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import onnxruntime as ort

from vlmkit.engine.device import Device
from vlmkit.models.export import Export
from vlmkit.models.family import Family, Tiles
from vlmkit.models.weights import Floats
from vlmkit.preset import Route


class Encoder:
    def __init__(self, export: Export, family: Family, device: Device) -> None:
        self._device, self._threshold = device, family.fine_threshold
        # On a CPU, one tile a core beats sharing each tile between cores.
        self._tower = device.session(export.graph("vision"), threads=1)
        self._cores = ThreadPoolExecutor(device.threads, "vlmkit-vision")
        self._connectors = {route: device.session(export.graph(route)) for route in family.routes}
        self._router = None if self._threshold is None else device.session(export.graph("router"))
        self._white: Floats | None = None

    def encode(
        self, tiles: Tiles, route: Route | None, cancelled: Callable[[], bool]
    ) -> tuple[ort.OrtValue, Route]:
        """A page's features on this route, or on the one that the router picks."""
        if self._device.gpu:
            states = self._device.run(self._tower, self._device.upload(tiles))
        else:
            parts = self._cores.map(lambda tile: self._see(tile, cancelled), tiles)
            states = self._device.upload(np.concatenate(list(parts)))
        route = route or self._choose_route(states)
        return self._device.run(self._connectors[route], states), route

    def _see(self, tile: Tiles, cancelled: Callable[[], bool]) -> Floats:
        if cancelled():
            raise CancelledError
        # Margins and short pages are full of white tiles, and each tile is seen on its own.
        is_white = tile.min() == 255
        if is_white and self._white is not None:
            return self._white
        states: Floats = self._tower.run(None, {"tiles": tile[None]})[0]
        if is_white:
            self._white = states
        return states

    def _choose_route(self, states: ort.OrtValue) -> Route:
        if self._router is None or self._threshold is None:
            return "coarse"
        score = self._device.run(self._router, states).numpy().item()
        return "fine" if score >= self._threshold else "coarse"
