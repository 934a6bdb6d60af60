"""Finds the plain values that a workflow or a fallback passes on to a `sensitive` parameter."""

from collections.abc import Callable, Iterable
from typing import Any

from skillramp.core.formats.coerce import Schema
from skillramp.core.skill import templates
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.names import key
from skillramp.core.skill.schema_parts import fields_of, holds_secret, secret_fields
from skillramp.core.skill.sensitive_values import sensitive_values


class PassedSecrets:
    """`manifests_of` gives the releases that a call of a name may reach, or none."""

    def __init__(self, manifests_of: Callable[[str], Iterable[Manifest]]) -> None:
        self._manifests_of = manifests_of
        self._schemas: dict[str, list[Schema]] = {}

    def parameters(self, manifest: Manifest) -> Schema:
        """Returns the schema of a skill's parameters, with what it passes on marked as well."""
        fields = fields_of(manifest.parameters)
        paths = [path.removeprefix("params.").split(".") for path in self.references(manifest)]
        if manifest.fallback:
            schemas = self._with_secrets(manifest.fallback)
            paths += [[name] for schema in schemas for name in secret_fields(schema)]
        if ["params"] in paths:
            paths += [[name] for name in fields]
        marks = [
            {"properties": {name: _marked(inside) | {"aliases": fields[name].get("aliases", [])}}}
            for name, *inside in paths
            if name in fields
        ]
        own = manifest.parameters
        return {**own, "allOf": [*own.get("allOf", ()), *marks]} if marks else own

    def references(self, manifest: Manifest) -> set[str]:
        """Returns the references that a workflow's steps have in their sensitive parameters."""
        return {
            path.removesuffix("?")
            for step in manifest.steps
            for schema in self._with_secrets(step["skill"])
            for text in sensitive_values(schema, step.get("params", {}))
            for path in templates.references(text)
        }

    def _with_secrets(self, name: str) -> list[Schema]:
        if key(name) not in self._schemas:
            self._schemas[key(name)] = []  # Skills may call each other in a circle.
            schemas = map(self.parameters, self._manifests_of(name))
            self._schemas[key(name)] = list(filter(holds_secret, schemas))
        return self._schemas[key(name)]


def _marked(path: list[str]) -> dict[str, Any]:
    if not path:
        return {"sensitive": True}
    inner = _marked(path[1:])
    return {"properties": {path[0]: inner}} | ({"items": inner} if path[0].isdecimal() else {})
