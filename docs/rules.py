"""Prints docs/rules.md, from the rules themselves."""

from skillramp.review.rules import ERRORS_AT_L1, load_rules

OPENING = """\
# Review rules

<!-- Generated from the rules: python docs/rules.py > docs/rules.md -->

At L2 and L3 every rule is an error, except for the checks that are described as warnings.
[Review](review.md) explains how a change is judged, and how to make an exception.

| Rule | At L1 |
| --- | --- |"""


def reference():
    rules = load_rules()
    rows = (
        f"| [{rule.name}](#{rule.name}) | {'error' if rule.name in ERRORS_AT_L1 else 'warning'} |"
        for rule in rules
    )
    entries = (f"\n## {rule.name}\n\n{rule.explanation.strip()}" for rule in rules)
    return "\n".join([OPENING, *rows, *entries]) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
