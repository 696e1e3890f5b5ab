"""The second reader: PaddleOCR's models, from the files of the rapidocr package."""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from vlmkit.errors import SetupError
from vlmkit.proof.spelling import fold

if TYPE_CHECKING:
    import onnxruntime as ort

MODEL = "models/PP-OCRv6_rec_small.onnx"
HEIGHT, FRAME = 48, 8
"""In pixels: the height of a line, and how much of its width each prediction covers."""
GAP, WIDEST, LONGEST = 16, 960, 6400

Probabilities = NDArray[np.float32]
"""One row a frame, and one column a character. The first column stands for none."""


class Letter(NamedTuple):
    frame: int
    text: str
    probability: float
    space: float
    """The probability of a space before it."""


def load_model(name: str) -> "ort.InferenceSession":
    import onnxruntime as ort  # a page that needs no second reader does not pay for it

    # Importing the package would load OpenCV, which takes longer than proving a page.
    spec = find_spec("rapidocr")
    if not (spec and spec.origin and (path := Path(spec.origin).parent / name).is_file()):
        raise SetupError(f"rapidocr's {name} is missing. Install vlmkit again.")
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.enable_mem_pattern = False
    return ort.InferenceSession(path, options, ["CPUExecutionProvider"])


def as_line(grey: Image.Image, squeeze: float = 1) -> Image.Image:
    """Dark on light, at the height that the model reads."""
    image = ImageOps.autocontrast(grey)
    image = ImageOps.invert(image) if np.median(np.asarray(image)) < 128 else image
    width = round(image.width * squeeze * HEIGHT / image.height)
    return image.resize((min(max(width, 1), LONGEST), HEIGHT))


class Recognizer:
    def __init__(self) -> None:
        self._session = load_model(MODEL)
        listed = self._session.get_modelmeta().custom_metadata_map["character"]
        self.characters: list[str] = ["", *listed.splitlines(), " "]
        self._columns: dict[str, list[int]] = {}
        for column, character in enumerate(self.characters):
            self._columns.setdefault(fold.__wrapped__(character), []).append(column)

    def columns(self, character: str) -> list[int]:
        """Of the character and those that count as the same. Empty if the model lacks it."""
        return self._columns.get(character, [])

    def read(self, images: Sequence[Image.Image]) -> Iterator[Probabilities]:
        """Each image comes from `as_line`. Short ones share a line."""
        done = 0
        while done < len(images):
            starts = [FRAME]
            for image in images[done:]:
                starts.append(starts[-1] + -(-image.width // FRAME) * FRAME + GAP)
                if starts[-1] > WIDEST:
                    break
            line = Image.new("RGB", (starts[-1], HEIGHT), "white")
            placed = list(zip(images[done:], starts[:-1], strict=False))
            for image, start in placed:
                line.paste(image, (start, 0))
            pixels = np.asarray(line, np.float32).transpose(2, 0, 1)[None, ::-1] / 127.5 - 1
            (frames,) = self._session.run(None, {"x": pixels})[0]
            for image, start in placed:
                yield frames[start // FRAME : (start + image.width) // FRAME + 1]
            done += len(placed)

    def spell(self, images: Sequence[Image.Image]) -> Iterator[list[Letter]]:
        return map(self.decode, self.read(images))

    def decode(self, frames: Probabilities) -> list[Letter]:
        """The likeliest characters, without spaces or the repeats and blanks of CTC."""
        columns, spaces = frames.argmax(axis=1), frames[:, -1].tolist()
        best = frames[np.arange(len(frames)), columns].tolist()
        letters: list[Letter] = []
        for column, group in groupby(range(len(frames)), columns.tolist().__getitem__):
            if text := self.characters[column].strip():
                own = list(group)
                space = max(spaces[letters[-1].frame : own[0] + 1]) if letters else 0
                letters.append(Letter(own[0], text, max(best[n] for n in own), space))
        return letters


@cache
def recognizer() -> Recognizer:
    return Recognizer()
