from pathlib import Path

import pytest
from pydantic import ValidationError

from vlmkit import SetupError, load_preset
from vlmkit.catalog import parse_overrides
from vlmkit.settings import config_dir, config_file, load_settings


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def test_presets_are_frozen():
    with pytest.raises(ValidationError):
        load_preset("smoldocling").scale = 1


def test_extends_then_overrides():
    write("presets/base.toml", 'extends = "smoldocling"\nscale = 1\nimages_scale = 3')
    write("mine/child.toml", 'extends = "base"\nscale = 1.5\nmax_size = "none"')
    preset = load_preset("mine/child.toml", images_scale=4)
    assert (preset.name, preset.grid_size, preset.scale) == ("child", 500, 1.5)
    assert (preset.max_size, preset.images_scale) == (None, 4)


def test_lookup_order_and_extending_the_shadowed_preset(monkeypatch):
    folders = {1: config_dir() / "presets", 3: Path("presets"), 4: Path("own")}
    for scale, folder in folders.items():
        write(folder / "fast.toml", f'extends = "smoldocling"\nscale = {scale}')
        monkeypatch.setenv("VLMKIT_PRESET_DIR", "own" if Path("own").exists() else "")
        assert load_preset("fast").scale == scale
    for scale, folder in folders.items():
        write(folder / "smoldocling.toml", f'extends = "smoldocling"\nscale = {scale}')
    assert (load_preset("smoldocling").scale, load_preset("smoldocling").grid_size) == (4, 500)


def test_model_path_is_relative_to_the_file_that_sets_it(tmp_path):
    (tmp_path / "a" / "weights" / "small").mkdir(parents=True)
    write("a/base.toml", 'extends = "smoldocling"\nmodel_path = "weights/small"')
    write("b/child.toml", 'extends = "../a/base.toml"')
    assert load_preset("b/child.toml").model_path == str(tmp_path / "a" / "weights" / "small")


def test_a_revision_is_not_inherited_by_another_model():
    write("a.toml", 'extends = "smoldocling"\nrevision = "abc"')
    assert load_preset("a.toml").revision == "abc"
    assert load_preset("a.toml", model_path="some/other").revision is None


def test_a_file_from_a_windows_editor():
    write("a.toml", '\ufeffextends = "smoldocling"\r\nscale = 1.5\r\n')
    assert load_preset("a.toml").scale == 1.5


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("scael = 1", "unknown key 'scael'. Did you mean 'scale'"),
        ("scale = 0", "scale = 0: .*greater than 0"),
        ("scale = nan", "scale = nan"),
        ("scale = true", "scale = True: .*number"),
        ("scale = 1,5", "line 2.*decimals take a point"),
        ('model_path = "C:\\models"', "line 2.*single quotes"),
        ('precision = "int4"', "precision = 'int4': .*'int8'"),
        ('stop = "</doctag>"', "stop = .*A list of strings"),
        ("grid_size = 500.5", "grid_size = 500.5"),
    ],
)
def test_errors_name_the_file_the_key_and_the_fix(line, message):
    write("bad.toml", f'extends = "smoldocling"\n{line}')
    write("child.toml", 'extends = "bad"')
    with pytest.raises(SetupError, match=f"bad.toml: .*{message}"):
        load_preset("child.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extends = "b"', "cycle \\(a.toml -> b.toml -> a.toml\\)"),
        ('extends = "a"', "cycle \\(a.toml -> a.toml\\)"),
        ('extends = "smoldoclng"', "a.toml: extends: .*Did you mean 'smoldocling'"),
        ("scale = 1", "a.toml: model_path is missing"),
        ("scale = 1".encode("utf-16"), "a.toml: not UTF-8"),
    ],
)
def test_broken_files(text, message):
    write("b.toml", 'extends = "a"')
    with pytest.raises(SetupError, match=message):
        load_preset(write("a.toml", text))


def test_overrides_from_the_command_line():
    given = [
        "scale=1.5",
        "prompt=<doclang> [<table>]",
        "revision=123",
        'stop=["a=b"]',
        "route=fine",
    ]
    preset = load_preset("granite-docling-v2", **parse_overrides(given))
    assert (preset.scale, preset.prompt, preset.revision) == (1.5, "<doclang> [<table>]", "123")
    assert (preset.stop, preset.route) == (("a=b",), "fine")
    with pytest.raises(SetupError, match="--set: scale = '1,5'"):
        load_preset("smoldocling", **parse_overrides(["scale=1,5"]))


def test_settings_come_from_options_then_variables_then_the_file(monkeypatch):
    write(config_file(), "threads = 1\nbatch_size = 1\ndrafts = false")
    monkeypatch.setenv("VLMKIT_THREADS", "2")
    monkeypatch.setenv("VLMKIT_BATCH_SIZE", "2")
    settings = load_settings(threads=3, batch_size=None)
    assert (settings.threads, settings.batch_size, settings.drafts) == (3, 2, False)


def test_a_bad_setting_names_its_source(monkeypatch):
    write(config_file(), "thread = 1")
    monkeypatch.setenv("VLMKIT_DEVICE", "gpu")
    with pytest.raises(SetupError, match=r"(?s)VLMKIT_DEVICE: .*cuda:N.*config\.toml: .*'threads'"):
        load_settings()


def test_presets_as_windows_editors_save_them():
    Path("a.toml").write_bytes(b'\xef\xbb\xbfextends = "smoldocling"\r\nscale = 1.5\r\n')
    assert load_preset("a.toml").scale == 1.5


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("scale = 1,5", "decimals take a point"),
        (r'model_path = "C:\Users\me"', "single quotes"),
        (r'model_path = "D:\new\test"', "single quotes"),
    ],
)
def test_commas_and_backslashes_get_their_line_named(line, message):
    Path("a.toml").write_text(f'extends = "smoldocling"\n{line}\n')
    with pytest.raises(SetupError, match=f"a.toml: line 2: .*{message}"):
        load_preset("a.toml")
