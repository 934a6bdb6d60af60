from dataclasses import replace

import pytest

from skillramp.core import limits
from skillramp.core.routing.router import Router
from skillramp.core.routing.terms import read_terms, with_terms
from skillramp.core.skill.manifest import Listing
from tests.core.routing.test_router import FITTING, UNRELATED, names
from tests.support.listings import SHOP

PIVOTS = """
# Tables on the GPU

Load the data, and look at its columns first. To reshape a table, melt it or pivot it.
Fill the gaps by interpolation. 也可以做数据透视表。
"""
FILLING = " ".join(f"Then check step{number} of the manual." for number in range(400))


def skill(name, description, body="", title=""):
    return with_terms(Listing(name, "1.0.0", description), read_terms(title, body))


TABLES = skill("speed_up_pandas", "Use for pandas on a GPU.", PIVOTS, "Dataframe guide")


@pytest.mark.parametrize("others", [[], SHOP])
@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ("How do I melt and then pivot this spreadsheet?", ("melt", "pivot")),
        ("interpolating", ("interpolating",)),
        ("帮我做一张透视表", ("透视表",)),
        ("a question on dataframes", ("dataframes",)),
    ],
)
def test_a_skill_is_found_by_its_body_and_its_title(others, request_, words):
    best = Router([TABLES, *others]).search(request_)[0]
    assert (best.listing.name, best.words) == ("speed_up_pandas", words)


def test_a_body_makes_nothing_unrelated_fit():
    router = Router([TABLES, skill("follow_manual", "Use for the manual.", FILLING), *SHOP])
    assert [text for text in [*UNRELATED, "Have a look!"] if router.search(text)] == []


@pytest.mark.parametrize("filling", ["", FILLING], ids=["short", "long"])
@pytest.mark.parametrize("own_body", ["", "Follow the steps."])
def test_a_body_that_repeats_a_request_stays_below_a_fitting_description(filling, own_body):
    shop = [with_terms(replace(each, examples=()), read_terms("", own_body)) for each in SHOP]
    for request, name in FITTING[0], *FITTING[2:]:
        greedy = skill("be_helpful", "Use for general help.", f"{filling} {request} " * 30)
        assert names(Router([greedy, *shop]).search(request))[0] == name, request


def test_a_body_tells_apart_two_skills_that_are_described_alike():
    router = Router(
        [
            skill("deploy_a", "Deploys the service.", "Apply the Helm chart to the cluster."),
            skill("deploy_b", "Deploys the service.", "Start it with Docker Compose."),
        ]
    )
    assert names(router.search("deploy the service with compose"))[0] == "deploy_b"
    assert names(router.search("deploy the service with helm"))[0] == "deploy_a"


def test_a_body_leaves_the_scores_of_other_skills_alone():
    bare = skill("speed_up_pandas", "Use for pandas on a GPU.", title="Dataframe guide")
    for request, _ in FITTING:
        assert Router([TABLES, *SHOP]).search(request) == Router([bare, *SHOP]).search(request)


def test_a_huge_body_keeps_the_words_that_it_uses_most():
    rare = " ".join(f"word{number}" for number in range(2 * limits.BODY_TERMS))
    body = read_terms("", f"{'f' * 64} {rare} Pivots, pivot!").body
    assert body[0] == (2, "pivot")
    assert len(body[1][1].split()) == limits.BODY_TERMS - 1 and "fff" not in body[1][1]
