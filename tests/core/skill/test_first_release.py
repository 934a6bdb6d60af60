"""Clients of the first release read an archive's entries, and refuse a key they do not know."""

import io
import zipfile
from dataclasses import replace

import pytest

from skillramp.core.skill.agent_skill import agent_skill
from skillramp.core.skill.archive import pack, unpack
from skillramp.core.skill.package import load_package

HEAD = "name: find_order\nversion: 1.0.0\ndescription: 查询订单 😀 for an agent.\n"


def load(text):
    return load_package("skills/find_order", {"skill.yaml": text.encode(), "run.py": b""})


@pytest.mark.parametrize(
    "text",
    [
        f"{HEAD}read_only: true\ntier: L2\n",
        f"\ufeff---\n{HEAD}Read-Only: no  # not yet\n".replace("\n", "\r\n"),
        f"{HEAD}access: {{agent: [shell], network: true}}\nread_only:\n",
        f"{HEAD}access: {{network: true, agent: [shell, tools]}}\n",
        f"{HEAD}access:\n  agent:\n    - hooks\n  env: [A]\ntier: L2\n",
        f"{HEAD}access:\n  agent:\n  - hooks\ntier: L2\n",
        '{"read_only": true, "name": "find_order", "version": "1.0.0", "description": "Finds."}',
    ],
)
def test_they_get_the_manifest_without_later_keys_and_we_get_the_authors_bytes(text):
    package = load(text)
    assert unpack(package.archive, "find_order")[0] == package.files
    theirs = zipfile.ZipFile(io.BytesIO(package.archive)).read("skill.yaml").decode()
    assert not any(word in theirs.lower() for word in ("agent:", "only"))
    access = replace(package.manifest.access, agent=())
    assert load(theirs).manifest == replace(package.manifest, read_only=False, access=access)
    assert agent_skill(package, 1) == agent_skill(load(theirs), 1)  # so that their locks restore


def test_any_other_archive_is_as_it_always_was():
    package = load(
        f"{HEAD}parameters:\n  agent: {{type: string}}\n  read_only: {{type: boolean}}\n"
    )
    assert package.archive == pack(package.files)
