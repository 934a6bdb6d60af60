"""The feeds that other tools install from. They hold only the active version of each L3 skill."""

import json
import threading
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from msgspec import Struct, field

from skillramp.catalog.hidden_skills import hidden_names, shown_package
from skillramp.catalog.store import releases
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.view import View
from skillramp.core.errors import NotFound
from skillramp.core.skill.agent_skill import AgentSkill, agent_skill
from skillramp.core.skill.archive import digest_of, pack
from skillramp.core.skill.names import folder_name, slug
from skillramp.core.snapshot import Caller, SkillState

SKILLS_PATH = ".well-known/agent-skills"
PLUGINS_PATH = ".claude-plugin"
_DISCOVERY_SCHEMA = "https://schemas.agentskills.io/discovery/0.2.0/schema.json"


class FeedSkill(Struct):
    name: str
    type: Literal["archive"]
    description: str
    url: str
    digest: str


class SkillFeed(Struct):
    schema: str = field(name="$schema")
    skills: list[FeedSkill]


class Plugin(Struct):
    name: str
    version: str
    description: str
    author: dict[str, str]
    source: dict[str, str] | str


class PluginMarketplace(Struct):
    name: str
    description: str
    owner: dict[str, str]
    plugins: list[Plugin]


@dataclass(frozen=True)
class FeedEntry:
    name: str
    version: str
    description: str
    author: str
    skill_digest: str
    plugin_digest: str

    @property
    def file(self) -> str:
        return f"{self.name}/{self.version}.zip"


# A release never changes, so it is zipped only once to compute its digests.
_ENTRIES: dict[tuple[str, str, frozenset[str]], FeedEntry] = {}
_NAMED: dict[str, tuple[str | None, ...]] = {}  # the other skills that each digest names
_PACKING = threading.Lock()


def public(view: View) -> dict[str, SkillState]:
    """Returns the skills that the feeds hold, by folder name."""
    if not view.settings.admits_visitors:
        raise NotFound("this catalog has no feeds: they are public, and need `anonymous: read`")

    def build() -> dict[str, SkillState]:
        offered = (
            s for s in view.visible(Caller()).values() if s.tier == "L3" and s.active_version
        )
        return {folder_name(skill.name): skill for skill in offered}

    return view.memo(Caller(), "public", build)


def folder_of(store: Store, view: View, skill: SkillState) -> AgentSkill:
    with store.read() as connection:
        package = releases.package_of(connection, skill.name, _digest(skill))
    return agent_skill(shown_package(view, Caller(), package))


def as_plugin(folder: AgentSkill, version: str) -> AgentSkill:
    """Wraps a skill as a plugin. Under `skills/`, its own `hooks/` or `.mcp.json` are not run."""
    inside = f"skills/{folder.name}/"
    about = {"name": folder.name, "version": version, "description": folder.description}
    files = {inside + path: raw for path, raw in folder.files.items()}
    about_json = json.dumps(about | {"author": {"name": folder.author}}, indent=2)
    files[f"{PLUGINS_PATH}/plugin.json"] = about_json.encode()
    executable = frozenset(inside + path for path in folder.executable)
    return replace(folder, files=files, executable=executable)


def zipped(folder: AgentSkill) -> bytes:
    return pack(folder.files, folder.executable)


def entry_of(store: Store, view: View, skill: SkillState) -> FeedEntry:
    digest, version = _digest(skill), str(skill.active_version)
    with _PACKING:
        if digest not in _NAMED:
            with store.read() as connection:
                manifest = releases.manifest_of(connection, skill.name, version)
            _NAMED[digest] = manifest.fallback, manifest.replaced_by
        release = skill.name, digest, hidden_names(view, Caller(), *_NAMED[digest])
        if release not in _ENTRIES:
            folder = folder_of(store, view, skill)
            digests = (digest_of(zipped(each)) for each in (folder, as_plugin(folder, version)))
            _ENTRIES[release] = FeedEntry(
                folder.name, version, folder.description, folder.author, *digests
            )
        return _ENTRIES[release]


def skill_feed(entries: Iterable[FeedEntry]) -> SkillFeed:
    skills = [FeedSkill(e.name, "archive", e.description, e.file, e.skill_digest) for e in entries]
    return SkillFeed(_DISCOVERY_SCHEMA, skills)


def marketplace(
    title: str, entries: Iterable[FeedEntry], base_url: str | None
) -> PluginMarketplace:
    """Returns the marketplace. Its plugins are archives under `base_url`, or else folders."""

    def source(entry: FeedEntry) -> dict[str, str] | str:
        if base_url is None:
            return f"./plugins/{entry.name}"
        url = f"{base_url.rstrip('/')}/{PLUGINS_PATH}/{entry.file}"
        return {"source": "archive", "url": url, "sha256": entry.plugin_digest.partition(":")[2]}

    plugins = [
        Plugin(e.name, e.version, e.description, {"name": e.author}, source(e)) for e in entries
    ]
    # The prefix prevents a clash with the names that Claude Code reserves.
    return PluginMarketplace(
        folder_name(f"skillramp-{slug(title)}"), title, {"name": title}, plugins
    )


def _digest(skill: SkillState) -> str:
    return skill.offers[str(skill.active_version)].digest
