"""Makes each call an OpenTelemetry span, in a host that has set up tracing itself.

A span holds no parameter, result or message. A host that never imported OpenTelemetry pays for one
look-up in `sys.modules`.
"""

import sys
from collections.abc import Callable
from functools import cache, lru_cache
from types import ModuleType
from typing import TYPE_CHECKING

from skillramp.agent.runtime.calling_session import PendingCall
from skillramp.core.skill.result import Result

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer, TracerProvider

_API = "opentelemetry.trace"
_OPERATION = "execute_tool"


def hosts_tracer() -> "Tracer | None":
    """Returns a tracer, or None until the host has set a tracer provider."""
    return _tracer_of(_api().get_tracer_provider()) if _API in sys.modules else None


def current_trace_id() -> str | None:
    if _API not in sys.modules:
        return None
    context = _api().get_current_span().get_span_context()
    return f"{context.trace_id:032x}" if context.is_valid else None


def in_span(tracer: "Tracer", call: PendingCall, run: Callable[[], Result]) -> Result:
    known = {"gen_ai.operation.name": _OPERATION, "gen_ai.conversation.id": call.session.id}
    # An exception comes from the host's `confirm`, and its text may hold a sensitive parameter.
    with tracer.start_as_current_span(
        _OPERATION, attributes=known, record_exception=False, set_status_on_exception=False
    ) as span:
        result = run()
        # A name that a model made up is left out, since it could be any text.
        if call.found:
            manifest = call.found.skill.manifest
            span.update_name(f"{_OPERATION} {manifest.name}")
            span.set_attribute("gen_ai.tool.name", manifest.name)
            span.set_attribute("gen_ai.skill.name", manifest.name)
            span.set_attribute("skillramp.version", manifest.version)
            span.set_attribute("skillramp.arm", "chosen" if call.forced else call.found.arm)
        span.set_attribute("skillramp.status", result.status)
        if result.status == "failed":
            span.set_attribute("error.type", str(result.error_code))
            span.set_status(_api().StatusCode.ERROR)
        return result


@cache
def _api() -> ModuleType:
    """Imports the module, which waits if another thread is still in the middle of doing so."""
    from opentelemetry import trace

    return trace


@lru_cache(4)
def _tracer_of(provider: "TracerProvider") -> "Tracer | None":
    is_unset = isinstance(provider, _api().ProxyTracerProvider | _api().NoOpTracerProvider)
    return None if is_unset else provider.get_tracer("skillramp")
