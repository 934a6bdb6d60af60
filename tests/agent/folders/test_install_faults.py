"""Each of these leaves the project as it was: `Project.refused` checks that."""

import io
import json
import shutil
import zipfile
from pathlib import Path

import pytest
from werkzeug import Request, Response

from skillramp.core.skill.archive import digest_of
from tests.support.project import tree

MANIFEST = "name: query_order\nversion: 1.1.0\ndescription: d\n"


@pytest.fixture
def behind(catalog, project):
    """1.0.0 of two skills is installed, and 1.1.0 of both is stable."""
    for version in ("1.0.0", "1.1.0"):
        for name in ("find_order", "query_order"):
            catalog.market.skill(name, version)
        catalog.publish()
        if version == "1.0.0":
            project.install("find_order", "query_order")
    for name in ("find_order", "query_order"):
        catalog.steer("promote", name)
    return project


@pytest.fixture
def faulty(catalog, listen):
    """The catalog, but with another archive for query_order 1.1.0, and perhaps its digest."""

    def start(archive, digest=None):
        @Request.application
        def app(request):
            if request.path.endswith("query_order/1.1.0/archive"):
                return archive
            if digest and request.path.endswith("query_order/1.1.0"):
                return Response(json.dumps(catalog.get(request.path).json | {"digest": digest}))
            return catalog.app

        return listen(app)

    return start


def zipped(name, content="x", mode=0o100644):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        entry = zipfile.ZipInfo(name)
        entry.external_attr, entry.compress_type = mode << 16, zipfile.ZIP_DEFLATED
        archive.writestr(entry, content)
        if name != "skill.yaml":
            archive.writestr("skill.yaml", MANIFEST)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("archive", "said"),
    [
        pytest.param(zipped("../../../escaped"), "not safe", id="parent"),
        pytest.param(zipped("..\\escaped"), "not safe", id="backslash"),
        pytest.param(zipped("link", "..", 0o120777), "symlink", id="link"),
        pytest.param(zipped("big", b"0" * (6 << 20)), "too large", id="bomb"),
        pytest.param(zipped("skill.yaml", MANIFEST.replace("query", "x")), "holds x_", id="other"),
        pytest.param(b"<html>", "damaged", id="no zip"),
    ],
)
def test_a_bad_archive_with_the_right_digest(behind, faulty, archive, said):
    url = faulty(Response(archive), digest_of(archive))
    assert said in behind.refused("--update", SKILLRAMP_URL=url)
    assert list(behind.root.parent.rglob("*escaped")) == []


def test_a_wrong_digest(behind, faulty):
    url = faulty(Response(zipped("run.py")))
    assert "and should have sha256:" in behind.refused("--update", SKILLRAMP_URL=url)


def test_a_server_that_stops_in_mid_download_and_no_credential_in_the_message(behind, faulty):
    cut = Response(iter([b"PK"]), headers={"Content-Length": "9000", "Connection": "close"})
    said = behind.refused("--update", exit_code=2, SKILLRAMP_URL=faulty(cut))
    assert "the download of query_order 1.1.0 broke off" in said
    url = behind.env["SKILLRAMP_URL"].replace("//", "//me:hunter2@")
    said += behind.refused("--update", exit_code=2, SKILLRAMP_URL=url)
    for secret in ("hunter2", behind.env["SKILLRAMP_TOKEN"]):
        assert secret not in said + behind.lock.read_text()


def test_a_disk_that_fails_after_some_folders_have_moved(behind, monkeypatch):
    def full(source, target):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "replace", full)
    assert "No space left" in behind.refused("--update", exit_code=2)


def test_a_damaged_lock(behind):
    good = behind.lock.read_text()
    entry = json.loads(good)["skills"]["query_order"]
    foreign = good.replace(entry["digest"], "sha256:" + "0" * 64)
    foreign = foreign.replace(entry["folder_digest"], "sha256:" + "1" * 64)
    conflict = good.replace('  "skills"', '<<<<<<< HEAD\n=======\n>>>>>>> theirs\n  "skills"')
    cases = {
        conflict: "skillramp.lock:3: there is a merge conflict marker",
        good[:-20]: "skillramp.lock:",
        "[]": "skillramp.lock:1:",
        good.replace('"format": 3', '"format": 4'): "upgrade skillramp",
        good.replace('"find_order"', '"../x"'): "'../x' is not a skill's name",
        good.replace('"find_order"', '"query-order"'): "is the same name as",
        foreign: "digest this catalog does not have",
        good.replace(".agents/skills", "../elsewhere"): "outside this project",
    }
    for text, said in cases.items():
        behind.lock.write_text(text)
        assert said in behind.refused("--update")
    assert not (behind.root.parent / "elsewhere").exists()


def test_a_lock_that_an_editor_saved_with_a_bom_and_crlf(behind):
    before = tree(behind.skills)
    behind.lock.write_bytes(b"\xef\xbb\xbf" + behind.lock.read_bytes().replace(b"\n", b"\r\n"))
    shutil.rmtree(behind.skills)
    behind.install()
    assert tree(behind.skills) == before


def test_wrong_usage(behind):
    cases = {
        ("query_order@",): "is not NAME or NAME@RANGE",
        ("../query_order",): "is not NAME or NAME@RANGE",
        ("query_order@soon",): "is not a range",
        ("query_order@1", "query-order@2"): "named twice",
        ("--remove",): "needs a name",
        ("--list", "--update"): "only one of",
        ("query_order", "--dir", "skillramp.lock"): "skillramp.lock",
    }
    for args, said in cases.items():
        assert said in behind.refused(*args, exit_code=2)
