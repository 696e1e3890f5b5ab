"""Formulas come from the text layer's fonts and places, and the model only confirms them."""

import random
from pathlib import Path

import pikepdf
import pytest
import reportlab
from reportlab.pdfbase.pdfmetrics import registerFont, stringWidth
from reportlab.pdfbase.ttfonts import TTFont

from tests.regions.support import BODY, PROSE, Page, read
from vlmkit import load_preset
from vlmkit.finish.page import finish
from vlmkit.geometry import Box
from vlmkit.markup.syntax import SYNTAXES
from vlmkit.pages.source import Source
from vlmkit.pages.tex_fonts import extension_character, maths_font
from vlmkit.proof import glyphs
from vlmkit.proof.latex import parses
from vlmkit.raw import Answer, RawPage

for name, file in {"roman": "Vera.ttf", "maths": "VeraIt.ttf"}.items():
    registerFont(TTFont(name, Path(reportlab.__file__).parent / "fonts" / file))
DISPLAY = ("formula", (45, 135, 560, 215))
ABOVE = ("text", (45, 85, 560, 120))


class Text:
    """This and the next three set formulas as TeX would. `set` only measures without a page."""

    def __init__(self, text, latex=None, space=0):
        self.text, self.latex, self.space = text, latex or text, space
        self.font = "maths" if text.isalpha() and not latex else "roman"

    def set(self, page, x, y, size):
        if page:
            page.setFont(self.font, size)
            page.drawString(x + self.space * size, y, self.text)
        return stringWidth(self.text, self.font, size) + 2 * self.space * size


class Row:
    def __init__(self, *parts):
        self.parts = [Text(part) if isinstance(part, str) else part for part in parts]
        self.latex = "".join(part.latex for part in self.parts)

    def set(self, page, x, y, size):
        width = 0
        for part in self.parts:
            width += part.set(page, x + width, y, size)
        return width


class Scripts:
    def __init__(self, base, lower=None, upper=None):
        self.base = Row(base)
        given = (("_", -0.25, lower), ("^", 0.42, upper))
        self.scripts = [(mark, rise, Row(part)) for mark, rise, part in given if part]
        self.latex = self.base.latex + "".join(f"{m}{{{s.latex}}}" for m, _, s in self.scripts)

    def set(self, page, x, y, size):
        width = self.base.set(page, x, y, size) + 0.05 * size
        return width + max(
            script.set(page, x + width, y + rise * size, 0.7 * size)
            for _, rise, script in self.scripts
        )


class Fraction:
    def __init__(self, above, below):
        self.parts = Row(above), Row(below)
        self.latex = r"\frac{%s}{%s}" % tuple(part.latex for part in self.parts)  # noqa: UP031

    def set(self, page, x, y, size):
        widths = [part.set(None, 0, 0, 0.7 * size) for part in self.parts]
        left, width = x + 0.12 * size, max(widths)
        for part, own, rise in zip(self.parts, widths, (0.5, -0.45), strict=True):
            part.set(page, left + (width - own) / 2, y + rise * size, 0.7 * size)
        if page:
            page.rect(left, y + 0.24 * size, width, 0.04 * size, stroke=0, fill=1)
        return width + 0.24 * size


def sign(text):
    return Text(text, space=0.25)


def done(page):
    """With the italic font named as TeX's for formulas."""
    with pikepdf.open(pdf := page.done(), allow_overwriting_input=True) as file:
        for font in file.pages[0].Resources.Font.values():
            if "Oblique" in str(font.BaseFont):
                font.BaseFont = pikepdf.Name.CMMI10
        file.save(pdf)
    return pdf


def sentence(formula, before="It holds that ", after=", as was shown before."):
    page = Page()
    parts = Text(before, before), formula, Text(after, after)
    Row(*parts).set(page, 50, page.height - 135, 11)
    return done(page)


def display(*rows, number=""):
    page = Page()
    for index, row in enumerate(rows):
        row.set(page, 200, page.height - 160 - 26 * index, 12)
    Text(number or " ").set(page, 500, page.height - 160, 12)
    return done(page)


@pytest.fixture
def unproven(monkeypatch):
    """Each character that the OCR reader is to fail on, with what it sees. Others are proven."""
    seen = {}
    glyphs._proofs.clear()
    monkeypatch.setattr(
        glyphs, "prove_codes", lambda *call: {c: seen[c[1]] for c in call[-1] if c[1] in seen}
    )
    return seen


def random_formula(chance):
    def simple():
        return chance.choice([*"abkmxn", "2", "37"])

    def term():
        inner = Row(simple(), "+", simple())
        return chance.choice(
            [
                Text(chance.choice("xyk")),
                Scripts("x", upper=inner),
                Scripts("a", simple(), simple()),
                Scripts("m", lower=Scripts("k", upper="2")),
                Fraction(inner, simple()),
                Fraction(simple(), Scripts("n", upper="2")),
                Row("f", "(", "x", ")"),
            ]
        )

    return Row("y", sign("="), term(), sign("+"), term(), sign("="), term())


