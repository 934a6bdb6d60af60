from types import SimpleNamespace

import pytest
from run import move, run


def tidy(folder, dry_run=False):
    return run({"folder": str(folder), "dry_run": dry_run}, SimpleNamespace(folders=[folder]))


def test_a_taken_name_keeps_both_files(tmp_path):
    (tmp_path / "documents").mkdir()
    (tmp_path / "documents/a.pdf").write_text("old")
    (tmp_path / "a.pdf").write_text("new")
    (tmp_path / "a (2).pdf").write_text("other")
    plan = tidy(tmp_path, dry_run=True)["moved"]
    assert tidy(tmp_path)["moved"] == plan
    kept = {file.name: file.read_text() for file in tmp_path.rglob("*.pdf")}
    assert kept == {"a.pdf": "old", "a (2).pdf": "other", "a (3).pdf": "new"}


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    (tmp_path / "a").write_text("mine")
    (tmp_path / "b").write_text("theirs")
    with pytest.raises(FileExistsError):
        move(tmp_path / "a", tmp_path / "b")
    assert [(tmp_path / name).read_text() for name in "ab"] == ["mine", "theirs"]


def test_what_cannot_move_is_left(tmp_path):
    (tmp_path / "other").write_text("a file where its own subfolder would be")
    (tmp_path / ".hidden").touch()
    assert [each["file"] for each in tidy(tmp_path)["left"]] == ["other"]
    assert sorted(file.name for file in tmp_path.iterdir()) == [".hidden", "other"]
