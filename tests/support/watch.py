"""Takes query_order through a promotion, its watch and a re-check, in a `Catalog`."""

import itertools
from weakref import WeakKeyDictionary

from tests.support.catalog import QUICK_PLAN, call, measure

DAY = 86400

# A session's id decides its arm, so each test counts from zero.
_session_ids = WeakKeyDictionary()


def merge(catalog, version=None, name="query_order", tier="L3", **plan):
    """Merges a version, or keys of the default plan."""
    if version:
        catalog.market.skill(name, version, tier=tier)
    catalog.market.write("rollout/defaults.yaml", QUICK_PLAN | plan)
    catalog.publish()
    return catalog.status(name)


def sessions(catalog, count, fails=(), **by_version):
    """Runs new sessions, and returns each one's version. Those on a version in `fails` fail."""
    numbers = _session_ids.setdefault(catalog, itertools.count())
    ids = [f"w{next(numbers)}" for _ in range(count)]
    given = {each: catalog.resolve(each)["active_version"] for each in ids}
    events = [call(s, code="TIMEOUT" if v in fails else None) for s, v in given.items()]
    for name, values in by_version.items():
        events += [measure(s, **{name: values[v]}) for s, v in given.items()]
    catalog.report(*events)
    return given


def until_a_step(catalog, *args, **options):
    """Runs sessions two at a time, and returns the controller's next sentence."""
    for _ in range(100):
        sessions(catalog, 2, *args, **options)
        if said := catalog.tick(1):
            return said[0]
    return None


def promote(catalog):
    """Releases 1.0.0, and has the controller promote 1.1.0."""
    merge(catalog, "1.0.0")
    merge(catalog, "1.1.0")
    sessions(catalog, 70)
    assert "promoted" in catalog.tick(3 * DAY)[0]
