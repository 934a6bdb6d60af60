import io
import os
import zipfile

import pytest

from skillramp.core import limits
from skillramp.core.errors import Refused
from skillramp.core.skill import archive, layout, names
from skillramp.core.skill.package import missing_file
from skillramp.core.skill.worktree import read_package, read_worktree


def test_tests_and_the_readme_are_no_part_of_a_release(market):
    folder = market.skill()
    before = read_package(market.root, folder).digest
    for path in ("README.md", "tests/case.json", "__pycache__/run.pyc", ".DS_Store"):
        market.write(f"{folder}/{path}", "[]")
    assert read_package(market.root, folder).digest == before
    (market.root / folder / "run.py").chmod(0o755)
    assert read_package(market.root, folder).digest != before


def test_the_readme_beside_a_skill_md_is_released(market):
    market.write("skills/a/SKILL.md", "---\ndescription: Use it.\n---\nSee README.md.")
    market.write("skills/a/README.md", "More.")
    assert set(read_package(market.root, "skills/a").content) == {"SKILL.md", "README.md"}


def test_a_script_needs_its_code(market):
    folder = market.skill(code=None)
    assert "needs run.py" in missing_file(read_package(market.root, folder)).message
    market.write(f"{folder}/main.py", "")
    assert missing_file(read_package(market.root, folder)) is None


def test_a_skill_inside_a_skill_is_part_of_it():
    paths = ["skills/a/SKILL.md", "skills/a/b/skill.yaml", "skills/ab/c/skill.md", "skills/x/y"]
    assert layout.skill_folders(paths) == ["skills/a", "skills/ab/c"]


SPOILERS = {
    "symlink": (lambda at: (at / "link").symlink_to("run.py"), "a symlink cannot"),
    "folder link": (lambda at: (at / "link").symlink_to(".."), "a symlink cannot"),
    "pipe": (lambda at: os.mkfifo(at / "pipe"), "special file"),
    "huge file": (lambda at: os.truncate(at / "run.py", 1 << 30), "over 5 MiB"),
    "many files": (lambda at: [(at / str(n)).touch() for n in range(512)], "limit is 512"),
    "odd name": (lambda at: (at / "a\nb").touch(), "not safe on every system"),
    "two manifests": (lambda at: (at / "skill.yml").touch(), "two manifests"),
}


@pytest.mark.parametrize(("spoil", "cause"), SPOILERS.values(), ids=SPOILERS)
def test_one_broken_skill_never_hides_another(market, spoil, cause):
    market.skill("good_one")
    folder = market.skill("bad_one")
    spoil(market.root / folder)
    tree = read_worktree(market.root)
    assert list(tree.packages) == ["good_one"]
    assert cause in str(tree.broken[folder])


def test_a_link_in_place_of_a_skill_is_named(market):
    (market.root / "skills/shop").mkdir(parents=True)
    (market.root / "skills/shop/linked").symlink_to(market.root / "catalog")
    assert "symlink" in str(read_worktree(market.root).broken["skills/shop/linked"])


def test_a_name_belongs_to_one_skill(market):
    market.skill("query_order", domain="a")
    second = market.skill("query-order", domain="b")
    assert "belongs to skills/a/query_order" in str(read_worktree(market.root).broken[second])


def test_an_archive_depends_only_on_its_content():
    files = {"run.sh": b"#!", "数据/a.txt": b"\r\n"}
    packed = archive.pack(files, {"run.sh"})
    assert packed == archive.pack(dict(reversed(files.items())), {"run.sh"})
    assert archive.unpack(packed, "a") == (files, {"run.sh"})
    # Recorded releases are known by their digests, so this may never change.
    assert archive.digest_of(packed).startswith("sha256:a5c2f94784077e9001d44b0d19fa440c")


@pytest.mark.parametrize("path", ["../up", "/root", "a/../../b", "C:x", "a\\b", ".GIT/config"])
def test_no_path_in_an_archive_leaves_its_folder(path):
    with pytest.raises(Refused, match="not safe"):
        archive.unpack(archive.pack({path: b""}), "a")


def test_a_zip_bomb_is_refused_unread():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as bomb:
        for name in "abcd":
            bomb.writestr(name, bytes(limits.SKILL_FILE_BYTES))
    with pytest.raises(Refused, match="over 16 MiB"):
        archive.unpack(buffer.getvalue(), "a")


def test_names_and_versions():
    assert names.key("Query-Order") == names.key("query_order")
    assert names.slug(" PDF Forms (Pro)! ") == "pdf-forms-pro"
    assert names.newest_first(["1.9.0", "1.10.0-rc.1", "1.10.0"])[::2] == ["1.10.0", "1.9.0"]
