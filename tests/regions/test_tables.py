"""The model proposes a table's grid, and the words' places decide what is in it."""

import pytest

from tests.markup.support import grid
from tests.regions.support import Page, read

ROWS = [
    ["Item", "Spring", "Summer", "Autumn"],
    ["Rent", "4410.30", "", "120.00"],
    ["Heating", "", "87.15", "120.00"],
    ["Water rates", "905.40", "33.60", ""],
    ["Postage", "12.75", "18.20", "61.95"],
    ["Travel", "301.10", "742.85", "96.45"],
]


@pytest.fixture(autouse=True)
def without_geometry(monkeypatch):
    """A table as plain as this one would need no model."""
    monkeypatch.setattr("vlmkit.proof.page.find_lattice", lambda *arguments: None)


def changed(*edits):
    rows = [list(row) for row in ROWS]
    for row, column, text in edits:
        rows[row][column] = text
    return rows


def convert(rows):
    page = Page()
    page.top = 160
    for row in ROWS:
        page.write(row[0], step=0)
        for edge, text in zip((200, 280, 360), row[1:], strict=True):
            page.drawRightString(edge, 800 - page.top, text)
        page.top += 15
    cells = ("".join(f"<fcel/>{text}" if text else "<ecel/>" for text in row) for row in rows)
    regions = [("text", (45, 85, 560, 120)), ("table", (45, 148, 365, 242))]
    return read(page.done(), regions, table=f"<table>{'<nl/>'.join(cells)}<nl/></table>")[0]


SLIPS = {
    "none": ROWS,
    "a lost digit": changed((1, 1, "440.30")),
    "an invented figure": changed((2, 1, "55.00")),
    "a lost figure": changed((4, 2, "")),
    "the wrong column": changed((2, 1, "87.15"), (2, 2, "")),
    "figures a row up": changed((2, 1, "905.40"), (3, 1, "12.75"), (4, 1, "301.10"), (5, 1, "")),
    "figures a column left": changed(
        (2, 1, "87.15"), (2, 2, ""), (3, 1, "33.60"), (3, 2, ""), (4, 1, "18.20"), (4, 2, "")
    ),
    "a dropped row": ROWS[:3] + ROWS[4:],
    "a dropped last row": ROWS[:-1],
    "a repeated row": ROWS[:4] + ROWS[3:],
    "a dropped column": [[*row[:2], row[3]] for row in ROWS],
    "a dropped last column": [row[:3] for row in ROWS],
    "a header one column off": [["Item", "Spring", "", "Summer Autumn"], *ROWS[1:]],
}


@pytest.mark.parametrize("slip", SLIPS)
def test_the_model_s_slips_are_mended(slip):
    page = convert(SLIPS[slip])
    (table,) = page.document.tables
    assert (grid(table.data), page.status) == (ROWS, "ok")
    assert table.data.grid[1][1].bbox.as_tuple() == pytest.approx((160, 167, 200, 175), abs=1.5)


def test_a_missing_column_that_no_gutter_shows_is_a_doubt_that_loses_no_figure(monkeypatch):
    monkeypatch.setattr("vlmkit.proof.page.mend_columns", lambda table: table)
    page = convert([[*row[:2], row[3]] for row in ROWS])
    assert (page.status, page.doubts[0].reason) == ("partial", "table")
    assert "742.85" in str(grid(page.document.tables[0].data))


def test_a_grid_of_other_words_has_the_page_read_whole():
    assert convert([["a", "b"], ["c", "d"]]) is None


def test_a_heading_spans_the_columns_that_its_rule_does():
    page = Page()
    page.top = 160
    page.write("Warm", left=205)
    page.stroke(150, 282, -3)
    for row in ROWS:
        page.write(row[0], step=0)
        for edge, text in zip((200, 280, 360), row[1:], strict=True):
            page.drawRightString(edge, 800 - page.top, text)
        page.top += 15
    cells = ("".join(f"<fcel/>{text}" if text else "<ecel/>" for text in row) for row in ROWS)
    table = f"<table><ecel/><ecel/><ched/>Warm<lcel/><nl/>{'<nl/>'.join(cells)}<nl/></table>"
    regions = [("text", (45, 85, 560, 120)), ("table", (45, 148, 365, 256))]
    header = read(page.done(), regions, table=table)[1].splitlines()[2]
    names = [name.strip() for name in header.split("|")[2:-1]]
    assert names == ["Warm - Spring", "Warm - Summer", "Autumn"]
