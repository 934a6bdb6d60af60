import subprocess
import sys

import pytest

from skillramp.agent.runtime.sandbox.dependencies import find_uv
from skillramp.core.errors import SkillrampError


def test_without_the_uv_package_the_path_is_used_or_the_way_out_is_named(monkeypatch, tmp_path):
    installed = find_uv()
    monkeypatch.setitem(sys.modules, "uv", None)
    monkeypatch.setenv("SKILLRAMP_CACHE", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    with pytest.raises(SkillrampError, match="install uv"):
        find_uv()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/uv").symlink_to(installed)
    assert subprocess.check_output([find_uv(), "--version"]).startswith(b"uv ")
