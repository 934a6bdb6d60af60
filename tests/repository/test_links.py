import pytest

from skillramp.repository import forges


@pytest.mark.parametrize(
    ("origin", "forge", "commit"),
    [
        ("git@github.com:acme/skills.git", None, "https://github.com/acme/skills/commit/a"),
        ("https://GitHub.com/acme/skills/", "gitlab", "https://github.com/acme/skills/commit/a"),
        ("ssh://git@gitlab.com:22/a/b/c.git", None, "https://gitlab.com/a/b/c/-/commit/a"),
        ("http://me:pw@gitlab.test:8080/a/b", None, "http://gitlab.test:8080/a/b/-/commit/a"),
        ("ssh://git@code.test:2222/a/b.git", "gitlab", "https://code.test/a/b/-/commit/a"),
        ("git@code.test:a/b.git", "github", "https://code.test/a/b/commit/a"),
        ("https://code.test/a/b.git", None, None),
        ("/srv/gitlab/a/b.git", "gitlab", None),
        ("mirrors/gitlab/b.git", "gitlab", None),
        ("file:///srv/a/b.git", "gitlab", None),
        (None, "gitlab", None),
    ],
)
def test_the_host_or_the_setting_chooses_the_links(origin, forge, commit):
    found = forges.repository_links(origin, "main", forge)
    assert (found and found.commit("a")) == commit


def test_gitlabs_pages():
    found = forges.repository_links("https://gitlab.com/a/b.git", "main", None)
    assert found.folder("skills/a b") == "https://gitlab.com/a/b/-/tree/main/skills/a%20b"
    assert found.new_file("r/x.yaml", "a: 1").endswith(
        "/-/new/main?file_name=r%2Fx.yaml&content=a%3A+1"
    )
    assert found.pull_request(7) == "https://gitlab.com/a/b/-/merge_requests/7"


@pytest.mark.parametrize(("token", "accepted"), [("密 shh", True), ("shh", False), ("", False)])
def test_gitlabs_push_webhook_sends_the_secret_itself(token, accepted):
    headers = {"X-Gitlab-Token": token.encode().decode("latin-1")}
    assert forges.is_authentic_webhook("密 shh", headers.get, b"{}") is accepted
