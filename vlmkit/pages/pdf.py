"""PDF files, through PDFium. It is not thread-safe, so the worker calls it in helper processes."""

from pathlib import Path

import pypdfium2
from pypdfium2.raw import FPDF_ERR_PASSWORD

from vlmkit.errors import InputError
from vlmkit.geometry import Geometry, Sizing
from vlmkit.pages.page import PageImage

LINE_END_HYPHEN = "\ufffe"


class PdfPages:
    def __init__(self, path: Path, password: str | None) -> None:
        try:
            self._pdf = pypdfium2.PdfDocument(path, password=password)
        except pypdfium2.PdfiumError as error:
            if error.err_code != FPDF_ERR_PASSWORD:
                raise InputError("the PDF is damaged or cut short") from error
            hint = "the password is wrong" if password else "set --password or VLMKIT_PASSWORD"
            raise InputError(f"the PDF is encrypted: {hint}") from error
        self._pdf.init_forms()  # without this, filled fields render blank

    def __len__(self) -> int:
        return len(self._pdf)

    def plan(self, page_no: int, sizing: Sizing) -> Geometry:
        return sizing.plan(self._page(page_no).get_size(), is_image=False)

    def render(self, page_no: int, sizing: Sizing) -> PageImage:
        page = self._page(page_no)
        scale, limit = sizing.fit(page.get_size(), is_image=False)
        image = page.render(scale=scale).to_pil().convert("RGB")
        return PageImage(image, Geometry(page.get_size(), image.size, sizing.scale, limit))

    def text(self, page_no: int) -> str:
        text: str = self._page(page_no).get_textpage().get_text_range()
        return text.replace(LINE_END_HYPHEN, "")

    def close(self) -> None:
        self._pdf.close()

    def _page(self, page_no: int) -> pypdfium2.PdfPage:
        try:
            return self._pdf[page_no - 1]
        except pypdfium2.PdfiumError as error:
            raise InputError(f"page {page_no} is damaged") from error
