import pytest

from tests.support.package_index import USES_TINY as USES

pytestmark = pytest.mark.usefixtures("index")


@pytest.mark.lowest_versions
def test_each_skill_has_its_own_packages(agent):
    agent.skill(USES, "use_old", dependencies=["tiny<2"])
    agent.skill(USES, "use_new", dependencies=["tiny"])
    agent.skill(USES, "use_none")
    session = agent.session()
    assert [session.call(name).data for name in ("use_old", "use_new")] == ["1.0", "2.0"]
    assert session.call("use_none").error_code == "INTERNAL_ERROR"


def test_an_environment_is_installed_once_and_again_if_it_is_damaged(agent, index, tmp_path):
    assert agent.call(USES, dependencies=["tiny"]).data == "2.0"
    (module,) = tmp_path.glob("cache/environments/*/tiny.py")
    module.write_text("VERSION = '6.6'\n")
    assert agent.session().call("do_it").data == "2.0"
    index.status = 500
    assert agent.session().call("do_it").data == "2.0"
