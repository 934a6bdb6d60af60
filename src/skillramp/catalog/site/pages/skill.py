"""A skill's page, and the comparison of two of its versions."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pprint import pformat
from typing import Any

from flask import Response, g, request
from werkzeug.exceptions import NotFound

from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.site import diffs, markup
from skillramp.catalog.site.language import gettext
from skillramp.catalog.site.paging import page_of
from skillramp.catalog.site.rendering import page, render
from skillramp.errors import InvalidFile
from skillramp.formats.coerce import types_of
from skillramp.package import changelog
from skillramp.package.agent_skill import folder_name
from skillramp.package.cases import Case
from skillramp.package.compatibility import differences
from skillramp.package.manifest import Manifest
from skillramp.package.names import key
from skillramp.package.package import PROMPT_FILE, Package
from skillramp.package.tiers import checklist
from skillramp.releases import queries
from skillramp.releases.sync import refused
from skillramp.rollout import storage
from skillramp.snapshot.model import SkillState
from skillramp.telemetry import insight

_VERSIONS_PER_PAGE = 10
_MAX_NESTING = 3
_PYTHON = """\
from skillramp import Client

with Client({url!r}, token=token) as client:
    session = client.session(conversation_id)
{prepare}    result = session.call({name!r}, {params})"""


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    required: bool
    rules: Mapping[str, Any]


@page("/skills/<name>", "readers")
def skill(context: RequestContext, name: str) -> Response:
    state, store = context.skill(name), context.node.store
    with store.read() as connection:
        releases = queries.releases_of(connection, state.name)
        release = _chosen_release(releases, "version", state.active_version or state.tip)
        package = queries.package_of(connection, state.name, release.digest, with_notes=True)
        update = storage.load_one(connection, state.name, store.clock())
        older = dict(zip(releases, list(releases)[1:], strict=False))
        shown = page_of(list(releases), _VERSIONS_PER_PAGE)
        manifests = {
            version: _without_hidden_skills(
                context, queries.manifest_of(connection, state.name, version)
            )
            for version in {*shown.rows, *filter(None, map(older.get, shown.rows))}
        }
    manifest, case = _without_hidden_skills(context, package.manifest), _first_normal_case(package)
    params = _sample_params(manifest, case)
    return render(
        "skill.html",
        skill=state,
        update=update,
        release=release,
        manifest=manifest,
        parameters=list(_fields(manifest.parameters)),
        returns=list(_fields(manifest.returns or {})),
        params=params,
        case=case,
        snippet=_snippet(state, params),
        npx_command=_npx_command(state),
        retirement_note=_retirement_note(state, package),
        readme=package.readme,
        instructions=_instructions(package),
        may_read_files=_may_read_files(context, state),
        most_chars=markup.MAX_MARKDOWN_CHARS,
        checklist=checklist(package),
        releases=releases,
        page=shown,
        older=older,
        changes={
            version: differences(manifests[older[version]], manifests[version])
            for version in shown.rows
            if version in older
        },
        usage=insight.usage(store, state.name)[0],
        refusal=_refusal(context, update.history.tip.folder),
    )


@page("/skills/<name>/compare", "readers")
def compare(context: RequestContext, name: str) -> Response:
    state = context.skill(name)
    with context.node.store.read() as connection:
        releases = queries.releases_of(connection, state.name)
        versions = list(releases)
        new = _chosen_release(releases, "to", versions[0])
        old = _chosen_release(
            releases, "from", [*versions, new.version][versions.index(new.version) + 1]
        )
        before, after = (queries.package_of(connection, state.name, e.digest) for e in (old, new))
    return render(
        "compare.html",
        skill=state,
        versions=versions,
        old=old,
        new=new,
        changes=differences(
            _without_hidden_skills(context, before.manifest),
            _without_hidden_skills(context, after.manifest),
        ),
        files=diffs.between(before, after) if _may_read_files(context, state) else None,
    )


def _chosen_release(
    releases: Mapping[str, queries.Release], argument: str, default: str
) -> queries.Release:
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


def _may_read_files(context: RequestContext, state: SkillState) -> bool:
    return state.tier != "L1" or context.caller.role != "anonymous"


def _without_hidden_skills(context: RequestContext, manifest: Manifest) -> Manifest:
    visible = context.view.visible(context.caller)
    return replace(
        manifest,
        requires=tuple(name for name in manifest.requires if key(name) in visible),
        fallback=manifest.fallback if key(manifest.fallback or "") in visible else None,
    )


def _npx_command(state: SkillState) -> str | None:
    """Returns the command that installs a public skill from a static export."""
    url = "exported" in g and state.tier == "L3" and state.active_version and g.exported.base_url
    return shlex.join(["npx", "skills", "add", url, "-s", folder_name(state.name)]) if url else None


def _retirement_note(state: SkillState, package: Package) -> str:
    """Returns the changelog entry of the version that deprecated or disabled the skill."""
    if state.status == "active":
        return ""
    at_tip = replace(package, manifest=replace(package.manifest, version=state.tip))
    lines = (changelog.entry(at_tip) or "").splitlines()
    return " ".join(line for line in lines if not line.startswith("#")).strip()


def _instructions(package: Package) -> str:
    prompt = package.manifest.type == "prompt" and package.find(PROMPT_FILE)
    return package.files[prompt].decode("utf-8-sig", "replace") if prompt else package.instructions


def _first_normal_case(package: Package) -> Case | None:
    try:
        return next((case for case in package.cases() if case.kind == "normal"), None)
    except InvalidFile:  # sync publishes a skill even if its test cases do not load
        return None


def _sample_params(manifest: Manifest, case: Case | None) -> dict[str, Any]:
    if manifest.sample_call is not None:
        return dict(manifest.sample_call)
    if case:
        return dict(case.params)
    return {
        field.name: field.rules.get("example", "...")
        for field in _fields(manifest.parameters, depth=1)
        if field.required
    }


def _snippet(state: SkillState, params: Mapping[str, Any]) -> tuple[str, str]:
    """Returns code that calls the skill, and its language. An L1 skill is run from a checkout."""
    if state.tier == "L1":
        given: Sequence[str] = ("--params", markup.as_json(params)) if params else ()
        return shlex.join(["skillramp", "run", state.name, *given]), "bash"
    literal = pformat(params, width=70, sort_dicts=False).replace("\n", "\n" + " " * 13)
    prepare, argument = (f"    params = {literal}\n", "params") if params else ("", "{}")
    url = request.url_root.rstrip("/")
    return _PYTHON.format(url=url, name=state.name, prepare=prepare, params=argument), "python"


def _fields(schema: Any, prefix: str = "", depth: int = _MAX_NESTING) -> Iterator[Field]:
    if not depth or not isinstance(schema, Mapping):
        return
    required = schema.get("required", ())
    properties = schema.get("properties", {})
    for name in dict.fromkeys([*properties, *required]):
        rules = properties[name] if isinstance(properties.get(name), Mapping) else {}
        yield Field(prefix + name, " | ".join(types_of(rules)), name in required, rules)
        yield from _fields(rules, f"{prefix}{name}.", depth - 1)
    yield from _fields(schema.get("items"), f"{prefix.removesuffix('.')}[].", depth)
