"""The OpenAPI document, generated from the routes and their types."""

import inspect
import re
from functools import cache
from http import HTTPStatus
from typing import Any

import msgspec
from flask import request

from skillramp.catalog.api.routes import JSON, ROUTES, ApiRoute, route
from skillramp.catalog.auth.access import RequestContext
from skillramp.core.distribution import installed
from skillramp.core.protocol.errors import Error

_PATH_PART = re.compile(r"<(?:any\((?P<options>[^)]*)\):)?(?P<name>\w+)>")
_FAILURES = (400, 401, 403, 404, 409, 413, 429, 503)


@route("GET", "/api/v1/openapi.json", "everyone")
def openapi(context: RequestContext) -> dict[str, Any]:
    """Returns this OpenAPI document."""
    return document() | {"servers": [{"url": request.script_root or "/"}]}


@cache
def document() -> dict[str, Any]:
    types: list[Any] = []
    slots: list[dict[str, Any]] = []

    def content(kind: Any) -> dict[str, Any]:
        """Returns empty schemas. They are filled in together below, to share their components."""
        if isinstance(kind, str):
            return {kind: {}}
        if isinstance(kind, tuple):
            return {JSON: {"schema": {"anyOf": [content(each)[JSON]["schema"] for each in kind]}}}
        types.append(kind)
        slots.append({})
        return {JSON: {"schema": slots[-1]}}

    paths: dict[str, dict[str, Any]] = {}
    for each in ROUTES:
        summary, _, description = (inspect.getdoc(each.function) or "").partition("\n\n")
        responses = {200: each.response or each.types["return"], **dict.fromkeys(_FAILURES, Error)}
        operation = {
            "operationId": each.function.__name__,
            "summary": summary,
            "description": f"{description}\n\nOpen to: {each.audience}.".strip(),
            "security": [
                {"token": []},
                *([{}] if each.audience in ("everyone", "readers") else []),
            ],
            "parameters": _parameters(each),
            "responses": {
                str(status): {"description": HTTPStatus(status).phrase, "content": content(kind)}
                for status, kind in {**responses, **each.errors}.items()
            }
            | ({"304": {"description": "The ETag is unchanged"}} if each.response else {}),
        }
        if body := each.body or each.types.get("body"):
            operation["requestBody"] = {"required": _needs_a_body(each), "content": content(body)}
        path = _PATH_PART.sub(r"{\g<name>}", each.path)
        paths.setdefault(path, {})[each.method.lower()] = operation
    schemas, components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    for slot, schema in zip(slots, schemas, strict=True):
        slot.update(schema)
    return {
        "openapi": "3.1.0",
        "info": {"title": "skillramp", "version": installed().version},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _parameters(each: ApiRoute) -> list[dict[str, Any]]:
    parameters = []
    for part in _PATH_PART.finditer(each.path):
        schema = {"enum": part["options"].split(", ")} if part["options"] else {"minLength": 1}
        about = {"name": part["name"], "in": "path", "required": True}
        parameters.append(about | {"schema": {"type": "string", **schema}})
    for field in msgspec.structs.fields(each.types["query"]) if "query" in each.types else ():
        about = {"name": field.name, "in": "query", "required": field.required}
        parameters.append(about | {"schema": msgspec.json.schema(field.type)})
    return parameters


def _needs_a_body(each: ApiRoute) -> bool:
    """A request without a body counts as `{}`, which is enough for a type with only defaults."""
    kind = each.types.get("body")
    if not (isinstance(kind, type) and issubclass(kind, msgspec.Struct)):
        return True
    return any(field.required for field in msgspec.structs.fields(kind))
