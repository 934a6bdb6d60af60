from fractions import Fraction
from itertools import combinations, product

from bench.evals import refused
from skillramp.review.evals.results import Score, chance_of_drop, reach_verdict


def decide_fixed(*evals):
    """Each eval is (base, head) or (base, head, is_added), where a side always or never passes."""
    runs = [0] * len(evals)

    def run(indexes, count):
        for index in indexes:
            runs[index] = count
        return [Score(n, n * e[0], n * e[1], *e[2:]) for n, e in zip(runs, evals, strict=True)]

    return reach_verdict(len(evals), run), runs


def test_the_chance_equals_that_of_trying_every_shuffle():
    scores = [Score(3, 3, 1), Score(3, 2, 1), Score(2, 1, 1)]
    results = [[1] * (s.base + s.head) + [0] * (2 * s.runs - s.base - s.head) for s in scores]
    halves = [[sum(half) for half in combinations(each, len(each) // 2)] for each in results]
    totals = [sum(shuffle) for shuffle in product(*halves)]
    assert chance_of_drop(scores) == Fraction(sum(total <= 3 for total in totals), len(totals))


def test_it_stops_as_soon_as_the_result_is_clear():
    assert decide_fixed((1, 1), (0, 0)) == ("same", [3, 3])
    assert decide_fixed((1, 0), (1, 0)) == ("worse", [3, 3])
    assert decide_fixed((1, 0)) == ("worse", [10])
    assert decide_fixed((0, 1)) == ("better", [3])


def test_one_eval_that_always_fails_now_is_worse_even_if_others_got_better():
    assert decide_fixed((1, 0), (0, 1), (0, 1)) == ("worse", [10, 3, 3])


def test_added_evals_cannot_hide_a_drop_in_the_bases():
    scores = [Score(3, 3, 1)] * 4 + [Score(3, 0, 3, is_added=True)] * 20
    assert reach_verdict(len(scores), lambda *_: scores) == "worse"


def test_false_alarms_are_rare_and_a_halved_pass_rate_is_caught():
    assert refused(evals=5, factor=1, trials=600)[0] <= 0.03
    assert refused(evals=5, factor=0.5, trials=200)[0] >= 0.9
