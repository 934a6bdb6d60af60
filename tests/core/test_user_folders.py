import sys

import pytest
from platformdirs.macos import MacOS
from platformdirs.unix import Unix

from skillramp.core.user_folders import cache_root, config_root


@pytest.mark.parametrize(("platform", "folders"), [("linux", Unix), ("darwin", MacOS)])
def test_the_folders_are_those_of_platformdirs(platform, folders, monkeypatch):
    monkeypatch.setattr(sys, "platform", platform)
    for name in ("SKILLRAMP_CACHE", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    usual = folders("skillramp")
    assert (cache_root(), config_root()) == (usual.user_cache_path, usual.user_config_path)


def test_an_absolute_xdg_variable_moves_its_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    assert config_root() == tmp_path / "skillramp"
    monkeypatch.setenv("XDG_CONFIG_HOME", "relative")
    assert config_root().is_absolute()
