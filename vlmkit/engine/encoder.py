"""From a page's tiles to the features that stand for its image tokens."""

from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import cache, partial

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
        self._shared_tower = cache(partial(device.session, export.graph("vision")))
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
            states = self._device.upload(self._see_on_cpu(tiles, cancelled))
        route = route or self._choose_route(states)
        return self._device.run(self._connectors[route], states), route

    def _see_on_cpu(self, tiles: Tiles, cancelled: Callable[[], bool]) -> Floats:
        def see(tower: ort.InferenceSession, tile: Tiles) -> Floats:
            if cancelled():
                raise CancelledError
            states: Floats = tower.run(None, {"tiles": tile[None]})[0]
            return states

        # Margins and short pages are full of white tiles, and each tile is seen on its own.
        is_white = tiles.min(axis=(1, 2, 3)) == 255
        if is_white.any() and self._white is None:
            self._white = see(self._shared_tower(), tiles[is_white.argmax()])
        inked = tiles[~is_white]
        # A last round that would leave half the cores idle shares its tiles between them.
        odd = len(inked) % self._device.threads
        cut = len(inked) - odd * (2 * odd <= self._device.threads)
        parts = list(self._cores.map(partial(see, self._tower), inked[:cut]))
        seen = iter(parts + [see(self._shared_tower(), tile) for tile in inked[cut:]])
        return np.concatenate([self._white if white else next(seen) for white in is_white])

    def _choose_route(self, states: ort.OrtValue) -> Route:
        if self._router is None or self._threshold is None:
            return "coarse"
        score = self._device.run(self._router, states).numpy().item()
        return "fine" if score >= self._threshold else "coarse"
