"""OFREP, OpenFeature's protocol. A flag is a skill, and its value is the session's version."""

from typing import Annotated, Any, Literal

import msgspec
from flask import Response, request
from msgspec import UNSET, Meta, Struct, UnsetType

from skillramp.catalog.api.routes import JSON, EncodedJson, route
from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.sessions import revision_of
from skillramp.catalog.store.view import View
from skillramp.core.assign import assign
from skillramp.core.errors import NotFound
from skillramp.core.protocol.events import SessionId
from skillramp.core.snapshot import SkillState, is_offered

Code = Literal["PARSE_ERROR", "TARGETING_KEY_MISSING", "INVALID_CONTEXT", "FLAG_NOT_FOUND"]


class EvaluationContext(Struct, rename="camel"):
    targeting_key: Annotated[SessionId, Meta(description="The session's id")]
    revision: Annotated[str | None, Meta(description="For a new session to keep, if known")] = None


class EvaluationRequest(Struct):
    context: EvaluationContext


class Evaluation(Struct):
    key: str
    value: Annotated[str, Meta(description="The session's version")]
    reason: Literal["SPLIT", "TARGETING_MATCH", "STATIC"]
    variant: Literal["stable", "canary", "pinned"]
    metadata: Annotated[dict[str, str], Meta(description="`revision`: send it with events")]


class Evaluations(Struct):
    flags: list[Evaluation]
    metadata: dict[str, str]


class EvaluationFailure(Struct, rename="camel"):
    error_code: Code
    error_details: str
    key: str | UnsetType = UNSET


@route(
    "POST",
    "/ofrep/v1/evaluate/flags/<key>",
    "readers",
    response=Evaluation,
    body=EvaluationRequest,
    errors={400: EvaluationFailure, 404: EvaluationFailure},
)
def evaluate_flag(context: RequestContext, key: str) -> Evaluation | Response:
    """Returns a session's version of a skill, or FLAG_NOT_FOUND if no version is on offer."""
    if isinstance(parsed := _parse_context(), EvaluationFailure):
        return _error_response(parsed, key)
    try:
        skill = context.skill(key)
        if is_offered(skill.tier, skill.status):
            view, number = revision_of(context, parsed.targeting_key, parsed.revision)
            if found := _evaluate(context, view, view.find(context.caller, key), parsed, number):
                return msgspec.structs.replace(found, key=key)
        raise NotFound(f"{skill.name} has no version on offer")
    except NotFound as error:
        return _error_response(EvaluationFailure("FLAG_NOT_FOUND", str(error)), key)


@route(
    "POST",
    "/ofrep/v1/evaluate/flags",
    "readers",
    response=Evaluations,
    body=EvaluationRequest,
    errors={400: EvaluationFailure},
)
def evaluate_flags(context: RequestContext) -> Response:
    """Returns a session's version of every skill that is on offer to the caller."""
    if isinstance(parsed := _parse_context(), EvaluationFailure):
        return _error_response(parsed)
    view, number = revision_of(context, parsed.targeting_key, parsed.revision)
    skills = view.visible(context.caller).values()
    flags = [flag for skill in skills if (flag := _evaluate(context, view, skill, parsed, number))]
    return EncodedJson.of(Evaluations(flags, {"revision": view.ids[number]})).response()


def _evaluate(
    context: RequestContext, view: View, skill: SkillState, parsed: EvaluationContext, number: int
) -> Evaluation | None:
    given = assign(skill, context.caller, parsed.targeting_key, number)
    if given is None or given.version is None:
        return None
    reason: Any = "SPLIT" if given.trial else {"canary": "TARGETING_MATCH"}.get(given.arm, "STATIC")
    return Evaluation(skill.name, given.version, reason, given.arm, {"revision": view.ids[number]})


def _parse_context() -> EvaluationContext | EvaluationFailure:
    """Parses the request. `route` cannot do it, because OFREP has a code for each mistake."""
    try:
        body = msgspec.json.decode(request.get_data() or b"{}", type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        return EvaluationFailure("PARSE_ERROR", f"the request is not a JSON object: {error}")
    given = body.get("context", {})
    if isinstance(given, dict) and given.get("targetingKey") in (None, ""):
        return EvaluationFailure("TARGETING_KEY_MISSING", "give the session's id as targetingKey")
    try:
        return msgspec.convert(body, EvaluationRequest).context
    except msgspec.ValidationError as error:
        return EvaluationFailure("INVALID_CONTEXT", str(error))


def _error_response(failure: EvaluationFailure, key: str | UnsetType = UNSET) -> Response:
    body = msgspec.json.encode(msgspec.structs.replace(failure, key=key))
    return Response(body, 404 if failure.error_code == "FLAG_NOT_FOUND" else 400, content_type=JSON)
