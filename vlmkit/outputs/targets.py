"""Which files are converted, and where their outputs go."""

import logging
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from vlmkit.errors import SetupError
from vlmkit.pages.source import SUFFIXES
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


def plan_targets(
    inputs: Iterable[Path], folder: Path, formats: Sequence[str]
) -> dict[Path, Target]:
    stems = name_outputs(find_inputs(inputs), folder)
    targets = {file: Target(stem, formats) for file, stem in stems.items()}
    try:
        # Better found out now than after the pages have been read.
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise SetupError(f"cannot write to the folder {folder}: {error.strerror}") from error
    return targets


def find_inputs(inputs: Iterable[Path]) -> dict[Path, Path]:
    """Each file once, with its path below the folder that it was found in."""
    found: dict[Path, tuple[Path, Path]] = {}
    for given in inputs:
        files = list(_walk(given)) if given.is_dir() else [given]
        if not files:
            raise SetupError(f"{given} holds no PDFs or images")
        for file in files:
            below = Path(file.name) if file == given else file.relative_to(given)
            found.setdefault(file.resolve(), (file, below))
    return dict(found.values())


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or _is_output(path):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _walk(path)
        elif path.suffix.lower() in SUFFIXES:
            yield path
        else:
            log.info("%s: skipped, as it is not a PDF or an image", path)


def _is_output(path: Path) -> bool:
    """Whether it is named like an output of a report that lies beside it."""
    match = _OUTPUT.fullmatch(path.name)
    return bool(match and path.with_name(match[1] + REPORT).exists())


def name_outputs(inputs: dict[Path, Path], folder: Path) -> dict[Path, Path]:
    """A stem for each input, such that no two write the same file."""

    def claims(stem: Path) -> set[str]:
        # The JSON of "a.report.pdf" would be the report of "a.pdf". Some file systems ignore case.
        return {str(stem).casefold(), f"{stem}.report".casefold()}

    wanted = Counter(claim for below in inputs.values() for claim in claims(below.with_suffix("")))
    taken: set[str] = set()
    stems = {}
    for file, below in inputs.items():
        is_unique = all(wanted[claim] == 1 for claim in claims(below.with_suffix("")))
        stem, copy = below.with_suffix("") if is_unique else below, 1
        while claims(stem) & taken:
            copy += 1
            stem = below.with_name(f"{below.name}-{copy}")
        taken |= claims(stem)
        stems[file] = folder / stem
    return stems
