"""Sample 2 has three archives whose skill.yaml is in a zip comment, and so has other digests."""

import io
import json
import shutil
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from skillramp.catalog.store.releases import archive_of, manifest_of, package_of, releases_of
from tests.support.catalog import Catalog

SAMPLE = Path(__file__).parent / "2"
FOLDER = "skills/shop/old_spelling"


@pytest.fixture
def market(market):
    shutil.copytree(SAMPLE / "market", market.root, dirs_exist_ok=True)
    market.commit()
    return market


@pytest.fixture
def stored(market):
    """The sample's catalog. old_spelling has 2.0.0 as stable, and 2.1.0 in its shadow."""
    database = market.write(".skillramp/catalog.db", (SAMPLE / "catalog.db").read_bytes())
    catalog = Catalog(market, f"sqlite:///{database}")
    catalog.secrets["operator"] = catalog.secrets[catalog.token("another", "operator")]
    with closing(catalog.store):
        yield catalog


def edit_manifest(market, old, new, folder=FOLDER):
    text = (market.root / folder / "skill.yaml").read_text()
    assert old in text
    market.write(f"{folder}/skill.yaml", text.replace(old, new))


def comments(archive):
    return [entry for entry in zipfile.ZipFile(io.BytesIO(archive)).infolist() if entry.comment]


@pytest.mark.parametrize(
    ("folder", "version", "read_only", "agent"),
    [(FOLDER, "2.1.0", True, ()), ("skills/text/guide", "0.1.0", False, ("tools",))],
)
def test_they_open_whole_and_are_packed_plainly_now(stored, folder, version, read_only, agent):
    name = folder.rpartition("/")[2]
    with stored.store.read() as connection:
        digest = releases_of(connection, name)[version].digest
        assert comments(archive_of(connection, digest))
        package = package_of(connection, name, digest)
        manifests = package.manifest, manifest_of(connection, name, version)
    assert package.files["skill.yaml"] == (SAMPLE / "market" / folder / "skill.yaml").read_bytes()
    assert {(each.read_only, each.access.agent) for each in manifests} == {(read_only, agent)}
    assert not comments(package.archive)
    assert (
        zipfile.ZipFile(io.BytesIO(package.archive)).read("skill.yaml")
        == (package.files["skill.yaml"])
    )


def test_sync_sees_no_change_and_keeps_the_digest(stored, market):
    before = stored.get("/api/v1/skills/old_spelling/2.1.0", "operator").json["digest"]
    market.write(f"{FOLDER}/tests/helper.sh", "true\n").chmod(0o755)  # no part of the release
    report = stored.publish()
    assert (report.published, report.refused) == ([], [])
    assert stored.get("/api/v1/skills/old_spelling/2.1.0", "operator").json["digest"] == before


CHANGES = {
    "the key in the comment": lambda m: edit_manifest(m, "read_only: true", "read_only: false"),
    "the entry itself": lambda m: edit_manifest(m, "read_only: true", " " * 15),
    "a new file": lambda m: m.write(f"{FOLDER}/extra.txt", ""),
    "a mode": lambda m: (m.root / FOLDER / "main.py").chmod(0o755),
}


@pytest.mark.parametrize("change", CHANGES)
def test_sync_still_refuses_other_content_under_the_same_version(stored, market, change):
    CHANGES[change](market)
    [refusal] = stored.publish().refused
    assert "old_spelling 2.1.0 was released from" in refusal.message


def test_a_revert_to_one_is_recognised(stored, market):
    edit_manifest(market, "2.1.0", "2.0.0")
    report = stored.publish()
    assert (report.published, report.refused) == ([], [])
    status = stored.status("old_spelling")
    assert (status["state"], status["stable"]) == ("superseded", "2.0.0")


def test_one_that_was_withdrawn_cannot_return_under_another_name(stored, market):
    stored.steer("rollback", "old_spelling")
    renamed = "skills/shop/new_spelling"
    (market.root / FOLDER).rename(market.root / renamed)
    edit_manifest(market, "old_spelling", "new_spelling", renamed)
    refused = {each.path: each.message for each in stored.publish().refused}
    assert "old_spelling 2.1.0, which was rolled back" in refused[renamed]


def lock_of(market, *names):
    """Writes the sample's lock with only these skills, and returns their entries."""
    lock = json.loads((SAMPLE / "skillramp.lock").read_bytes())
    lock["skills"] = {name: lock["skills"][name] for name in names}
    market.write("skillramp.lock", json.dumps(lock))
    return lock["skills"]


def locked(market):
    return json.loads((market.root / "skillramp.lock").read_bytes())["skills"]


def test_a_lock_of_a_folder_made_from_the_entries_alone_is_migrated(stored, market):
    """A client that read no comments locked this folder, whose skill.yaml lacks `read_only`."""
    entry = lock_of(market, "old_spelling")["old_spelling"]
    blanked = "sha256:fa41cfdb67c68d5826e7ab38553933d1c306c429b181e8d1be09ae023b447b14"
    old = {name: entry[name] for name in ("range", "version", "digest", "dirs")}
    lock = {"format": 1, "skills": {"old_spelling": old | {"folder_digest": blanked}}}
    market.write("skillramp.lock", json.dumps(lock))
    market.cli("install")
    assert locked(market) == {"old_spelling": entry | {"folder_format": 3}}
    assert "read_only: true" in (market.root / ".agents/skills/old-spelling/skill.yaml").read_text()


def test_a_lock_goes_on_with_a_catalog_that_was_rebuilt_from_git(market):
    market.cli("sync")
    before = lock_of(market, "guide")
    market.cli("install", "--check")
    assert locked(market) == before
    assert "guide 0.1.0 with the same files" in market.cli("install").stderr
    after = locked(market)["guide"]
    assert after["digest"] != before["guide"]["digest"]
    moved = {name: after[name] for name in ("digest", "folder_digest")}
    assert after == before["guide"] | moved | {"folder_format": 3}
    assert "same files" not in market.cli("install").stderr


def test_edits_are_still_named_and_kept_with_a_rebuilt_catalog(market):
    market.cli("sync")
    market.cli("install", "guide")
    lock_of(market, "guide")
    edited = market.write(".agents/skills/guide/SKILL.md", "Mine.\n")
    for options in (["--check"], []):
        assert "SKILL.md is changed" in market.cli("install", *options, exit_code=1).stderr
    assert edited.read_text() == "Mine.\n"


def test_a_lock_refuses_a_rebuilt_catalog_that_has_other_files(market):
    edit_manifest(market, "tools", "shell", "skills/text/guide")
    market.commit()
    market.cli("sync")
    before = lock_of(market, "guide")
    assert "has no guide 0.1.0" in market.cli("install", "--check", exit_code=1).stderr
    assert "digest this catalog does not have" in market.cli("install", exit_code=1).stderr
    assert locked(market) == before
