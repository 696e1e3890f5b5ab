"""Which files are converted, and where their outputs go."""

import logging
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from vlmkit.errors import InputError, SetupError
from vlmkit.pages.source import SUFFIXES, is_convertible
from vlmkit.validation import suggest

log = logging.getLogger(__name__)

DOCUMENT_SUFFIXES = {
    "md": ".md",
    "json": ".json",
    "html": ".html",
    "text": ".txt",
    "doctags": ".doctags",
    "doclang": ".doclang",
}
FORMATS = (*DOCUMENT_SUFFIXES, "raw", "overlay", "images")
REPORT = ".report.json"

_SUFFIXES = "|".join(map(re.escape, [REPORT, *DOCUMENT_SUFFIXES.values(), ".pictures"]))
_OUTPUT = re.compile(rf"(.+?)(?:{_SUFFIXES}|\.page-\d+(?:\.overlay)?\.png|\.page-\d+\.raw\.txt)")


@dataclass(frozen=True)
class Target:
    """A source's outputs are named by adding suffixes to `stem`."""

    stem: Path
    formats: Sequence[str] = ("md", "json")

    def __post_init__(self) -> None:
        for name in self.formats:
            if name not in FORMATS:
                raise SetupError(f"{name!r} is not an output format. {suggest(name, FORMATS)}")

    def file(self, suffix: str) -> Path:
        return self.stem.parent / (self.stem.name + suffix)

    def main_files(self) -> list[Path]:
        """The files that hold the whole document, then the report."""
        suffixes = [DOCUMENT_SUFFIXES[name] for name in self.formats if name in DOCUMENT_SUFFIXES]
        return [self.file(suffix) for suffix in (*suffixes, REPORT)]


def check_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise SetupError(f"cannot write to the folder {folder}: {error.strerror}") from error


def stem_choices(path: Path) -> Iterator[Path]:
    """Stems for a source's outputs, best first: a, a.pdf, a.pdf-2 and so on."""
    # A name that is not Unicode could not be linked to from Markdown.
    path = path.with_name(
        path.name.encode(errors="backslashreplace").decode().replace("\\udc", "%")
    )
    yield from (path.with_suffix(""), path)
    yield from (path.with_name(f"{path.name}-{copy}") for copy in count(2))


def find_inputs(inputs: Iterable[Path]) -> dict[Path, Path]:
    """Each file once, with its path below the folder that it was found in."""
    found: dict[Path, tuple[Path, Path]] = {}
    for given in inputs:
        files = list(walk(given, _is_misnamed)) if given.is_dir() else [given]
        if not files:
            raise SetupError(f"{given} holds no PDFs or images")
        for file in files:
            below = Path(file.name) if file == given else file.relative_to(given)
            found.setdefault(file.resolve(), (file, below))
    return dict(found.values())


def walk(folder: Path, also: Callable[[Path], bool]) -> Iterator[Path]:
    """A folder's PDFs and images, without hidden files and vlmkit's own outputs.

    `also` decides on files with other extensions.
    """
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"cannot list {folder}: {error.strerror}") from error
    for path in paths:
        if path.name.startswith(".") or _is_output(path):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from walk(path, also)
        elif path.suffix.lower() in SUFFIXES or also(path):
            yield path


def _is_misnamed(path: Path) -> bool:
    if not (is_wanted := is_convertible(path)):
        log.info("%s: skipped, as it is not a PDF or an image", path)
    return is_wanted


def _is_output(path: Path) -> bool:
    """Whether it is named like an output of a report that lies beside it."""
    match = _OUTPUT.fullmatch(path.name)
    return bool(match and path.with_name(match[1] + REPORT).exists())
