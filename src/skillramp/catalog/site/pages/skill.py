"""A skill's own page."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

from flask import Response, g, request
from werkzeug.exceptions import NotFound

from skillramp.catalog import provenance
from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.controller import operations, storage
from skillramp.catalog.hidden_skills import shown_manifest, shown_package
from skillramp.catalog.insight import inventory, shared_failures, usage
from skillramp.catalog.insight.records import is_owner, latest_reasons
from skillramp.catalog.site import snippets
from skillramp.catalog.site.language import gettext
from skillramp.catalog.site.paging import page_of
from skillramp.catalog.site.rendering import page, render
from skillramp.catalog.site.upgrades import Upgrades
from skillramp.catalog.store import transaction
from skillramp.catalog.store.releases import (
    Release,
    may_read_files,
    package_of,
    retiring_release,
    visible_releases,
)
from skillramp.catalog.sync.publish import refused
from skillramp.core import limits
from skillramp.core.formats.coerce import Schema, types_of
from skillramp.core.protocol.usage import FeedbackQuery
from skillramp.core.skill.agent_access import agent_access
from skillramp.core.skill.changelog import changelog_entry
from skillramp.core.skill.layout import SKILL_MD
from skillramp.core.skill.names import folder_name
from skillramp.core.skill.package import PROMPT_FILE, Package
from skillramp.core.skill.schema_parts import outline
from skillramp.core.skill.tiers import checklist
from skillramp.core.snapshot import SkillState, is_offered

_VERSIONS_PER_PAGE = 10
_MAX_NESTING = 3
_REASONS = 10


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    required: bool
    rules: Mapping[str, Any]


@page("/skills/<name>", "readers")
def skill(context: RequestContext, name: str) -> Response:
    state, store = context.skill(name), context.node.store
    view, caller = context.view, context.caller
    with store.read_together() as connection:
        releases = visible_releases(connection, context.caller, state)
        release = chosen_release(releases, "version", state.active_version or state.tip)
        package = package_of(connection, state.name, release.digest, with_notes=True)
        package = shown_package(view, caller, package)
        update = storage.load_one(connection, state.name, store.clock())
        last_entry, stable = transaction.last_entry(connection), state.pin or state.now.stable
        is_operator = context.caller.role == "operator"
        is_last = is_operator and stable and operations.is_last_version(update, stable)
        retired = retiring_release(connection, context.caller, state)
        older = dict(zip(releases, list(releases)[1:], strict=False))
        shown = page_of(list(releases), _VERSIONS_PER_PAGE)
    upgrades = Upgrades(context, state)
    manifest, owns = shown_manifest(view, caller, package.manifest), is_owner(caller, state)
    return render(
        "skill.html",
        skill=state,
        update=update,
        last_entry=last_entry,
        last_version=stable if is_last else None,
        release=release,
        provenance=provenance.describe(context, state.name, release.version, package.files),
        manifest=manifest,
        parameters=_table(manifest.parameters),
        returns=_table(manifest.returns or {}),
        sample=snippets.sample(package),
        **_snippets(context, state, package),
        files=sorted(package.content),
        retirement_note=_changelog_text(retired) if retired else "",
        readme=package.readme,
        instructions=_instructions(package),
        may_read_files=may_read_files(context.caller, state, release),
        checklist=checklist(package),
        executes=agent_access(package),
        releases=releases,
        page=shown,
        older=older,
        changes={
            version: upgrades.differences(releases[older[version]], releases[version])
            for version in shown.rows
            if version in older
        },
        usage=usage.of_skill(store, state.name)[0],
        installed=inventory.installed(store, context.view, context.caller, state.name),
        reasons=latest_reasons(store, view, caller, FeedbackQuery(state.name, limit=_REASONS)),
        shared=shared_failures.count(store, state.name) if owns else 0,
        owns=owns,
        refusal=_refusal(context, update.history.tip.folder),
    )


def chosen_release(releases: Mapping[str, Release], argument: str, default: str) -> Release:
    version = request.args.get(argument, "").strip() or default
    if version not in releases:
        raise NotFound(
            gettext(
                "There is no version “%(version)s”. The newest are %(known)s.",
                version=version[:100],
                known=", ".join(list(releases)[:5]),
            )
        )
    return releases[version]


def _refusal(context: RequestContext, folder: str | None) -> str | None:
    found = refused(context.node.store) if context.caller.reads_all else []
    return next((each.message for each in found if each.path == folder), None)


def _snippets(context: RequestContext, state: SkillState, package: Package) -> dict[str, Any]:
    """Returns the commands and the code to copy."""

    @cache
    def lookup(name: str) -> Package | None:
        other = context.view.visible(context.caller).get(name)
        if other is None or other.active_version is None:
            return None
        with context.node.store.read() as connection:
            digest = other.offers[other.active_version].digest
            return package_of(connection, name, digest, with_notes=True)

    if exported := g.get("exported"):
        words = [
            "npx",
            "skills",
            "add",
            exported.base_url or "ADDRESS",
            "-s",
            folder_name(state.name),
        ]
        return {"install": shlex.join(words)}
    if not is_offered(state.tier):
        return {"snippet": (snippets.run_command(package), "bash")}
    url = request.url_root.rstrip("/")
    return {
        "snippet": (snippets.python_call(url, package, lookup), "python"),
        "install": snippets.install_command(url, state.name),
        "needs_token": "L2" in (state.tier, package.manifest.tier)
        or not context.view.settings.admits_visitors,
    }


def _changelog_text(package: Package) -> str:
    entry = changelog_entry(package) or ""
    return "\n".join(line for line in entry.splitlines() if not line.startswith("#")).strip()


def _instructions(package: Package) -> str:
    """Returns the whole source of the file that a model reads, with its front matter."""
    prompt = package.manifest.type == "prompt" and package.find(PROMPT_FILE)
    path = prompt or package.find(SKILL_MD)
    return package.files[path].decode("utf-8-sig", "replace") if path else ""


def _table(schema: Schema) -> list[Field]:
    """Returns a row for each field, with as many levels of inner fields as the page can hold."""
    for depth in range(_MAX_NESTING, 1, -1):
        rows = list(islice(_fields(schema, schema, "", depth), limits.TABLE_FIELDS + 1))
        if len(rows) <= limits.TABLE_FIELDS:
            return rows
    return list(_fields(schema, schema, "", 1))


def _fields(schema: Any, root: Schema, prefix: str, depth: int) -> Iterator[Field]:
    if not depth or prefix.endswith("[]" * _MAX_NESTING + "[]."):
        return
    whole = outline(schema, root)
    for name, field in whole.get("properties", {}).items():
        rules, is_required = outline(field, root), name in whole.get("required", ())
        yield Field(prefix + name, " | ".join(types_of(rules)), is_required, rules)
        yield from _fields(field, root, f"{prefix}{name}.", depth - 1)
    if "items" in whole:
        yield from _fields(whole["items"], root, f"{prefix.removesuffix('.')}[].", depth)
