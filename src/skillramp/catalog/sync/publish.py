"""Publishes the branch: releases, settings and plans, and the rollouts that they start."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa

from skillramp.catalog.controller import freeze, storage
from skillramp.catalog.store import bulk
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.releases import releases_of
from skillramp.catalog.store.tables import catalog, notes, refusals, releases, skills
from skillramp.catalog.store.transaction import Edit, editing
from skillramp.catalog.sync import provenance
from skillramp.catalog.sync.branch import Branch
from skillramp.catalog.sync.scan import Scan, SkillAtTip, scan
from skillramp.core.audit import LogEntry
from skillramp.core.errors import InvalidFile, Problem
from skillramp.core.protocol.admin import Refusal, SyncReport
from skillramp.core.reasons import reason
from skillramp.core.settings import SETTINGS_FILE, Settings, read_settings
from skillramp.core.skill.layout import SKILLS
from skillramp.core.snapshot import is_offered
from skillramp.repository import history
from skillramp.repository.git import GitError, Repository
from skillramp.rollout import branch_changes
from skillramp.rollout.plan import DEFAULTS, PLANS, Plan, make_plan, plan_name, read_plan_keys
from skillramp.rollout.release_history import BranchTip, RolloutUpdate

_T = TypeVar("_T")


def sync(
    store: Store, source: Branch, actor: str = "sync", leader: str | None = None
) -> SyncReport:
    try:
        while (report := _try_sync(store, source, actor, leader)) is None:
            pass
    except GitError as error:
        _record_error(store, str(error))
        raise
    _record_error(store, None)
    report.refused = refused(store)
    return report


def refused(store: Store) -> list[Refusal]:
    with store.read() as connection:
        return [Refusal(*row) for row in connection.execute(sa.select(refusals).order_by("path"))]


class _BranchFiles:
    """The settings and plans at the branch's head, and why any of them is refused."""

    def __init__(self, repo: Repository, head: str, since: str | None) -> None:
        self._repo = repo
        self._tree = repo.tree(head, PLANS, SETTINGS_FILE)
        before = repo.tree(since, PLANS, SETTINGS_FILE) if since else {}
        self.is_full_scan = since is None
        self.changed = {path for path, _ in before.items() ^ self._tree.items()}
        self.refusals: dict[str, str | None] = dict.fromkeys(self.changed)
        self.plans: dict[str, list[str]] = {}
        for path in self._tree:
            if name := plan_name(path):
                self.plans.setdefault(name, []).append(path)

    def read(self, path: str, reader: Callable[[bytes], _T]) -> _T | None:
        self.refusals[path] = None
        try:
            return reader(self._repo.document(self._tree.get(path)) or b"")
        except InvalidFile as error:
            self.refusals[path] = str(error).replace("\0", "")
            return None

    def plan_keys(self, name: str, **known: Collection[str]) -> dict[str, Any] | None:
        match self.plans.get(name, []):
            case []:
                return {}
            case [path]:
                return self.read(path, lambda raw: read_plan_keys(raw, path, **known))
            case [first, *others]:
                for path in others:
                    self.refuse(path, f"{first} is a plan for the same skill", "keep one of them")
        return None

    def refuse(self, path: str, message: str, help: str) -> None:
        self.refusals[path] = str(Problem(path, 1, message, help))


def _try_sync(store: Store, source: Branch, actor: str, leader: str | None) -> SyncReport | None:
    """Syncs once. Returns None if another sync committed first."""
    # Before the branch is read, so that a slow node never replaces a commit with an older one.
    with store.read() as connection:
        last, plans = connection.execute(sa.select(catalog.c.commit, catalog.c.plan_files)).one()
    with source.open() as (repo, head):
        # A migration clears `plan_files`, so that files are read again with today's defaults.
        if head == last and plans is not None:
            provenance.record(store, repo, head)
            return SyncReport(head)
        since = last if last and history.continues(repo, last, head) else None
        again = [each.path for each in refused(store) if each.path.startswith(f"{SKILLS}/")]
        found = scan(store, repo, head, since, again, all_successors=plans is None)
        files = _BranchFiles(repo, head, since)
        facts = dict(zip(("origin", "branch"), source.origin(repo), strict=True))
        at = {"commit": head, "committed_at": history.committed_at(repo, head)}
        rewritten = (
            last and not since and repo.ask("merge-base", "--is-ancestor", last, head) is None
        )
        with editing(store, actor, leader=leader) as edit:
            if edit.catalog.commit != last:
                return None
            edit.updates.update(facts, **at, synced_at=edit.now)
            if rewritten:
                edit.updates["rewritten_at"] = edit.now
                why = reason("branch_rewritten", old=last[:12], new=head[:12])
                edit.entries.append(LogEntry("force_push", why))
            report = _publish(edit, found, files, SyncReport(head))
        provenance.record(store, repo, head)
        return report


