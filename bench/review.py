"""Measures review's speed among 1,000 skills, and its false alarms on a real collection.

python -m bench.review [FOLDER_OF_SKILL_MD_SKILLS]
"""

import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import yaml

from tests.review.honest import CODE, Author
from tests.support.market import Market

SKILLS = 1000
RUNS = 5


def review(market, *args):
    command = [sys.executable, "-m", "skillramp", "-C", market.root, "review", "--json", *args]
    return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)


def add_skill(author, number, version="1.0.0", code=CODE):
    """Adds a skill that has its own made-up words, in sentences that all skills share."""
    pick = random.Random(number).choice
    a, b, c = ("".join(pick("bdfgkmpstz") + pick("aeou") for _ in range(4)) for _ in range(3))
    author.skill(
        f"query_{a}",
        version,
        code=code,
        domain=f"domain{number % 20}",
        description=f"Use when the user asks where a {a} is or what its {b} cost.",
        keywords=[f"{a} status", f"{b} {c}"],
        examples=[f"Where is my {a}?", f"What did the {b} cost?", f"Has the {a} {c} shipped?"],
    )


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def speed(root):
    market = Market(root)
    author = Author(market)
    for number in range(SKILLS):
        add_skill(author, number)
        if number % 20 == 19:
            market.commit()
    manifests = list(market.root.glob("skills/*/*/skill.yaml"))

    def parse_all():
        return [yaml.safe_load(path.read_bytes()) for path in manifests]

    def passes():
        answer = review(market)
        assert answer["passed"], answer

    print(
        f"| Pull request, among {len(manifests):,} skills | Median | Slowest | Against the peer |"
    )
    print("| --- | --- | --- | --- |")
    for label, number, version in (("a new skill", SKILLS, "1.0.0"), ("a new version", 7, "1.1.0")):
        add_skill(author, number, version, CODE + "# changed\n")
        ours, peer = zip(*((timed(passes), timed(parse_all)) for _ in range(RUNS)), strict=True)
        median = statistics.median(ours)
        ratio = median / statistics.median(peer)
        print(f"| {label} | {median:.1f} s | {max(ours):.1f} s | {ratio:.1f} times |")
        market.commit()
    print("\nThe peer is `yaml.safe_load` of every manifest. Review's time includes its tests.")


def false_alarms(root, source):
    market = Market(root)
    market.commit()
    folders = [path.parent for path in sorted(source.rglob("SKILL.md"))]
    for folder in folders:
        shutil.copytree(folder, market.root / "skills" / folder.name)
    counts = Counter((each["rule"], each["severity"]) for each in review(market)["findings"])
    print(f"\n| Rule, on {len(folders)} real skills | Errors | Warnings |\n| --- | --- | --- |")
    for rule in sorted({"secrets", "hidden-text", *(rule for rule, _ in counts)}):
        print(f"| {rule} | {counts[rule, 'error']} | {counts[rule, 'warning']} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        speed(Path(scratch, "large"))
        for source in sys.argv[1:2]:
            false_alarms(Path(scratch, "real"), Path(source))
