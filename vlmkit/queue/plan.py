"""What the queue stores: a job's plan, and a page's record."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import SecretStr, TypeAdapter

from vlmkit.errors import InputError
from vlmkit.geometry import Geometry
from vlmkit.outputs.results import PageResult, Run
from vlmkit.outputs.targets import Target
from vlmkit.pages.source import Source
from vlmkit.preset import Preset

READING_FIELDS = {"prompt", "scale", "max_size", "precision", "route", "max_new_tokens", "stop"}
"""The fields that change what a model writes. The others only change how that is decoded."""
_GEOMETRY: TypeAdapter[Geometry | None] = TypeAdapter(Geometry | None)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Snapshot:
    """A file as it was at one moment."""

    path: str
    content: str
    stamp: list[int]

    @classmethod
    def take(cls, path: Path) -> Self:
        try:
            stamp = read_stamp(path)
            with path.open("rb") as file:
                return cls(str(path), hashlib.file_digest(file, "sha256").hexdigest(), stamp)
        except OSError as error:
            raise InputError(error.strerror) from error

    def check(self) -> Self:
        """Raise unless the content is the same. What comes back is quick to check again."""
        path = Path(self.path)
        if not path.exists():
            raise InputError("the file vanished after it was queued")
        now = self if read_stamp(path) == self.stamp else self.take(path)
        if now.content != self.content:
            raise InputError("the file changed after it was queued")
        return now


def read_stamp(path: Path) -> list[int]:
    """What any change to a file changes."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(error.strerror) from error
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


@dataclass(frozen=True)
class Plan:
    """All that a job needs, fixed when it is queued."""

    name: str
    file: Snapshot
    selection: str | None
    pages: list[int]
    preset: Preset
    model_revision: str
    stem: str
    formats: list[str]
    priority: int

    @property
    def fingerprint(self) -> str:
        fields = self.preset.model_dump(include=READING_FIELDS)
        # Stored pages are found by this, so a field that format 1 lacks counts only when it is set.
        fields |= self.preset.model_dump(include={"turn"}, exclude_defaults=True)
        return _digest([self.model_revision, fields])

    @property
    def reading(self) -> str:
        return _digest([self.file.content, self.fingerprint])

    @property
    def target(self) -> Target:
        return Target(Path(self.stem), self.formats)

    def source(self, password: SecretStr | None) -> Source:
        return Source(self.name, Path(self.file.path), password)

    def dump(self) -> str:
        return json.dumps(
            vars(self) | {"file": vars(self.file), "preset": self.preset.model_dump()}
        )

    @classmethod
    def load(cls, text: str) -> Self:
        stored = json.loads(text)
        parts = {"file": Snapshot(**stored["file"]), "preset": Preset(**stored["preset"])}
        return cls(**stored | parts)


def dump_record(page: PageResult, run: Run) -> str:
    """A page as the model left it, and what ran the model."""
    derived = "source", "document", "text_check"
    stored = {key: value for key, value in asdict(page).items() if key not in derived}
    machine = {key: getattr(run, key) for key in ("device", "provider", "precision")}
    return json.dumps({"page": stored, "run": machine})


def load_record(text: str, plan: Plan) -> tuple[PageResult, Run]:
    stored = json.loads(text)
    page: dict[str, Any] = stored["page"]
    page |= {"geometry": _GEOMETRY.validate_python(page["geometry"])}
    page |= {"source": plan.name, "warnings": tuple(page["warnings"])}
    return PageResult(**page), Run(plan.preset, plan.model_revision, **stored["run"])