def _publish(edit: Edit, found: Scan, files: _BranchFiles, report: SyncReport) -> SyncReport:
    connection = edit.connection
    freeze.end_if_over(edit)
    bulk.insert(connection, releases, list(found.releases.values()))
    bulk.put(connection, notes, [{"skill": s, "bytes": tip.notes} for s, tip in found.tips.items()])
    for (skill, version), row in found.releases.items():
        why = reason(
            "released", name=row["manifest"].name, version=version, commit=row["commit"][:12]
        )
        edit.entries.append(LogEntry("release", why, skill, version))
        report.published.append(f"{row['manifest'].name}@{version}")

    settings, defaults, for_all = _shared_files(edit, files)
    planned = {name for path in files.changed if (name := plan_name(path))} - {DEFAULTS}
    everyone = connection.scalars(sa.select(skills.c.skill)).all() if for_all else ()
    touched = {*found.tips, *found.folders, *found.successors, *planned, *everyone}
    updates = storage.load(connection, touched, edit.now)
    tips = _passed(edit, found) | {skill: _tip(tip) for skill, tip in found.tips.items()}
    new = {skill: tip for skill, tip in tips.items() if skill not in updates}
    updates |= storage.first_updates(connection, new.values(), edit.now)
    for name in planned - updates.keys():
        for path in files.plans.get(name, ()):
            files.refuse(path, f"there is no skill named {name}", "name the file after its skill")

    for (skill, version), row in found.releases.items():
        if row["manifest"].read_only and row["manifest"].only_reads and skill in updates:
            updates[skill].history.read_only.append(version)

    offered = Counter(
        skill for (skill, _), row in found.releases.items() if is_offered(row["tier"])
    )
    for skill, update in sorted(updates.items()):
        plan = _plan(edit, files, skill, settings, defaults)
        plan = plan or (make_plan(defaults) if skill in new else update.history.plan)
        tip = _current_tip(update, found, skill)
        branch_changes.follow(update, tip, plan, is_new=skill in new)
        report.changes += [
            str(entry.reason) for entry in update.entries if entry.action != "stable"
        ]
        if skill in new and offered[skill] > 1 and update.history.stable and not plan.stable:
            report.guessed.append(update.name)
    storage.save(edit, updates.values())
    _record_refusals(edit, found.refusals | files.refusals, files.is_full_scan)
    return report


def _shared_files(edit: Edit, files: _BranchFiles) -> tuple[Settings, dict[str, Any], bool]:
    """Returns the settings, the default plan, and whether every plan must be read again."""
    stored = edit.catalog.settings and msgspec.convert(edit.catalog.settings, Settings)
    # Settings that never loaded may have been meant to keep visitors out.
    settings = files.read(SETTINGS_FILE, read_settings) or stored or Settings(anonymous="none")
    defaults = files.plan_keys(DEFAULTS, teams=settings.teams)
    if defaults is None:
        defaults = edit.catalog.defaults or {}
    if settings != stored:
        edit.new_revision()
        edit.entries.append(LogEntry("settings", reason("file_changed", path=SETTINGS_FILE)))
    plan_files = {name: paths[0] for name, paths in files.plans.items()}
    edit.updates.update(settings=settings, defaults=defaults, plan_files=plan_files)
    changed = (settings, defaults) != (stored, edit.catalog.defaults)
    return settings, defaults, files.is_full_scan or changed or edit.catalog.plan_files is None


def _plan(
    edit: Edit, files: _BranchFiles, skill: str, settings: Settings, defaults: dict[str, Any]
) -> Plan | None:
    if skill == DEFAULTS or skill not in files.plans:
        return make_plan(defaults)
    versions = [
        v for v, each in releases_of(edit.connection, skill).items() if is_offered(each.tier)
    ]
    keys = files.plan_keys(skill, teams=settings.teams, versions=versions)
    return None if keys is None else make_plan(defaults, keys)


def _passed(edit: Edit, found: Scan) -> dict[str, BranchTip]:
    """Returns the skills that have gone and left a successor, of which no sync may have heard.

    They are stored too, since they link a chain, and a rebuilt catalog still has their followers.
    """
    return {
        skill: replace(_tip(tip), folder=None)
        for skill, tip in found.gone.items()
        if skill in found.successors and tip.manifest.version in releases_of(edit.connection, skill)
    }


def _current_tip(update: RolloutUpdate, found: Scan, skill: str) -> BranchTip:
    if skill in found.tips:
        return _tip(found.tips[skill])
    before = update.history.tip
    folder = found.folders.get(skill, before.folder)
    successor = None if folder else found.successors.get(skill)
    return replace(before, folder=folder, replaced_by=successor or before.replaced_by)


def _tip(present: SkillAtTip) -> BranchTip:
    keys = BranchTip.__dataclass_fields__.keys() - {"folder"}
    return BranchTip(
        folder=present.folder, **{name: getattr(present.manifest, name) for name in keys}
    )


def _record_refusals(edit: Edit, by_path: dict[str, str | None], replace_all: bool) -> None:
    before: dict[str, str] = dict(edit.connection.execute(sa.select(refusals)).all())
    merged = by_path if replace_all else before | by_path
    after = {path: text for path, text in merged.items() if text}
    if after != before:
        edit.connection.execute(refusals.delete())
        rows = [{"path": path, "message": text} for path, text in after.items()]
        bulk.insert(edit.connection, refusals, rows)
        new = (text for path, text in after.items() if before.get(path) != text)
        edit.entries += [LogEntry("refuse", text) for text in new]


def _record_error(store: Store, message: str | None) -> None:
    with store.read() as connection:
        known = connection.scalar(sa.select(catalog.c.sync_error))
    if known != message:
        with store.write() as connection:
            connection.execute(catalog.update().values(sync_error=message))
