"""schemathesis, with all its checks, against the document that the catalog serves."""

import subprocess
import sys
from pathlib import Path

# Made-up names would only ever find the 404s.
SETTINGS = """
[dictionaries]
names.values = ["query_order", "query-order", "try_idea"]
versions.values = ["1.0.0", "1.1.0"]

[parameters]
"path.name" = {dictionary = "names", probability = 0.8}
"path.key" = {dictionary = "names", probability = 0.8}
"body.skill" = {dictionary = "names", probability = 0.8}
"path.version" = {dictionary = "versions", probability = 0.8}
"""


def test_no_answer_departs_from_the_document(catalog, url, token, tmp_path):
    catalog.market.skill()
    catalog.market.skill("try_idea", tier="L1")
    catalog.publish()
    catalog.market.skill(version="1.1.0")
    catalog.publish()
    operator = catalog.secrets[catalog.token("operator", "operator")]
    settings = f"""
headers = {{Authorization = "Bearer {operator}"}}
{SETTINGS}
[[operations]]
include-path-regex = "^/api/v1/(events|keys/)"
headers = {{Authorization = "Bearer {token}"}}
"""
    (tmp_path / "schemathesis.toml").write_text(settings)
    program = Path(sys.executable).with_name("schemathesis")
    options = ("--phases=coverage,fuzzing", "--max-examples=8", "--seed=1", "--no-color")
    done = subprocess.run(
        [program, "run", f"{url}/api/v1/openapi.json", *options, "--generation-database=none"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for path in ("/api/v1/events", "/api/v1/keys"):
        assert path not in done.stdout, "it was refused, and so not tested"
