"""Reads catalog.yaml and the rollout plans from a commit, and records which are invalid."""

from collections.abc import Callable, Collection
from typing import Any, TypeVar

from skillramp.errors import InvalidFile, Problem
from skillramp.releases.git import Repository
from skillramp.rollout.plan import PLANS, plan_name, read_plan_keys
from skillramp.snapshot.settings import SETTINGS_FILE

T = TypeVar("T")


class BranchFiles:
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

    def read(self, path: str, reader: Callable[[bytes], T]) -> T | None:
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
