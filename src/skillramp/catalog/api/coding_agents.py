"""The routes for the hooks of coding agents, and the inventory that they report."""

import hashlib
from contextlib import suppress
from itertools import chain

import msgspec
from flask import Response

from skillramp.catalog.api.routes import JSON, route
from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.following import Follower
from skillramp.catalog.insight import inventory
from skillramp.catalog.sessions import revision_of
from skillramp.catalog.store.releases import visible_releases
from skillramp.core.errors import NotFound
from skillramp.core.protocol.coding_agents import (
    CheckIn,
    CheckInResult,
    FolderContents,
    Inventory,
    InventoryQuery,
    Recorded,
    SkillSets,
    SkillStanding,
)
from skillramp.core.skill.names import key


@route("POST", "/api/v1/check-in", "readers", response=CheckInResult, errors={204: None})
def check_in(context: RequestContext, body: CheckIn) -> Response:
    """Returns the skills and versions that a session should hold, and the state of those it holds.

    A skill that the caller may not see is left out. The status is 204 if the result would have the
    fingerprint `known`.
    """
    caller, view, number = context.caller, context.view, context.view.number
    if body.session:
        view, number = revision_of(context, body.session, body.revision)
    session = (body.session, number) if body.session else None
    follower = Follower(context.node.store, view, caller, session)
    resolved = {
        entry: [skill.name for skill in found]
        for entry in dict.fromkeys(body.follow)
        if (found := follower.resolve(entry)) is not None
    }
    followed = dict.fromkeys(chain(body.follow, *resolved.values()))
    skills = {}
    for name in (*followed, *body.held):
        with suppress(NotFound):
            skills[name] = view.find(caller, name, deleted=True)
    histories = inventory.histories(context.node.store, set(map(key, skills)))
    held_by_key = {key(name): version for name, version in body.held.items()}
    result = CheckInResult(view.ids[number], caller.role == "agent", {}, resolved=resolved)
    result.token_expires_at = context.token_expires_at
    for name, skill in skills.items():
        version = follower.version(skill) if name in followed else None
        history, held = histories[key(name)], body.held.get(name) or held_by_key.get(key(name))
        if held and held in history.yanked:  # the reason may be about a release that is hidden
            with context.node.store.read() as connection:
                held = held if held in visible_releases(connection, caller, skill) else None
        current = follower.current(view.skills[key(name)])
        result.skills[name] = SkillStanding(
            skill.name,
            version,
            skill.offers[version].digest if version else None,
            inventory.version_state(skill, history, held),
            str(history.yanked[held]) if held in history.yanked else None,
            skill.replaced_by,
            current.name if current and current.name != skill.name else None,
            [each.name for each in follower.requirements(skill)] if version else [],
            skill.judge if version else None,
        )
    result.fingerprint = hashlib.sha256(msgspec.json.encode(result)).hexdigest()[:24]
    if result.fingerprint == body.known:
        return Response(status=204)
    return Response(msgspec.json.encode(result), content_type=JSON)


@route("GET", "/api/v1/sets", "readers")
def list_sets(context: RequestContext) -> SkillSets:
    """Lists the sets, each with the skills that the caller would get by following it."""
    return SkillSets(Follower(context.node.store, context.view, context.caller).sets())


@route("POST", "/api/v1/installations", "agents")
def record_installations(context: RequestContext, body: FolderContents) -> Recorded:
    """Reports all the skills that one folder holds, in place of its earlier report."""
    store, view, caller = context.node.store, context.view, context.caller
    return Recorded(inventory.record(store, view, caller, body.folder, body.skills))


@route("GET", "/api/v1/installations", "readers")
def list_installations(context: RequestContext, query: InventoryQuery) -> Inventory:
    """Lists who has which version: of the skills that the caller owns, and the caller's own."""
    store, view, caller = context.node.store, context.view, context.caller
    return Inventory(inventory.installed(store, view, caller, query.skill))
