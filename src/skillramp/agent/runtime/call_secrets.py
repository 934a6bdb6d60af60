"""Teaches a session the sensitive values of a call, before any text of that call leaves it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from skillramp.agent.runtime.calling_session import PendingCall
from skillramp.core.errors import SkillrampError
from skillramp.core.formats.coerce import Schema
from skillramp.core.skill import templates
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.passed_secrets import PassedSecrets
from skillramp.core.skill.schema_parts import holds_secret
from skillramp.core.skill.sensitive_values import sensitive_values

_ALL_OF_IT = {"sensitive": True}


def learn(call: PendingCall, schema: Schema, params: Mapping[str, Any]) -> None:
    certain = sensitive_values(schema, params, misspelt=False)
    call.session.memory.learn_sensitive(certain, sensitive_values(schema, params))


def learn_passed_on(call: PendingCall) -> None:
    """Learns what the call, or a workflow around it, would pass to a sensitive parameter.

    This loads other skills, so it waits for a failure, a log line or a sensitive step.
    """
    if call.outer:
        learn_passed_on(call.outer)
    if not call.found or not (
        (skill := call.found.skill).manifest.steps or skill.manifest.fallback
    ):
        return

    def manifests_of(name: str) -> Iterator[Manifest]:
        with suppress(SkillrampError, OSError):
            yield call.session.resolve(name, None).skill.manifest

    passed, values = PassedSecrets(manifests_of), set[str]()
    if holds_secret(schema := passed.parameters(skill.manifest)):
        for params in (skill.with_real_names(call.given or {}), call.params):
            values |= sensitive_values(schema, params)
    if workspace := call.workspace:
        named = (templates.value_of(workspace, path) for path in passed.references(skill.manifest))
        values |= sensitive_values(_ALL_OF_IT, [v for v in named if v is not templates.ABSENT])
    if values or holds_secret(schema):
        # A reference may hold more than the secret, as a card holds its brand beside its number.
        call.session.memory.learn_sensitive(set(), values)
