from pathlib import Path

from vlmkit.outputs.targets import find_inputs


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def found(*inputs):
    files = find_inputs(map(Path, inputs))
    return {file.as_posix(): below.as_posix() for file, below in files.items()}


def test_folders_keep_their_structure_and_skip_stray_files():
    touch("in/a.PDF", "in/sub/a.pdf", "in/notes.txt", "in/._a.pdf")
    assert found("in", "in/a.PDF") == {"in/a.PDF": "a.PDF", "in/sub/a.pdf": "sub/a.pdf"}


def test_outputs_are_not_taken_for_inputs():
    touch("a.pdf", "a.report.json", "a.page-1.overlay.png", "a.pictures/page-1-1.png")
    touch("b.page-1.png", "a.old/c.pdf")
    assert set(found(".")) == {"a.pdf", "b.page-1.png", "a.old/c.pdf"}
