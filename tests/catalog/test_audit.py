"""What an auditor takes away: the whole audit log, and when each token was last used."""

import csv
import io

import pytest

from tests.support.catalog import Catalog

pytestmark = pytest.mark.both_databases


def test_the_export_holds_every_entry_and_no_formula(catalog):
    names = ["=1+1 审计", *(f"token {n}" for n in range(60))]
    catalog.token(names[0], "operator")
    for name in names[1:]:
        catalog.post("/api/v1/tokens", names[0], name=name, role="auditor")
    catalog.token("eve", "auditor")

    entries = catalog.get("/api/v1/audit.json", "eve").json["entries"]
    raw = catalog.get("/api/v1/audit.csv", "eve").data
    rows = list(csv.DictReader(io.StringIO(raw.decode("utf-8-sig"))))
    assert raw.startswith(b"\xef\xbb\xbf")
    assert [each["id"] for each in entries] == list(range(1, 63))
    assert [row["text"] for row in rows] == [each["text"] for each in entries]
    assert (entries[1]["actor"], rows[1]["actor"]) == (names[0], f"'{names[0]}")
    assert rows[1]["at"] == "2027-01-15T08:00:00Z"


def test_every_node_knows_when_a_token_was_last_used(catalog, market):
    catalog.token("idle")
    catalog.token("busy")
    catalog.token("eve", "auditor")
    other = Catalog(market, catalog.url)
    other.secrets, started = catalog.secrets, catalog.clock.now

    def last_uses():
        catalog.node.token_use.save()
        tokens = other.get("/api/v1/tokens", "eve").json["tokens"]
        return {each["name"]: each["last_used_at"] for each in tokens}

    for wait_s, expected_s in ((0, 0), (59, 0), (1, 60)):
        catalog.clock.now += wait_s
        catalog.get("/api/v1/openapi.json", "busy")
        assert last_uses() == {"idle": None, "busy": started + expected_s, "eve": started}
    other.store.close()
