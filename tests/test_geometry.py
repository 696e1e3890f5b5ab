import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import A4, LETTER
from vlmkit.geometry import MAX_PIXELS, Box, Sizing

page_sizes = st.tuples(st.floats(3, 14400), st.floats(3, 14400))
sizings = st.builds(Sizing, st.floats(0.05, 20), st.none() | st.integers(1, 8000))
grid_sizes = st.integers(2, 2000)
fractions = st.tuples(*[st.floats(0, 1)] * 4)


@pytest.mark.parametrize(
    ("page", "sizing", "image", "effective", "limit"),
    [
        (A4, Sizing(2.0), (1191, 1684), (2.0007, 2.0003), None),
        (LETTER, Sizing(2.0, 1024), (792, 1024), (1.2941, 1.2929), "max_size"),
        (LETTER, Sizing(2.0, 1584), (1224, 1584), (2, 2), None),
    ],
)
def test_known_pages(page, sizing, image, effective, limit):
    geometry = sizing.plan(page, is_image=False)
    assert (geometry.image_size, geometry.limited_by) == (image, limit)
    assert geometry.effective_scale == pytest.approx(effective, abs=1e-4)


def test_scale_never_enlarges_an_image():
    geometry = Sizing(2.0, 2048).plan((800, 600), is_image=True)
    assert (geometry.image_size, geometry.limited_by) == ((800, 600), "source")


@given(page_sizes, sizings)
def test_images_keep_within_their_limits(page, sizing):
    width, height = sizing.plan(page, is_image=False).image_size
    assert 1 <= min(width, height) <= max(width, height) <= (sizing.max_size or math.inf)
    assert (width - 1) * (height - 1) <= MAX_PIXELS


@given(page_sizes, sizings, sizings, grid_sizes, fractions)
def test_no_scale_moves_a_box(page, sizing, images, grid_size, corners):
    cells = tuple(round(fraction * grid_size) for fraction in corners)
    box = sizing.plan(page, is_image=False).grid_to_page(cells, grid_size)
    assert box == pytest.approx([c / grid_size * s for c, s in zip(cells, page * 2, strict=True)])

    shown = images.plan(page, is_image=False)
    pixels = [c / grid_size * s for c, s in zip(cells, shown.image_size * 2, strict=True)]
    assert shown.page_to_pixels(box) == pytest.approx(pixels)


@given(page_sizes, sizings, grid_sizes, fractions)
def test_encoding_then_decoding_is_within_one_cell(page, sizing, grid_size, corners):
    geometry, box = sizing.plan(page, is_image=False), Box(*corners).scaled(*page)
    cells = geometry.page_to_grid(box, grid_size)
    assert all(0 <= cell < grid_size for cell in cells)
    for found, true, side in zip(
        geometry.grid_to_page(cells, grid_size), box, page * 2, strict=True
    ):
        assert abs(found - true) <= side / grid_size * (1 + 1e-9)
