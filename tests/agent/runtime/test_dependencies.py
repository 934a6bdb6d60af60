import zipfile

import pytest
from werkzeug import Response

USES = "import tiny\ndef run(params): return tiny.VERSION"


@pytest.fixture(autouse=True)
def wheels(tmp_path, monkeypatch):
    """The only packages that uv can find."""
    folder = tmp_path / "wheels"
    folder.mkdir()
    for version in ("1.0", "2.0"):
        with zipfile.ZipFile(folder / f"tiny-{version}-py3-none-any.whl", "w") as wheel:
            about = f"tiny-{version}.dist-info"
            wheel.writestr("tiny.py", f"VERSION = {version!r}\n")
            metadata = f"Metadata-Version: 2.1\nName: tiny\nVersion: {version}\n"
            wheel.writestr(f"{about}/METADATA", metadata)
            wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{about}/RECORD", "")
    monkeypatch.setenv("UV_FIND_LINKS", str(folder))
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    return folder


@pytest.mark.lowest_versions
def test_each_skill_has_its_own_packages(agent):
    agent.skill(USES, "use_old", dependencies=["tiny<2"])
    agent.skill(USES, "use_new", dependencies=["tiny"])
    agent.skill(USES, "use_none")
    session = agent.session()
    assert [session.call(name).data for name in ("use_old", "use_new")] == ["1.0", "2.0"]
    assert session.call("use_none").error_code == "INTERNAL_ERROR"


def test_an_environment_is_installed_once_and_again_if_it_is_damaged(agent, wheels, tmp_path):
    assert agent.call(USES, dependencies=["tiny"]).data == "2.0"
    (module,) = tmp_path.glob("cache/environments/*/tiny.py")
    module.write_text("VERSION = '6.6'\n")
    assert agent.session().call("do_it").data == "2.0"
    wheels.rename(tmp_path / "gone")
    assert agent.session().call("do_it").data == "2.0"


def test_a_version_that_does_not_exist_is_the_skills_fault(agent):
    result = agent.call(USES, dependencies=["tiny>2"])
    assert result.error_code == "DEPENDENCY_ERROR"
    assert "tiny>2" in result.error_message


@pytest.mark.lowest_versions
@pytest.mark.parametrize("status", [401, 403])
def test_an_index_that_refuses_the_host_is_not_the_skills_fault(agent, listen, monkeypatch, status):
    monkeypatch.delenv("UV_OFFLINE")
    monkeypatch.delenv("UV_FIND_LINKS")
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{listen(Response(status=status))}/simple")
    result = agent.call(USES, dependencies=["tiny"])
    assert result.error_code == "UNAVAILABLE"
    assert f"package index answered {status}" in result.error_message
