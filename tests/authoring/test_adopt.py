"""`eval --adopt` adds what users shared to a skill's evals."""

import json

import pytest

from skillramp.core.skill.worktree import read_package
from skillramp.review.evals.suite import read_evals
from tests.support.engineer import write_instructions

PROMPT, REASON = 'Write "the" 笔记]\n\u2028now', "It left out the breaking changes"
OWN = '{"id": 1, "prompt": "Hi ]", "checks": [{"contains": "evals"}]}'


@pytest.fixture
def folder(catalog, market):
    folder = write_instructions(market)
    catalog.publish()
    share(catalog)
    return folder


def share(catalog, **changes):
    failure = {"session": "s", "version": "1.0.0", "prompt": PROMPT, "reason": REASON} | changes
    catalog.clock.now += 1
    catalog.post("/api/v1/failures/write-notes", "agent", **failure)


def adopt(catalog, name="Write_Notes", exit_code=0):
    return catalog.market.cli(
        "eval", "--adopt", name, exit_code=exit_code, env={"SKILLRAMP_DB": catalog.url}
    )


def test_each_failure_is_added_once_and_its_reason_is_read_as_a_complaint(catalog, market, folder):
    share(catalog, session="another session with the same words")
    assert "tests/evals.json" in adopt(catalog).stdout
    file = market.root / folder / "tests/evals.json"
    (added,) = json.loads(file.read_bytes())["evals"]
    assert (added["prompt"], added["expectations"]) == (PROMPT, [REASON])
    (task,) = read_evals(read_package(market.root, folder))
    assert task.expectations[0].startswith(f'A user rejected an earlier answer, saying: "{REASON}"')
    assert "already" in adopt(catalog).stdout

    file.write_text(json.dumps({"evals": [added | {"prompt": "Edited by its owner"}]}))
    share(catalog, prompt="Another")
    adopt(catalog)
    found = [each["prompt"] for each in json.loads(file.read_bytes())["evals"]]
    assert found == ["Edited by its owner", "Another"]


@pytest.mark.parametrize(
    "saved",
    [
        f'{{"note": {{"evals": []}}, "evals": [{OWN}], "last": []}}'.encode(),
        f'\ufeff{{\r\n\t"evals": [\r\n\t\t{OWN}\r\n\t]\r\n}}\r\n'.encode(),
    ],
)
def test_the_rest_of_the_file_stays_as_it_was_saved(catalog, market, folder, saved):
    (file := market.root / folder / "tests/evals.json").parent.mkdir(exist_ok=True)
    file.write_bytes(saved)
    adopt(catalog)
    after = file.read_bytes()
    assert after.startswith(saved[: saved.index(OWN.encode()) + len(OWN)])
    assert after.count(b"\r\n") in (0, after.count(b"\n")) and (b"\r" in after) == (b"\r" in saved)
    before, (own, added) = json.loads(saved), json.loads(after)["evals"]
    assert (json.loads(after) | {"evals": [own]}, added["prompt"]) == (before, PROMPT)


@pytest.mark.parametrize("saved", [f" [{OWN}]\n", f'{{"cases": [{OWN}]}}', "[]"])
def test_a_file_in_another_tools_shape_keeps_it(catalog, market, folder, saved):
    market.write(f"{folder}/tests/evals.json", saved)
    adopt(catalog)
    found = [each.prompt for each in read_evals(read_package(market.root, folder))]
    assert found == ["Hi ]"] * (OWN in saved) + [PROMPT]


def test_a_broken_or_full_file_is_refused_and_stays(catalog, market, folder):
    full = {"evals": [{"prompt": f"Task {n}", "expectations": ["Fine"]} for n in range(100)]}
    for text, said in (('{"evals": [', "evals.json:1"), (json.dumps(full), "is full")):
        market.write(f"{folder}/tests/evals.json", text)
        assert said in adopt(catalog, exit_code=1).stderr
        assert (market.root / folder / "tests/evals.json").read_text() == text
    assert "no skill named" in adopt(catalog, "absent", exit_code=1).stderr
