import numpy as np
import pypdfium2
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image
from pydantic import SecretStr

from tests.support import A4, write_pdf
from vlmkit import InputError, SetupError
from vlmkit.geometry import Box, Sizing
from vlmkit.pages.source import Selection, Source


def render(path, sizing=None, page_no=1, password=None):
    with Source(path.name, path, password and SecretStr(password)).open() as pages:
        planned = pages.plan(page_no, sizing or Sizing(1))
        page = pages.render(page_no, sizing or Sizing(1))
    assert planned == page.geometry
    assert page.image.size == page.geometry.image_size
    return page


def is_red(image):
    return np.abs(np.median(np.asarray(image), axis=(0, 1)) - (255, 0, 0)).max() < 30


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.floats(0.3, 3), st.none() | st.integers(200, 2000))
def test_a_crop_shows_its_box_at_any_scale(tmp_path, scale, max_size):
    page = render(write_pdf(tmp_path / "a.pdf", [A4]), Sizing(scale, max_size))
    rows, columns = np.nonzero((np.asarray(page.image) == (255, 0, 0)).all(axis=2))
    found = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    box = Box(0.2, 0.5, 0.4, 0.6).scaled(*A4)
    assert page.geometry.page_to_pixels(box) == pytest.approx(found, abs=1.01)
    assert is_red(page.crop(box))


def test_a_rotated_page_is_as_a_viewer_shows_it(pdf, tmp_path):
    document = pypdfium2.PdfDocument(pdf)
    document[0].set_rotation(90)
    document.save(tmp_path / "turned.pdf")
    page = render(tmp_path / "turned.pdf")
    assert page.geometry.page_size == (792, 612)
    assert is_red(page.crop(Box(0.4, 0.2, 0.5, 0.4).scaled(792, 612)))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_orientation(tmp_path, suffix):
    stored = Image.new("RGB", (80, 40), "white")
    stored.paste("red", (0, 0, 20, 20))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    stored.save(tmp_path / f"a.{suffix}", exif=exif)
    page = render(tmp_path / f"a.{suffix}")
    assert page.geometry.page_size == (40, 80)
    assert is_red(page.crop(Box(20, 0, 40, 20)))


@pytest.mark.parametrize(
    ("mode", "paper", "ink"),
    [
        ("1", 1, 0),
        ("I;16", 65535, 1000),
        ("RGBA", (0, 0, 0, 0), (0, 0, 0, 255)),
        ("CMYK", (0, 0, 0, 0), (0, 0, 0, 255)),
    ],
)
def test_every_mode_is_black_ink_on_white(tmp_path, mode, paper, ink):
    image = Image.new(mode, (20, 20), paper)
    image.putpixel((5, 5), ink)
    image.save(tmp_path / "WRONG.PDF", "TIFF")
    shown = render(tmp_path / "WRONG.PDF").image
    assert shown.getpixel((0, 0)) == (255, 255, 255)
    assert max(shown.getpixel((5, 5))) < 10


def test_a_tiff_with_several_pages(tmp_path):
    first, second = Image.new("L", (10, 20)), Image.new("L", (30, 40))
    first.save(tmp_path / "a.tif", save_all=True, append_images=[second])
    assert Source("a", tmp_path / "a.tif").page_numbers(Selection()) == [1, 2]
    assert render(tmp_path / "a.tif", page_no=2).geometry.page_size == (30, 40)


def test_blank_pages(tmp_path):
    pdf = write_pdf(tmp_path / "a.pdf", [A4, A4], blank=[2])
    assert [render(pdf, page_no=number).is_blank for number in (1, 2)] == [False, True]


def test_passwords(tmp_path):
    pdf = write_pdf(tmp_path / "a.pdf", encrypt="open")
    assert not render(pdf, password="open").is_blank
    for password, message in [(None, "set --password"), ("shut", "password is wrong")]:
        with pytest.raises(InputError, match=message):
            render(pdf, password=password)


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "No such file"), (b"", "empty"), (b"hello", "not a PDF"), (b"%PDF-1.7\n", "damaged")],
)
def test_files_that_cannot_be_read(tmp_path, content, message):
    if content is not None:
        (tmp_path / "a.pdf").write_bytes(content)
    with pytest.raises(InputError, match=message):
        render(tmp_path / "a.pdf")


def test_page_selection():
    assert [n for n in range(1, 12) if n in Selection("2-3, 7,10-")] == [2, 3, 7, 10, 11]
    for wrong in ("0", "3-1", "a", "", "1,,2", "-2"):
        with pytest.raises(SetupError, match="ranges like"):
            Selection(wrong)
