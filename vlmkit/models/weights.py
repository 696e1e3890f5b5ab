"""A checkpoint's tensors, read one at a time."""

from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from vlmkit.errors import SetupError
from vlmkit.models.checkpoint import WEIGHT_FILES

Floats = NDArray[np.float32]


class Weights:
    def __init__(self, folder: Path) -> None:
        # This lets safetensors hand bfloat16 to NumPy. It is slow, and only an export needs it.
        import_module("ml_dtypes")
        self._folder = folder
        self._files: dict[str, Path] = {}
        for file in sorted(folder.glob(WEIGHT_FILES)):
            try:
                with safe_open(file, "np") as tensors:
                    self._files |= dict.fromkeys(tensors.keys(), file)
            except SafetensorError as error:
                raise SetupError(f"{file} is damaged: {error}") from error

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def __getitem__(self, name: str) -> Floats:
        return self.stored(name).astype(np.float32)

    def stored(self, name: str) -> NDArray[Any]:
        """A tensor in the checkpoint's own number format."""
        if name not in self:
            raise SetupError(f"no {WEIGHT_FILES} file in {self._folder} holds {name}")
        # Reopening unmaps what has been read, which keeps an export's memory low.
        with safe_open(self._files[name], "np") as tensors:
            return np.asarray(tensors.get_tensor(name))

    def layer(self, name: str) -> tuple[Floats, Floats]:
        return self[f"{name}.weight"], self[f"{name}.bias"]
