"""One catalog process: the state that its requests share, and its background jobs."""

import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import structlog

from skillramp.catalog.controller import tick
from skillramp.catalog.controller.notifications import Webhook
from skillramp.catalog.insight import inventory
from skillramp.catalog.rate_limit import RequestLimiter
from skillramp.catalog.store import expiry, lease, sessions
from skillramp.catalog.store.database import Store, Unavailable
from skillramp.catalog.store.tokens import TokenUse
from skillramp.catalog.store.view import StateWatcher
from skillramp.catalog.store.write_queue import GroupCommit
from skillramp.catalog.sync.branch import Branch
from skillramp.catalog.sync.publish import sync
from skillramp.core import limits
from skillramp.core.errors import SkillrampError
from skillramp.core.protocol.admin import SyncReport

SWEEP_S = 600
RECORD_TICK_S = 2

log = structlog.get_logger()


@dataclass
class Node:
    store: Store
    source: Branch
    name: str = field(default_factory=lambda: secrets.token_hex(4))
    rate_limit: int = limits.DEFAULT_REQUESTS_A_MINUTE
    keep_events_s: float = limits.DEFAULT_KEEP_RECORDS_S
    is_exposed: bool = False  # other machines reach it, so by default a visitor needs a token
    leads: bool = False  # it holds the lease, so it syncs and runs the controller
    starting: bool = False  # its first sync is still under way

    def __post_init__(self) -> None:
        self.watcher = StateWatcher(self.store, is_exposed=self.is_exposed)
        self.token_use = TokenUse(self.store)
        self.new_sessions = GroupCommit(partial(sessions.open_together, self.store))
        self.code_attempts = RequestLimiter(limits.LOGIN_CODES_A_MINUTE, self.store.clock)
        self._pushed = threading.Event()
        self._recorded_at = 0.0
        self._discounted_at = 0.0  # so that a tick which keeps failing discounts no time twice
        self._controlled_at: float | None = None  # when the controller's job last ended well

    def sync(self, actor: str = "sync", leader: str | None = None) -> SyncReport:
        report = sync(self.store, self.source, actor, leader)
        self.watcher.expire()
        return report

    def sync_soon(self) -> None:
        """Wakes the sync job after a push, even if this node is not the leader."""
        self._pushed.set()

    def start(self, interval_s: float) -> None:
        """Starts a thread for each job, so that a slow sync or webhook cannot delay a rollback."""
        # SQLite has only one server, so a lease that is still held belongs to its previous run.
        self.leads = self.starting = lease.hold(self.store, self.name, seize=self.store.is_sqlite)
        self._controlled_at = self.store.clock()
        tick_s, webhook = min(interval_s, 1), Webhook()
        _repeat("sync", interval_s, self._sync_job, self._pushed)
        _repeat("controller", tick_s, self._controller_job)
        _repeat("webhook", tick_s, lambda: webhook.deliver(self.store) if self.leads else None)
        _repeat("token use", tick_s, self.token_use.save)
        _repeat("sweep", SWEEP_S, self._expiry_job)

    def check_health(self) -> None:
        """Raises `Unavailable` if this node cannot do all of its work."""
        now = self.store.clock()
        if self.starting or self.watcher.current().catalog.commit is None:
            raise Unavailable("the first sync has not finished")
        if not self.store.takes_writes:
            raise Unavailable("the database takes no writes")
        if silent_s := lease.silent_for_s(self._controlled_at, now):
            raise Unavailable(f"the controller has not finished a tick for {silent_s:.0f} seconds")

    def _expiry_job(self) -> None:
        if self.leads:
            expiry.sweep(self.store, self.keep_events_s)
            inventory.forget_old(self.store, self.watcher.current().view)

    def _sync_job(self) -> None:
        pushed = self._pushed.is_set()
        self._pushed.clear()
        try:
            if self.leads or pushed:
                before = self.watcher.current().catalog.commit
                report = self.sync(leader=None if pushed else self.name)
                if report.commit != before:
                    _log_sync(report)
        finally:
            self.starting = False

    def _controller_job(self) -> None:
        led, self.leads = self.leads, lease.hold(self.store, self.name)
        if self.leads != led:
            log.info("took the lease" if self.leads else "lost the lease", node=self.name)
        if self.leads:
            self._tick()
        self._controlled_at = self.store.clock()

    def _tick(self) -> None:
        now = self.store.clock()
        since = max(lease.last_tick(self.store) or now, self._discounted_at)
        is_first_tick = not self._recorded_at  # agents keep events during a short restart too
        if now - since > (0 if is_first_tick else tick.MIN_OUTAGE_S + RECORD_TICK_S):
            tick.discount_outage(self.store, since, self.name)
            self._discounted_at = now
        for sentence in tick.tick(self.store, self.name):
            log.info(sentence)
        if abs(self.store.clock() - self._recorded_at) >= RECORD_TICK_S:
            lease.record_tick(self.store)
            self._recorded_at = self.store.clock()


def _log_sync(report: SyncReport) -> None:
    log.info("synced", commit=report.commit, released=len(report.published))
    for change in report.changes:
        log.info(change)
    if report.guessed:
        log.warning("took the branch's tip to be stable", skills=report.guessed)
    for refusal in report.refused:
        log.warning("refused", path=refusal.path, cause=refusal.message)


def _repeat(
    name: str, every_s: float, job: Callable[[], object], wake: threading.Event | None = None
) -> None:
    """Runs a job forever in a thread. A repeated failure is logged once, as is the recovery."""
    pause = wake or threading.Event()

    def loop() -> None:
        failing = None
        while True:
            try:
                job()
                if failing:
                    log.info("recovered", job=name)
                failing = None
            except Exception as error:
                if str(error) != failing:
                    is_bug = not isinstance(error, SkillrampError | OSError)
                    log.error("failed", job=name, cause=str(error), exc_info=is_bug)
                failing = str(error)
            pause.wait(every_s)

    threading.Thread(target=loop, name=name, daemon=True).start()
