"""A scan takes the same path, with the OCR reader's words. The model confirms their figures."""

from pathlib import Path

import pypdfium2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.markup.support import grid
from tests.regions.support import PROSE, Page, read
from tests.regions.test_lattice import draw
from tests.regions.test_tables import ROWS, SLIPS
from vlmkit.geometry import Box
from vlmkit.markup.runs import Run
from vlmkit.pages.tilt import Tilt
from vlmkit.proof.alignment import Chunk
from vlmkit.proof.detection import detect_lines
from vlmkit.proof.scan import is_legible
from vlmkit.proof.scan_witnesses import ScanWitnesses, _mends_look_alikes
from vlmkit.raw import Scan, ScanWord

TEXT = " ".join(PROSE)


def scan(page, tilt=0):
    image = pypdfium2.PdfDocument(page.done())[0].render(scale=2.5).to_pil()
    image.rotate(-tilt, 3, fillcolor="white").save("scan.pdf", resolution=180)
    return Path("scan.pdf")


def echo(old="", new=""):
    return lambda view: f"<text>{view.text.replace(old, new)}</text>"


def test_only_the_figure_is_read_twice():
    page, markdown, views = read(scan(Page()), text=echo())
    assert (markdown, page.status, page.read) == (f"{TEXT}\n", "ok", "regions")
    assert [view.text for view in views] == ["", "where 1,250 tonnes"]


def test_a_tilted_page_is_levelled_and_its_boxes_lie_on_the_tilted_text():
    page, markdown, _ = read(scan(Page(), 3), [("text", (48, 88, 440, 118))], text=echo())
    assert (markdown, page.status) == (f"{TEXT}\n", "ok")
    box = page.document.texts[0].prov[0].bbox.as_tuple()
    assert box == pytest.approx((63, 75, 456, 126), abs=2)


@pytest.mark.parametrize(("closer", "status"), [("1,250", "ok"), ("1,280", "partial")])
def test_a_disputed_figure_gets_a_closer_look(closer, status):
    answers = {"text": echo("1,250", "1,280"), "recheck": echo("1,250", closer)}
    page, markdown, views = read(scan(Page()), **answers)
    assert (views[-1].task, page.status, closer in markdown) == ("recheck", status, True)
    assert views[-1].geometry.effective_scale > views[-2].geometry.effective_scale


def test_a_script_that_the_ocr_reader_lacks_has_the_page_read_whole():
    hebrew = "<text>\u05d1\u05d9\u05d5\u05dd 1,250 \u05e1\u05d5\u05e3</text>"
    assert read(scan(Page()), text=hebrew)[0] is None


@pytest.mark.parametrize("slip", ["a lost digit", "figures a row up", "a dropped row"])
def test_the_model_s_slips_in_a_table_are_mended(slip):
    page, regions = draw(ROWS)
    cells = ("".join(f"<fcel/>{t}" if t else "<ecel/>" for t in row) for row in SLIPS[slip])
    table = f"<table>{'<nl/>'.join(cells)}<nl/></table>"
    result, _, _ = read(scan(page), regions, table=table, text=echo(), recheck=echo())
    assert (grid(result.document.tables[0].data), result.status) == (ROWS, "ok")


@given(st.floats(-20, 20), st.floats(300, 500), st.floats(300, 500), st.floats(1, 200))
def test_a_box_comes_back_from_the_tilted_page(degrees, left, top, width):
    tilt, box = Tilt(degrees, (1000, 1000)), Box(left, top, left + width, top + width / 3)
    assert tilt.from_page(tilt.to_page(box)) == pytest.approx(box)


def test_code_keeps_its_lines_and_underscores():
    page, lines = (
        Page(prose=PROSE * 3),
        ["x_1 = step(x_0) OR MASK_LOW", "x_2 = step(x_1) OR MASK_HIGH"],
    )
    for line in lines:
        page.write((line, "Courier", 11, 0))
    latex = "<text><formula>x_{1}=step(x_{0}) x_{2}=step(x_{1})</formula></text>"
    regions = [("text", (45, 85, 560, 173)), ("code", (45, 174, 300, 202))]

    def answer(view):
        return latex if "step" in view.text else echo()(view)

    _, markdown, _ = read(scan(page), regions, text=answer, recheck=echo())
    assert markdown.endswith("```\n{}\n{}\n```\n".format(*lines))


def test_long_unsure_words_do_not_have_a_page_read_whole():
    def word(text, probability):
        return ScanWord(text, Box(0, 0, 1, 1), 1, 10, probability)

    sure = [word("plain", 1)] * 100
    assert is_legible(Scan(0, (*sure, word("a" * 60, 0.5))))
    assert not is_legible(Scan(0, (*sure, *[word("a" * 5, 0.5)] * 12)))


def test_the_model_may_mend_an_unsure_word_but_not_drop_a_sure_one(monkeypatch):
    def is_sure(self, words):
        return all(word.text != "quartz" for word in words)

    monkeypatch.setattr(ScanWitnesses, "is_sure", is_sure)
    answers = dict.fromkeys(["text", "recheck"], echo("quartz and", "quarts"))
    page, _, _ = read(scan(Page()), **answers)
    assert [doubt.readings for doubt in page.doubts] == [("quarts", "quartz and")]


@pytest.mark.parametrize("written", ["<formula>v_{2}(x)</formula>", "v_{2}(x)"])
def test_inline_latex_is_a_formula_with_or_without_its_tag(written):
    page = Page()
    page.write("Given some weights v2(x) we sum them.")
    result, markdown, _ = read(scan(page), text=echo("v2(x)", written))
    assert ("weights $v_{2}(x)$ we" in markdown, result.status) == (True, "ok")


def test_a_word_wider_than_a_sheet_wraps_and_keeps_the_page_s_spaces():
    page, path = Page(), "/usr/share/doc/release-2024/notes/chapter-seven/the-long-summary.txt"
    page.write(f"See {path} first.")
    result, markdown, views = read(scan(page), text=echo("chapter", "chap ter"))
    assert (f"See {path} first." in markdown, result.status) == (True, "ok")
    assert [view.geometry.image_size for view in views] == [(512, 512)] * 2


def test_typewriter_words_are_not_split_at_narrow_letters():
    page, line = Page(), "Call avail_out or BZ_CONFIG_ERROR with libpthread.so loaded."
    page.write((line, "Courier", 10, 0))
    assert line in read(scan(page), text=echo())[1].replace("\\", "")


@pytest.mark.parametrize(
    ("printed", "written", "is_mended"),
    [
        ("fu11", "full", True),
        ("1ibc.so", "libc.so", True),
        ("10", "lo", False),
        ("b10", "b1o", False),
    ],
)
def test_only_inside_a_word_is_a_digit_taken_for_a_like_letter(printed, written, is_mended):
    assert _mends_look_alikes(Chunk([], printed, [Run(written)], None, None)) == is_mended


def test_the_model_restores_a_space_that_the_ocr_reader_missed():
    page = Page()
    page.write("The item Fuel861 was paid.")
    assert "item Fuel 861 was" in read(scan(page), text=echo("Fuel861", "Fuel 861"))[1]


@pytest.mark.parametrize("degrees", [0, 0.6, -1])
def test_a_slight_tilt_shows_in_a_page_of_short_figures(degrees):
    page = Page(prose=[])
    for row in range(20):
        for column in range(6):
            page.write(f"{row * 37 + column}.25", left=50 + 85 * column, step=16 * (column == 5))
    image = pypdfium2.PdfDocument(scan(page, degrees))[0].render(scale=3).to_pil()
    assert detect_lines(image)[1] == pytest.approx(degrees, abs=0.12)
