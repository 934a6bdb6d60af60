import shutil

import pytest

from skillramp.core.errors import InvalidFile
from skillramp.core.settings import read_settings


def write_sets(author, text):
    author.market.write("catalog/catalog.yaml", f"teams: {{commerce: }}\nSets:\n{text}")


def test_a_set_names_skills_that_followers_can_get(author):
    author.skill()
    author.skill("draft", tier="L1")
    write_sets(author, "  shop:\n  - Query-Order\n  - query_ordr\n  - draft\n  - tag:none\n")
    found = [(f.severity, f.line, f.help) for f in author.report("sets").findings]
    assert found == [
        ("error", 5, "did you mean query_order?"),
        ("warning", 6, "name a skill in use"),
        ("warning", 7, "check its spelling"),
    ]
    author.market.commit()
    author.skill("other")
    assert author.report("sets").findings == ()
    assert len(author.warnings("sets", everything=True)) == 3


def test_a_change_to_a_skill_shows_what_it_does_to_sets(author):
    folder = author.market.root / author.skill()
    write_sets(author, '  shop: [query_order, "tag:sale"]\n')
    author.market.commit()
    shutil.rmtree(folder)
    assert author.errors("sets") == ["the set shop names query_order, which this change deletes"]
    author.skill("find_order", tags=["Sale"])
    report = author.report("sets")
    assert report.passed and "followers now get find_order" in report.findings[0].message
    assert report.sections[0].rows == (("@shop", "find_order", "query_order"),)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a: [team:x]", "is not a skill's name"),
        ("a: ['@b']", "is not a skill's name"),
        ("a: [x，y]", "is not a skill's name"),
        ("a: x", "must be a list"),
        ("a: [{team: x}]", "must be text"),
        ("'@a': [x]", "is not a set's name"),
        ("{a-b: [x], A_b: [y]}", "two spellings"),
    ],
)
def test_a_badly_written_set_is_refused_with_its_line(text, said):
    with pytest.raises(InvalidFile, match=f"catalog.yaml:2: .*{said}"):
        read_settings(f"sets:\n  {text}\n".encode())


def test_a_space_after_the_colon_means_the_same():
    written = b"sets:\n  a:\n    - tag: review\n    - Domain: 007\n"
    assert read_settings(written).sets == {"a": ("tag:review", "Domain:007")}
