"""A new preset's file: what differs from another preset, or what a checkpoint calls for."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from vlmkit.catalog import Catalog, override
from vlmkit.errors import SetupError
from vlmkit.models.library import Library, Model, locate
from vlmkit.models.prompts import visible_format, visible_grid
from vlmkit.preset import Format, Preset
from vlmkit.settings import Settings

USUAL: dict[Format, dict[str, Any]] = {
    "doctags": {"grid_size": 500, "prompt": "Convert this page to docling.", "stop": ["</doctag>"]},
    "doclang": {"grid_size": 512, "prompt": "<doclang>", "stop": ["</doclang>"]},
}
LARGEST_IMAGE = 5120


def derive(
    parent: str, changes: Mapping[str, Any], file: Path, settings: Settings
) -> dict[str, Any]:
    base = Catalog(settings).resolve(parent, {})[0]
    if Catalog(settings).find(parent).resolve() == file.resolve():
        raise SetupError(f"{file} cannot be made from itself. Edit it, or choose another name.")
    new = override(base, changes)
    differing = {
        k: v for k, v in new.model_dump(include=set(changes)).items() if v != getattr(base, k)
    }
    is_path = parent.endswith(".toml") or Path(parent).name != parent
    return {"extends": _relative(parent, file) if is_path else parent} | differing


def propose(
    model: str, changes: Mapping[str, Any], settings: Settings
) -> tuple[dict[str, Any], list[str]]:
    """Values for a checkpoint, and which of them are guesses."""
    values: dict[str, Any] = {"model_path": model, "format": "doctags"} | USUAL["doctags"]
    draft = override(Preset(**values), {"model_path": model, **changes})
    library = Library(settings.cache_dir)
    checkpoint, _ = locate(draft, library)
    markup = changes.get("format") or visible_format(checkpoint)
    if markup is None:
        raise SetupError(
            f"the tokenizer of {model} has neither <doctag> nor <doclang>, so it is no Docling "
            "model. If it writes one of them even so, add --set format=doctags or doclang."
        )
    grid = visible_grid(checkpoint)
    values = {"model_path": model, "format": markup, **USUAL[markup], "max_size": LARGEST_IMAGE}
    values |= {"grid_size": grid} if grid else {}
    preset = override(Preset(**values), {"model_path": model, **changes})
    Model(preset, library).require_weights()
    guesses = [key for key in ("prompt", *["grid_size"] * (not grid)) if key not in changes]
    return preset.model_dump(include={*values, *changes}), guesses


def file_for(name: str, folder: Path) -> Path:
    if not re.fullmatch(r"\w[\w.+ -]*", name):
        raise SetupError(f"{name!r} cannot name a preset. Use letters, digits and -, and -o DIR.")
    return folder / f"{name.removesuffix('.toml')}.toml"


def write_preset(file: Path, values: Mapping[str, Any], *, overwrite: bool) -> None:
    stored = {key: "none" if value is None else value for key, value in values.items()}
    if "name" in stored:
        raise SetupError("a preset is named after its file, so name cannot be set")
    if Path(stored.get("model_path", "")).is_absolute():
        stored["model_path"] = _relative(stored["model_path"], file)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.exists() and not overwrite:
            raise SetupError(f"{file} exists. Choose another name, or pass --force.")
        with file.open("wb" if overwrite else "xb") as opened:
            tomli_w.dump(stored, opened)
    except OSError as error:
        raise SetupError(f"cannot write {file}: {error.strerror}") from error


def _relative(path: str, file: Path) -> str:
    """Relative to the file where both lie in this folder, so that they can move together."""
    target, folder = Path(path).expanduser().resolve(), file.parent.resolve()
    if not all(part.is_relative_to(Path.cwd()) for part in (target, folder)):
        return str(target)
    relative = Path(os.path.relpath(target, folder)).as_posix()
    return relative if relative.startswith("../") else f"./{relative}"
