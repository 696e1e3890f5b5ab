import json
import tomllib
from pathlib import Path

import jsonschema
import pytest

from scripts.random_checkpoint import write_checkpoint
from tests.support import ROOT
from vlmkit import load_preset
from vlmkit.authoring.trial import draw_trial_page


def written(name):
    return tomllib.loads(Path(f"presets/{name}.toml").read_text())


def test_a_new_preset_holds_only_what_differs_and_overwrites_nothing(run):
    changes = "--set", "scale=1.5", "--set", "grid_size=500", "--set", "max_size=none"
    run("preset", "new", "mine", "--from", "smoldocling", *changes)
    assert written("mine") == {"extends": "smoldocling", "scale": 1.5, "max_size": "none"}
    assert load_preset("mine") == load_preset("smoldocling", name="mine", scale=1.5, max_size=None)
    assert "--force" in run("preset", "new", "mine", status=2).err
    assert "from itself" in run("preset", "new", "mine", "--from", "mine", "--force", status=2).err
    assert "Did you mean" in run("preset", "new", "b", "--set", "scael=1", status=2).err
    assert "cannot name" in run("preset", "new", "../b", status=2).err
    run("preset", "new", "child", "--from", "presets/mine.toml", "-o", "elsewhere")
    assert load_preset("elsewhere/child.toml").scale == 1.5
    run("preset", "new", "mine", "--force")
    assert written("mine") == {"extends": "granite-docling-v2"}


def test_values_are_proposed_from_a_checkpoint(run, checkpoint, tmp_path):
    assert "guessed: prompt and grid_size" in run("preset", "new", "a", "--model", checkpoint).err
    assert (written("a")["model_path"], written("a")["stop"]) == ("../checkpoint", ["</doctag>"])
    assert load_preset("a").model_path == str(checkpoint)
    locations = [f'<location value="{n}"/>' for n in range(64)]
    write_checkpoint(tmp_path / "other", "tiny-v2", ["<doclang>", *locations])
    run("preset", "new", "b", "--model", "other")
    assert [written("b")[key] for key in ("format", "grid_size", "prompt")] == [
        "doclang",
        64,
        "<doclang>",
    ]


def test_what_is_not_supported_is_named(run, checkpoint, home):
    assert "neither <doctag>" in run("preset", "new", "a", "--model", home / "random", status=2).err
    (checkpoint / "onnx").mkdir()
    (checkpoint / "model.safetensors").rename(checkpoint / "onnx" / "decoder_model_merged.onnx")
    printed = run("preset", "new", "a", "--model", checkpoint, status=2).err
    assert "another program's ONNX graphs. vlmkit runs idefics3, granite_docling" in printed
    (checkpoint / "config.json").write_text('{"model_type": "llava"}')
    assert "is a llava model" in run("preset", "new", "a", "--model", checkpoint, status=2).err
    assert not Path("presets").exists()


def test_the_schema_accepts_what_loads(run):
    schema = json.loads(run("preset", "schema").out)
    assert all(field["description"] for field in schema["properties"].values())
    good = [tomllib.loads(file.read_text()) for file in ROOT.glob("presets/*.toml")]
    for values in [*good, {"extends": "a", "max_size": "none", "turn": 90}]:
        jsonschema.validate(values, schema)
    for values in [{"scale": 1}, {"extends": "a", "scale": 0}, {"extends": "a", "name": "b"}]:
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(values, schema)


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        ("scale=2", 0, "hello: ok"),
        ("max_size=2048", 0, "longer than 1024 pt: A3 gets 1.72, Tabloid gets 1.67"),
        ("scale=0.2", 0, "123 x 159 px, which the model's tiles enlarge to 256 x 256"),
        ("format=doclang", 2, 'Set format = "doctags"'),
        ("route=fine", 2, "has no fine route"),
        ("prompt=<image>", 2, "prompt must not hold"),
        ("scale=0", 2, "greater than 0"),
    ],
)
def test_check(run, change, status, message):
    assert message in run("preset", "check", "hello", "--set", change, status=status).out


@pytest.mark.parametrize(
    ("grid", "status", "message"),
    [(512, 0, "word F1 1.000"), (500, 1, "% too large: is grid_size 512?")],
)
def test_a_trial_finds_a_wrong_grid(run, tmp_path, grid, status, message):
    markup = "".join(
        f"<text>{''.join(f'<loc_{round(512 * edge)}>' for edge in box)}{text}</text>"
        for _, box, text, *_ in draw_trial_page()[1]
    )
    model = write_checkpoint(tmp_path / "model", "tiny", ["<doctag>", markup, "</doctag>"])
    changes = "--set", f"model_path={model}", "--set", f"grid_size={grid}"
    assert message in run("preset", "check", "hello", "--run", *changes, status=status).out
