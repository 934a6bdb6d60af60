"""The routes for a version's worst sessions, and for the prompts that users share."""

from skillramp.catalog.api.routes import route
from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.controller import queries
from skillramp.catalog.controller.worst_sessions import worst_sessions
from skillramp.catalog.insight import shared_failures
from skillramp.catalog.insight.records import is_owner
from skillramp.core.errors import NotFound
from skillramp.core.protocol.failures import (
    FailureIds,
    FailureToShare,
    SharedFailures,
    Withdrawal,
    WorstSessions,
    WorstSessionsQuery,
)
from skillramp.core.skill.names import key


@route("GET", "/api/v1/rollouts/<name>/sessions", "readers")
def list_worst_sessions(
    context: RequestContext, name: str, query: WorstSessionsQuery
) -> WorstSessions:
    """Lists the new version's sessions, worst first, for the skill's owner."""
    skill = context.owned_skill(name)
    with context.node.store.read_together() as connection:
        attempts = list(queries.attempts(connection, skill.name).values())
        version = query.version or (attempts[0].canary if attempts else "")
        rollouts = [each for each in attempts if each.canary == version]
        if query.version and not rollouts:
            raise NotFound(f"{skill.name} has had no rollout of {query.version!r}")
        settings = context.view.settings
        return WorstSessions(worst_sessions(connection, rollouts, settings, query.limit))


@route("POST", "/api/v1/failures/<name>", "agents")
def share_failure(context: RequestContext, name: str, body: FailureToShare) -> FailureIds:
    """Shares the prompt of a turn in which a skill did badly, for its owner to make an eval of."""
    store, caller = context.node.store, context.caller
    sender = shared_failures.sender_of(context.state, caller)
    return FailureIds([shared_failures.share(store, caller, sender, context.skill(name), body)])


@route("GET", "/api/v1/failures/<name>", "readers")
def list_failures(context: RequestContext, name: str) -> SharedFailures:
    """Lists the prompts that were shared about a skill, newest first, for its owner."""
    skill = context.owned_skill(name, deleted=True)
    return SharedFailures(shared_failures.of_skill(context.node.store, skill.name))


@route("POST", "/api/v1/failures/<name>/withdraw", "readers")
def withdraw_failures(context: RequestContext, name: str, body: Withdrawal) -> FailureIds:
    """Deletes prompts that the caller shared. It works even if the caller has lost the skill.

    An operator, or an agent's token of the skill's owner, may also delete anyone's by its id.
    """
    caller, skill = context.caller, context.view.skills.get(key(name))
    may_tidy = caller.role in ("agent", "operator") and skill and is_owner(caller, skill)
    sender = None if body.id and may_tidy else shared_failures.sender_of(context.state, caller)
    is_known = skill is not None and caller.role != "anonymous"
    store = context.node.store
    ids = shared_failures.withdraw(store, name, sender=sender, id=body.id) if is_known else []
    if not ids:
        which = f" with the id {body.id!r}" if body.id else ""
        raise NotFound(f"the catalog has no prompt of yours about {name!r:.100}{which}")
    return FailureIds(ids)
