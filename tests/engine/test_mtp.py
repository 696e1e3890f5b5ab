"""MTP layers, on a tiny random model. How often they are right is tested on the real one."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import vlmkit
from vlmkit.engine.device import choose_device
from vlmkit.engine.layout import Chunk
from vlmkit.engine.mtp import Mtp
from vlmkit.models.library import Library, Model

RANDOM = np.random.default_rng(0)
TOKENS = RANDOM.integers(0, 256, (2, 60)).tolist()
STATES = RANDOM.standard_normal((2, 60, 128), np.float32)


@pytest.fixture
def mtp():
    settings = vlmkit.Settings()
    model = Model(vlmkit.load_preset("random-v2"), Library(settings.cache_dir))
    device = choose_device(settings, "float32")
    mtp = Mtp(model.export("float32"), model.family.decoder, device, 100)
    mtp.cache.reserve(4)
    return mtp


def from_scratch(mtp, page, end):
    mtp.follow([Chunk(3, 0, TOKENS[page][:end])], STATES[page, :end])
    return mtp.guess([Chunk(3, end, TOKENS[page][end:])])[0]


def test_guesses_do_not_depend_on_how_a_page_got_there(mtp):
    """In steps of any size, beside another page, after wrong drafts and after going back."""
    rows, before = (2, 0), (0, 0)
    for ends in [(10, 2), (11, 9), (12, 10), (25, 12), (26, 28), (8, 29), (9, 28), (20, 31)]:
        for page, (row, start, end) in enumerate(zip(rows, before, ends, strict=True)):
            if end > start:
                rejected = RANDOM.standard_normal((2, 128), np.float32)
                chunk = Chunk(row, start, [*TOKENS[page][start:end], 7, 7])
                mtp.follow([chunk], np.vstack([STATES[page, start:end], rejected]))
        chunks = [Chunk(rows[page], end, TOKENS[page][end:]) for page, end in enumerate(ends)]
        expected = [from_scratch(mtp, page, end) for page, end in enumerate(ends)]
        assert np.shape(expected) == (2, 3, 2)
        assert np.array(mtp.guess(chunks)) == pytest.approx(np.array(expected), abs=1e-4)
        before = ends


def test_a_fine_tuned_model_that_lost_its_mtp_layers_still_converts(home, tmp_path, pdf):
    folder = shutil.copytree(home / "hello-v2", tmp_path / "tuned")
    tensors = load_file(home / "hello-v2" / "model.safetensors")
    kept = {name: tensor for name, tensor in tensors.items() if not name.startswith("mtp.")}
    assert len(kept) < len(tensors)
    save_file(kept, folder / "model.safetensors")
    tuned = vlmkit.convert(pdf, vlmkit.load_preset("hello-v2", model_path=folder))
    assert tuned.pages[0].raw == vlmkit.convert(pdf, "hello-v2").pages[0].raw