@pytest.mark.parametrize("seed", range(12))
def test_a_formula_is_read_from_its_places_with_no_crop(seed, unproven):
    formula = random_formula(random.Random(seed))
    assert parses(formula.latex)
    page, markdown, views = read(sentence(formula))
    assert f"that ${formula.latex}$, as was" in markdown
    assert (page.status, len(views)) == ("ok", 1)
    page, markdown, views = read(display(formula, number="(4)"), [ABOVE, DISPLAY])
    assert f"$${formula.latex} \\qquad (4)$$" in markdown
    assert (page.status, len(views)) == ("ok", 1)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("Take the ", "-th one.", "Take the $n$-th one."),
        ("Take the ", "th one.", "Take the $n$th one."),
        ("Take a size (", ") first.", "Take a size ($n$) first."),
        ("See Figure 3 for ", ". Then stop.", "See Figure 3 for $n$. Then stop."),
    ],
)
def test_prose_beside_a_formula_stays_prose(before, after, expected, unproven):
    assert expected in read(sentence(Text("n"), before, after))[1]


def test_italic_prose_is_no_formula(unproven):
    page = Page()
    page.write("We saw ", ("E. coli", "Helvetica-Oblique", 11, 0), " in a third of them.")
    assert "$" not in read(page.done())[1]


def test_the_lines_of_a_display_are_kept_apart(unproven):
    rows = (Row(letter, sign("="), Scripts("k", upper="2")) for letter in "xy")
    expected = r"\begin{aligned}&x=k^{2} \\ &y=k^{2}\end{aligned}"
    assert expected in read(display(*rows), [ABOVE, DISPLAY])[1]


def test_a_matrix_goes_to_the_model(unproven):
    rows = (Row(a, Text("", " ", space=1), b) for a, b in ("ab", "kn"))
    latex = r"\begin{matrix}a&b\\k&n\end{matrix}"
    answer = f"<formula><![CDATA[{latex}]]></formula>"
    page, markdown, _ = read(display(*rows), [ABOVE, DISPLAY], formula=answer)
    assert (latex in markdown, page.status) == (True, "ok")


@pytest.mark.parametrize(
    ("seen", "written", "expected", "status"),
    [
        ("", "x=7", "x=7", "ok"),  # the model confirms the file
        ("1", "x=1", "x=1", "ok"),  # both readers outvote it
        ("", "x=1", "x=7", "partial"),
        ("4", "x=1", "x=7", "partial"),
        ("", "x=", "x=7", "partial"),
    ],
)
def test_an_unproven_symbol_needs_two_witnesses(seen, written, expected, status, unproven):
    unproven["7"] = seen
    pdf = sentence(Row("x", sign("="), "7"))
    page, markdown, _ = read(pdf, [BODY], formula=f"<formula>{written}</formula>")
    assert (f"that ${expected}$," in markdown, page.status) == (True, status)


def test_tex_s_fonts_are_known_by_name_and_its_large_symbols_by_code():
    names = "ABCDEF+CMEX10", "CMSY7", "rtxmi", "MSBM10", "CMR10", "Eurostile", "Times-Italic"
    assert [*map(maths_font, names)] == [
        "extension",
        "symbols",
        "letters",
        "blackboard",
        *[None] * 3,
    ]
    assert "".join(map(extension_character, b"\0\1PXZp")) == "()\u2211\u2211\u222b\u221a"


def test_a_name_with_a_drawn_underscore_is_no_formula(unproven):
    page = Page()
    italic = "Helvetica-Oblique", 11, 0
    (_, left), (right, _) = page.write(("Set a size", *italic), ("  t", *italic), (" x", *italic))[
        :2
    ]
    page.stroke(left + 1, right + 5, -0.5)
    assert "$" not in read(page.done())[1]


def test_a_wrong_inline_formula_is_a_doubt_where_the_model_s_text_is_kept():
    pdf = sentence(Row("x", sign("="), "7"))
    preset = load_preset("granite-docling-v2", text="model")
    text = " ".join([*PROSE, "It holds that x = 1, as was shown before."])
    geometry = preset.sizing.plan((600, 800), is_image=False)
    element = SYNTAXES["doclang"].element("text", geometry.page_to_grid(Box(*BODY[1]), 512), text)
    raw = RawPage(1, geometry, (Answer(preset.prompt, geometry, f"<doclang>{element}</doclang>"),))
    page = finish(raw, Source(pdf.name, pdf), preset)
    assert (page.status, [doubt.reason for doubt in page.doubts]) == ("partial", ["figure"])
