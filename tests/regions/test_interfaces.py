"""Reading in regions through the commands, with a tiny model that recites one box."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import vlmkit
from vlmkit.backends.local import LocalBackend
from vlmkit.geometry import TURNS, Box, Geometry
from vlmkit.regions.views import cropped

PROMPTS = {f"{kind}_prompt": f"Find {kind}." for kind in ("layout", "text", "table", "formula")}


@pytest.fixture(autouse=True)
def preset():
    fields = PROMPTS | {"extends": "hello-v2", "plain_prompt": "Read."}
    Path("presets").mkdir()
    Path("presets/boxes.toml").write_text("".join(f'{k} = "{v}"\n' for k, v in fields.items()))


def test_auto_means_regions_only_for_the_plain_prompt_and_the_page_s_own_text():
    def mode(name="granite-docling-v2", **changes):
        return vlmkit.load_preset(name, **changes).mode

    assert [mode(), mode(text="pdf"), mode(prompt="Other.", read="regions")] == ["regions"] * 3
    others = [mode(read="page"), mode(text="model"), mode(prompt="Other."), mode("smoldocling")]
    assert others == ["page"] * 4
    with pytest.raises(vlmkit.SetupError, match="needs layout_prompt"):
        mode("smoldocling", read="regions")


def test_raw_output_decodes_to_the_same_page_and_explain_foresees_its_image(
    run, pdf, reads_regions
):
    run("convert", pdf, "-p", "boxes", "-o", "a", "--to", "md,json,raw,overlay")
    run("decode", "a/report.page-1.raw.txt", "--source", pdf, "-o", "b", "--to", "md,json,raw")
    for name in ("report.md", "report.json", "report.page-1.raw.txt"):
        assert Path("a", name).read_bytes() == Path("b", name).read_bytes()
    (page,) = json.loads(Path("a/report.report.json").read_text())["pages"]
    assert (page["read"], page["doubts"], page["images"][0]["task"]) == ("regions", [], "layout")
    (plan,) = json.loads(run("explain", pdf, "-p", "boxes", "--json").out)
    assert plan.items() <= page.items()
    left, top, right, bottom = plan["crop"]
    sides = zip(plan["image_size"], (right - left, bottom - top), strict=True)
    assert plan["effective_scale"] == pytest.approx([a / b for a, b in sides], abs=1e-3)


@pytest.fixture
def reads_regions(monkeypatch):
    """The tiny model's one box is stretched over the image, so that it holds the page's word."""
    generate, box = (
        LocalBackend._generate,
        "".join(f'<location value="{v}"/>' for v in (0, 0, 511, 99)),
    )
    text = f"<doclang><text>{box}</text></doclang>"
    monkeypatch.setattr(LocalBackend, "_generate", lambda *a: replace(generate(*a), text=text))


def test_a_page_without_a_text_layer_is_read_whole():
    (page,) = vlmkit.convert(Image.effect_mandelbrot((99, 99), (-2, -1, 1, 1), 30), "boxes").pages
    assert (page.read, [task for task, _ in page.images]) == ("page", ["page"])


def test_a_damaged_or_mismatched_raw_file_is_named(run, pdf, reads_regions):
    run("convert", pdf, "-p", "boxes", "--to", "raw")
    raw = Path("vlmkit-output/report.page-1.raw.txt")
    assert "is of page 1" in run("decode", raw, "--source", pdf, "--pages", 2, status=2).err
    raw.write_text(raw.read_text()[:-40])
    assert "damaged" in run("decode", raw, "--source", pdf, status=2).err


@given(
    st.floats(0, 500),
    st.floats(0, 700),
    st.floats(1, 3000),
    st.floats(1, 3000),
    st.sampled_from(TURNS),
)
def test_a_crop_s_grid_maps_back_to_its_place_on_the_page(left, top, width, height, turn):
    page, box = (
        Geometry((4000, 5000), (1, 1), 2, turn=turn),
        Box(left, top, left + width, top + height),
    )
    view = cropped("table", "", box, page, 2.4, 512, "")
    geometry = view.geometry
    (x, y), (across, down) = geometry.effective_scale, geometry.upright_size
    assert (x, across % 512, down % 512) == (pytest.approx(y), 0, 0)
    assert box.within(geometry.window) == pytest.approx(box)
    corner = geometry.page_to_grid(box, 10**6)
    assert (corner[0] * across / 1e6, corner[1] * down / 1e6) == pytest.approx(
        view.corners[0], abs=0.1
    )
    assert geometry.grid_to_page(corner, 10**6) == pytest.approx(box, abs=0.1)
