import os
import sys
from unittest.mock import Mock

import pytest
from platformdirs.macos import MacOS
from platformdirs.unix import Unix

from skillramp.core import user_folders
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


def test_a_user_with_no_home_has_folders_too(monkeypatch):
    for name in ("HOME", "SKILLRAMP_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", Mock(side_effect=KeyError))
    assert cache_root().is_absolute()


@pytest.mark.parametrize("planted", ["open to all", "a link"])
def test_a_temporary_cache_that_others_could_fill_is_not_used(tmp_path, monkeypatch, planted):
    monkeypatch.setattr(user_folders, "is_read_only", lambda folder: True)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    usual = tmp_path / f"skillramp-cache-{os.getuid()}"
    if planted == "a link":
        usual.symlink_to(tmp_path)
    else:
        usual.mkdir()
        usual.chmod(0o777)
    used = user_folders.writable(cache_root())
    assert (used.parent, used.stat().st_mode & 0o777) == (tmp_path, 0o700) and used != usual
