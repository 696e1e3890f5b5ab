"""Where actors belong: one on each GPU, or on each group of cores."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from vlmkit.settings import Settings

CORES_A_GROUP = 8
"""A page has 7 to 17 tiles, so one engine keeps no more cores than this busy."""


class Place(NamedTuple):
    node: str
    host: str
    number: int
    cores: int
    gpus: int

    def __str__(self) -> str:
        return f"{self.host} ({'GPU' if self.gpus else 'core group'} {self.number})"


def find_places(nodes: Iterable[Mapping[str, Any]], settings: Settings) -> set[Place]:
    """From `ray.nodes()`. Where there are GPUs, a CPU would only hold up the last pages."""
    alive = [node for node in nodes if node["Alive"]]
    has_gpus = any(node["Resources"].get("GPU") for node in alive)
    uses_gpus = has_gpus if settings.device == "auto" else settings.device != "cpu"
    places = set()
    for node in alive:
        cores, gpus = (int(node["Resources"].get(kind, 0)) for kind in ("CPU", "GPU"))
        count = gpus if uses_gpus else -(-cores // (settings.threads or CORES_A_GROUP))
        for number in range(count):
            where = node["NodeID"], node["NodeManagerHostname"]
            places.add(Place(*where, number, cores // count, int(uses_gpus)))
    return places
