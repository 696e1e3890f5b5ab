"""References that a user supplies: a DoclingDocument or a Markdown file for each source."""

from dataclasses import dataclass
from pathlib import Path

from docling_core.types.doc import DoclingDocument
from lxml import html
from markdown_it import MarkdownIt
from pydantic import ValidationError

from vlmkit.comparison.elements import Element, elements_by_page
from vlmkit.errors import SetupError


@dataclass(frozen=True)
class Truth:
    pages: dict[int, list[Element]] | None = None
    text: str | None = None
    """Markdown has no pages, boxes, headers or footers, so only its words are compared."""


def load_truth(folder: Path, below: Path) -> Truth | None:
    """For the source `a.pdf`, from `a.pdf.json`, `a.json`, `a.pdf.md` or `a.md`."""
    stems = folder / below, folder / below.with_suffix("")
    files = (Path(f"{stem}{suffix}") for suffix in (".json", ".md") for stem in stems)
    if not (file := next(filter(Path.is_file, files), None)):
        return None
    try:
        content = file.read_text(encoding="utf-8-sig")
        if file.suffix == ".md":
            rendered = MarkdownIt().enable("table").render(content)
            return Truth(text=html.fromstring(f"<div>{rendered}</div>").text_content())
        document = DoclingDocument.model_validate_json(content)
    except (OSError, UnicodeDecodeError) as error:
        raise SetupError(f"cannot read {file} as UTF-8 text: {error}") from error
    except ValidationError as error:
        raise SetupError(f"{file} is not a DoclingDocument: {error.errors()[0]['msg']}") from error
    pages = elements_by_page(document)
    if not document.pages:
        return Truth(text=" ".join(element.text for page in pages.values() for element in page))
    return Truth(pages={page_no: pages[page_no] for page_no in document.pages})
