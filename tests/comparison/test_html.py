"""compare.html in headless Chromium."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import vlmkit
from scripts.random_checkpoint import write_checkpoint
from tests.support import DOCTAGS, LETTER, write_pdf
from vlmkit.comparison.html import render_html

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
HOSTILE = "</script><img/src=x/onerror=alert(1)><!--"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH")


@pytest.fixture
def browse():
    with sync_playwright() as playwright:
        quiet = "--disable-background-networking", "--disable-component-update", "--disable-quic"
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)
        page, complaints = browser.new_page(offline=True), []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("dialog", complaints.append)
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or complaints.append(r))

        def browse(file):
            page.goto(Path(file).absolute().as_uri())
            return page

        yield browse
        assert complaints == []


def test_the_page(browse, tmp_path):
    model = write_checkpoint(
        tmp_path / "model", "tiny", [*DOCTAGS[:4], f" {HOSTILE}", *DOCTAGS[4:]]
    )
    pdf = write_pdf(tmp_path / "<b>a&amp;.pdf", [LETTER] * 2, blank=[1])
    other = vlmkit.load_preset("hello", model_path=model, name="<i>other")
    comparison = vlmkit.compare(pdf, ["hello", other], output="out")

    page = browse("out/compare.html")
    assert page.locator("#pages span").all_inner_texts() == ["<b>a&amp;.pdf, 2", "<b>a&amp;.pdf, 1"]
    assert page.locator("#summary td").nth(0).inner_text() == "1. hello"
    assert page.locator("#plot circle").count() == 2
    assert page.evaluate("document.getElementById('picture').naturalHeight") == 1300

    box = page.locator("#boxes button[title='<i>other: text']")
    sheet, place = page.locator("#sheet").bounding_box(), box.bounding_box()
    assert (place["x"] - sheet["x"]) / sheet["width"] == pytest.approx(0.1, abs=0.002)
    assert place["height"] / sheet["height"] == pytest.approx(0.1, abs=0.002)
    box.click()
    assert page.locator("#detail ins").all_inner_texts() == [HOSTILE]
    assert (page.locator("img").count(), page.locator("i").count()) == (1, 0)

    page.get_by_label("<i>other").uncheck()
    assert page.locator("#boxes button").count() == 2
    page.locator("#pages button").last.click()
    assert page.locator("#boxes button").count() == 0

    Path("long.html").write_text(render_html(replace(comparison, pages=comparison.pages * 250)))
    page = browse("long.html")
    assert (page.locator("#pages button").count(), page.locator("img").count()) == (500, 1)
