"""A raw page: all that a model said about one page. Every output derives from it and the source."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Literal, NamedTuple

from pydantic import TypeAdapter

from vlmkit.geometry import Box, Geometry
from vlmkit.preset import Mode, Route

PLANNER = 2
"""Raise this with any change to what is asked about a page's regions, so that it is asked anew."""

Task = Literal["page", "layout", "text", "table", "formula", "recheck"]


@dataclass(frozen=True)
class Identity:
    """What read a page, with nothing left as "auto"."""

    model_revision: str
    precision: str
    recipe: int
    """The version of the graphs."""
    device: str
    provider: str | None = None
    """None until the model is loaded."""

    @property
    def key(self) -> str:
        """With the preset and the model's revision, this decides what the model writes."""
        return f"{self.precision}/{self.recipe}"


@dataclass(frozen=True)
class Answer:
    """What the model wrote for one prompt about one image."""

    prompt: str
    geometry: Geometry
    text: str
    tiles: int = 0
    stop_reason: str | None = None
    route: Route | None = None
    tokens: int = 0
    steps: int = 0
    seconds: float = 0.0
    confidence: float | None = None
    loop_retries: int = 0
    task: Task = "page"
    parts: tuple[Box, ...] = ()
    """What the image showed of the page, if not all of it. Several shared one sheet."""

    @property
    def is_whole(self) -> bool:
        return self.stop_reason in (None, "end", "stop")


@dataclass(frozen=True)
class Failure:
    message: str
    stop_reason: str | None = None


class ScanWord(NamedTuple):
    """Measured in page units, on the page once it is upright and level."""

    text: str
    box: Box
    baseline: float
    size: float
    probability: float
    """Of its least likely character."""


@dataclass(frozen=True)
class Scan:
    """What the OCR reader found on a page that has no usable text layer."""

    tilt: float
    """How many degrees clockwise its lines run."""
    words: tuple[ScanWord, ...]


@dataclass(frozen=True)
class RawPage:
    page_no: int
    geometry: Geometry | None = None
    """Of the whole page's image. None for a page that could not be rendered."""
    answers: tuple[Answer, ...] = ()
    """A blank page has none."""
    identity: Identity | None = None
    """None for markup that was given to vlmkit, and for a page that never reached a model."""
    failure: Failure | None = None
    unproven: tuple[tuple[tuple[str | int, ...], str], ...] | None = None
    """The glyphs that the OCR reader did not confirm, each with what it saw. None if not asked."""
    scan: Scan | None = None

    @property
    def mode(self) -> Mode:
        return "regions" if self.answers and self.answers[-1].task != "page" else "page"

    def dump(self) -> str:
        """What `--to raw` writes: the markup of a whole page, or else the answers as JSON."""
        if self.mode == "page":
            return self.answers[-1].text if self.answers else ""
        # Without what varies from run to run, the same page gives the same file.
        answers = tuple(replace(answer, steps=0, seconds=0.0) for answer in self.answers)
        return json.dumps(asdict(replace(self, answers=answers, identity=None)), indent=1) + "\n"


RAW_PAGE = TypeAdapter(RawPage)
