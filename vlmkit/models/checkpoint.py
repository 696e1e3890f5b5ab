"""A model's files: its configuration, tokenizer and weights."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vlmkit.errors import SetupError

DESCRIPTION_FILES = [
    "chat_template.jinja",
    "chat_template.json",
    "config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
]
"""Everything but the weights. An export keeps a copy of these."""

WEIGHT_FILES = "model*.safetensors"


@dataclass(frozen=True)
class Checkpoint:
    model: str
    """The Hugging Face id or the folder that the model came from."""
    revision: str
    """A commit, or a digest of a local folder's listing."""
    folder: Path
    """Holds the description files, and perhaps no weights."""

    def file(self, name: str) -> Path:
        if not (self.folder / name).is_file():
            raise SetupError(f"{self.model} is not a whole checkpoint: it has no {name}")
        return self.folder / name

    def read(self, name: str, *, required: bool = True) -> dict[str, Any]:
        if not required and not (self.folder / name).exists():
            return {}
        try:
            return dict(json.loads(self.file(name).read_bytes()))
        except ValueError as error:
            raise SetupError(f"{self.folder / name} is not valid JSON: {error}") from error

    def image_settings(self) -> dict[str, Any]:
        nested = self.read("processor_config.json", required=False).get("image_processor")
        return nested or self.read("preprocessor_config.json")
