"""The catalog's skills for an agent of Pydantic AI."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from pydantic_ai import (
    AgentRunResult,
    DeferredToolRequests,
    FunctionToolset,
    ModelResponse,
    RunContext,
    Tool,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.models import ModelRequestContext

from skillramp.agent.client.client import Client
from skillramp.agent.client.turn import AdapterOptions, AgentTurn, Permissions, States
from skillramp.agent.runtime.async_caller import in_thread

__all__ = ["SkillrampCapability"]


class SkillrampCapability(AbstractCapability[Any]):
    """Give this to `Agent(capabilities=[...])`. A run's `conversation_id` names its session.

    A function for `grants` is given the run's `deps`.
    """

    def __init__(
        self,
        client: Client,
        *,
        skills: Collection[str] | None = None,
        grants: Permissions = (),
        states: States | None = None,
    ) -> None:
        super().__init__()
        self._options = AdapterOptions(client, skills, grants, states)

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        resumes = ctx.prompt is None
        turn = await in_thread(
            lambda: AgentTurn(
                self._options, ctx.conversation_id, _request(ctx), ctx.deps, resumes=resumes
            )
        )
        # Pydantic AI refuses to run with two tools of one name, and anyone may publish a skill.
        own = ctx.agent.toolsets if ctx.agent else ()
        taken = {name for each in own if isinstance(each, FunctionToolset) for name in each.tools}
        tools = [_tool(turn, **each) for each in turn.tools if each["name"] not in taken]
        return _OneRun(turn, FunctionToolset(tools))


@dataclass
class _OneRun(AbstractCapability[Any]):
    turn: AgentTurn
    toolset: FunctionToolset[Any]

    def get_toolset(self) -> FunctionToolset[Any]:
        return self.toolset

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        returns = (p for p in request_context.messages[-1].parts if isinstance(p, ToolReturnPart))
        errors = sum(each.outcome in ("failed", "retried") for each in returns)
        self.turn.model_replied(response.usage.total_tokens, errors)
        return response

    async def after_run(
        self, ctx: RunContext[Any], *, result: AgentRunResult[Any]
    ) -> AgentRunResult[Any]:
        if not isinstance(result.output, DeferredToolRequests | None):
            await in_thread(lambda: self.turn.finish(result.output))
        return result


def _tool(turn: AgentTurn, name: str, description: str, input_schema: dict[str, Any]) -> Tool[Any]:
    async def run(**params: Any) -> str:
        reply = await turn.arun(name, params)
        if reply.failed:
            raise ToolFailed(reply.text)
        return reply.text

    tool = Tool.from_schema(run, name, description, input_schema)
    tool.strict = False  # In strict mode, OpenAI would make every optional parameter required.
    return tool


def _request(ctx: RunContext[Any]) -> str:
    """Returns what the user said last, which a run without a prompt has in its history."""
    parts = (part for message in ctx.messages for part in message.parts)
    said = [part.content for part in parts if isinstance(part, UserPromptPart)]
    last = ctx.prompt or (said[-1] if said else "")
    return last if isinstance(last, str) else " ".join(x for x in last if isinstance(x, str))
