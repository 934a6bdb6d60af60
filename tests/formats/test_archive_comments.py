"""Sample 2 has three archives whose skill.yaml is in a zip comment, and so has other digests."""

import io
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
