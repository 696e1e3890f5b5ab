from pathlib import Path

from vlmkit.outputs.targets import find_inputs, name_outputs


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def stems(*inputs):
    named = name_outputs(find_inputs(map(Path, inputs)), Path())
    return {file.as_posix(): stem.as_posix() for file, stem in named.items()}


def test_folders_keep_their_structure_and_skip_stray_files():
    touch("in/a.PDF", "in/sub/a.pdf", "in/notes.txt", "in/._a.pdf")
    assert stems("in", "in/a.PDF") == {"in/a.PDF": "a", "in/sub/a.pdf": "sub/a"}


def test_no_two_inputs_share_an_output():
    touch("x/a.pdf", "x/A.png", "y/a.pdf", "x/b.pdf", "x/b.report.pdf", "x/v1.2.pdf")
    assert stems("x", "y") == {
        "x/A.png": "A.png",
        "x/a.pdf": "a.pdf",
        "y/a.pdf": "a.pdf-2",
        "x/b.pdf": "b.pdf",
        "x/b.report.pdf": "b.report.pdf",
        "x/v1.2.pdf": "v1.2",
    }


def test_outputs_are_not_taken_for_inputs():
    touch("a.pdf", "a.report.json", "a.page-1.overlay.png", "a.pictures/page-1-1.png")
    touch("b.page-1.png", "a.old/c.pdf")
    assert set(stems(".")) == {"a.pdf", "b.page-1.png", "a.old/c.pdf"}
