"""Writers that share sessions neither deadlock nor disagree, and new sessions share commits."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillramp.catalog.store import sessions, write_queue
from skillramp.catalog.store.write_queue import GroupCommit
from tests.support.catalog import call
from tests.support.server import eventually


@pytest.mark.both_databases
def test_batches_that_share_new_sessions_are_all_accepted(catalog, market):
    def send(seed):
        # Each batch has sessions that an earlier one stored, and some that others are storing.
        numbers = random.Random(seed).sample(range(seed * 20, seed * 20 + 150), 60)
        body = {"events": [call(f"s{number * 7919 % 1000}") for number in numbers]}
        return catalog.app.test_client().post("/api/v1/events", json=body, headers=bearer).json

    market.skill()
    catalog.publish()
    market.skill(version="1.1.0")
    catalog.publish()
    bearer = {"Authorization": f"Bearer {catalog.secrets[catalog.token('agent')]}"}
    with ThreadPoolExecutor(4) as pool:
        assert [answer.get("accepted") for answer in pool.map(send, range(32))] == [60] * 32


@pytest.mark.both_databases
def test_a_group_stores_new_sessions_and_keeps_the_revisions_of_known_ones(catalog):
    def begin(revision, *keys):
        requests = [sessions.NewSession(*key, revision, range(9)) for key in keys]
        return [held and held.revision for held in sessions.open_together(catalog.store, requests)]

    assert begin(1, ("a", "old"), ("a", "会话")) == [1, 1]
    assert begin(2, ("a", "会话"), ("b", "会话"), ("b", "会话"), ("a", "old")) == [1, 2, 2, 1]
    catalog.clock.now += 2 * 86400
    assert begin(3, ("a", "old"), ("a", "new")) == [None, 3]
    assert begin(3, ("a", "old")) == [3]


class HeldWrite:
    """Writes groups by doubling their requests. The first group waits until it is released."""

    def __init__(self):
        self.groups, self.release = [], threading.Event()

    def __call__(self, requests):
        self.groups.append(sorted(requests))
        self.release.wait(20)
        return [2 * each for each in requests]


def test_requests_that_arrive_during_a_write_share_the_next(monkeypatch):
    monkeypatch.setattr(write_queue, "STALL_S", 20)
    write = HeldWrite()
    commit = GroupCommit(write)
    with ThreadPoolExecutor(4) as pool:
        first = pool.submit(commit.submit, 1)
        eventually(lambda: write.groups)
        others = pool.map(commit.submit, (2, 3, 4))
        eventually(lambda: len(commit._open.requests) == 3)
        write.release.set()
        assert [first.result(), *others] == [2, 4, 6, 8]
    assert write.groups == [[1], [2, 3, 4]]


def test_nobody_waits_long_behind_a_group_that_is_blocked(monkeypatch):
    monkeypatch.setattr(write_queue, "STALL_S", 0.05)
    write = HeldWrite()
    commit = GroupCommit(write)
    with ThreadPoolExecutor(4) as pool:
        first = pool.submit(commit.submit, 1)
        eventually(lambda: write.groups)
        assert list(pool.map(commit.submit, (2, 3, 4))) == [None] * 3
        write.release.set()
        assert first.result() == 2
