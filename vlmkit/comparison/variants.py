"""The presets of one comparison: each that was named, with each combination of swept values."""

import math
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from vlmkit.catalog import as_preset, override, parse_overrides
from vlmkit.errors import SetupError
from vlmkit.preset import Preset
from vlmkit.settings import Settings

MAX_VARIANTS = 64

Sweep = Mapping[str, Sequence[Any]]


def parse_sweep(assignments: Iterable[str]) -> Sweep:
    """Read `KEY=A,B,C` strings. A value that holds a comma needs TOML's quotes or brackets."""
    sweep: dict[str, list[Any]] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not (equals and text.strip()):
            raise SetupError(f"--sweep {assignment}: write KEY=A,B, such as scale=1,1.5,2")
        key = key.strip()
        try:
            values = tomllib.loads(f"values = [{text}]")["values"]
        except tomllib.TOMLDecodeError:
            values = [parse_overrides([f"{key}={part.strip()}"])[key] for part in text.split(",")]
        sweep.setdefault(key, []).extend(values)
    return sweep


def expand(
    presets: Sequence[Preset | str | Path], sweep: Sweep, settings: Settings
) -> list[Preset]:
    """Each has a name of its own."""
    if (count := len(presets) * math.prod(map(len, sweep.values()))) > MAX_VARIANTS:
        raise SetupError(f"that makes {count} presets to compare, and the limit is {MAX_VARIANTS}")
    variants, seen = [], Counter[str]()
    for given in presets:
        base = as_preset(given, settings)
        for values in product(*sweep.values()):
            changes = dict(zip(sweep, values, strict=True))
            name = " ".join([base.name, *(f"{key}={value}" for key, value in changes.items())])
            seen[name] += 1
            name += f" ({seen[name]})" * (seen[name] > 1)
            variants.append(override(base, changes | {"name": name}, "--sweep"))
    return variants
