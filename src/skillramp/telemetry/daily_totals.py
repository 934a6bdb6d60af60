"""Daily counts for each skill and version. They outlive the events that they count.

metric      label
outcome     fine, refusal, error or not_run
code        the error code of a call that has one
time        a `time_bucket`
team        each team of the calling token; empty for a token without one
feedback    good or bad
offered     empty: a route offered it
taken       empty: the session then called it
instead     the skill that was called when this one had been ranked first
unmatched   empty, under the empty skill: a route offered nothing
"""

import math

DAY_S = 86400
_BUCKETS_A_DOUBLING = 4


def time_bucket(duration_ms: float) -> str:
    """A percentile read from these is within 9% of the true one."""
    return str(round(math.log2(max(duration_ms, 0.01)) * _BUCKETS_A_DOUBLING))


def bucket_ms(label: str) -> float:
    return math.pow(2, int(label) / _BUCKETS_A_DOUBLING)
