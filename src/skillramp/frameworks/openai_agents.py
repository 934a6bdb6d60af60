"""The catalog's skills for an agent of the OpenAI Agents SDK."""

import inspect
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    ModelResponse,
    RunConfig,
    RunHooks,
    Runner,
    RunResult,
    RunResultStreaming,
    RunState,
    ToolErrorFormatterArgs,
)

from skillramp.agent.client.client import Client
from skillramp.agent.client.turn import AdapterOptions, AgentTurn, Permissions, States
from skillramp.agent.runtime.async_caller import in_thread

__all__ = ["SkillrampRunner"]


class SkillrampRunner:
    """Use this in place of `Runner`, with the same arguments. It leaves the agent unchanged.

    The id of a run's `session`, its `conversation_id` or its `group_id` names skillramp's session.
    A function for `grants` is given the run's `context`.
    """

    def __init__(
        self,
        client: Client,
        *,
        skills: Collection[str] | None = None,
        grants: Permissions = (),
        states: States | None = None,
    ) -> None:
        self._options = AdapterOptions(client, skills, grants, states)

    async def run(self, agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        return await Runner.run(**await in_thread(lambda: self._arguments(agent, input, options)))

    def run_sync(self, agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        return Runner.run_sync(**self._arguments(agent, input, options))

    async def run_streamed(
        self, agent: Agent[Any], input: Any, **options: Any
    ) -> RunResultStreaming:
        """Unlike the SDK's own, this must be awaited, since it may wait for the catalog."""
        arguments = await in_thread(lambda: self._arguments(agent, input, options))
        return Runner.run_streamed(**arguments)

    def _arguments(self, agent: Agent[Any], input: Any, given: dict[str, Any]) -> dict[str, Any]:
        config = given.get("run_config") or {}
        settings = vars(config) if isinstance(config, RunConfig) else config
        conversation = getattr(given.get("session"), "session_id", None)
        conversation = conversation or given.get("conversation_id") or settings.get("group_id")
        resumes = isinstance(input, RunState)
        request = "" if resumes else _request(input)
        turn = AgentTurn(
            self._options, conversation, request, given.get("context"), resumes=resumes
        )
        hooks = _Hooks(turn, given.get("hooks") or RunHooks(), settings.get("tool_error_formatter"))
        # A host may pass `last_agent` on to the next turn, and that has the last turn's skills.
        own = [tool for tool in agent.tools if not isinstance(tool, _SkillTool)]
        taken = {tool.name for tool in own}
        skills = [hooks.tool(**each) for each in turn.tools if each["name"] not in taken]
        if isinstance(config, RunConfig):
            config = replace(config, tool_error_formatter=hooks.format_error)
        else:
            config = config | {"tool_error_formatter": hooks.format_error}
        skilled = agent.clone(tools=[*own, *skills])
        return given | {
            "starting_agent": skilled,
            "input": input,
            "hooks": hooks,
            "run_config": config,
        }


class _SkillTool(FunctionTool):
    pass


class _Hooks(RunHooks[Any]):
    """Measures a run, and passes every event on to the host's own hooks."""

    def __init__(self, turn: AgentTurn, theirs: RunHooks[Any], their_formatter: Any) -> None:
        self._turn, self._theirs, self._their_formatter = turn, theirs, their_formatter
        self._errors = 0
        for name in dir(theirs):
            if name.startswith("on_") and name not in vars(_Hooks):
                setattr(self, name, getattr(theirs, name))

    def tool(self, name: str, description: str, input_schema: dict[str, Any]) -> FunctionTool:
        async def run(_: object, params: str) -> str:
            reply = await self._turn.arun(name, params)
            self._errors += reply.failed
            return reply.text

        # In strict mode, every optional parameter would be required.
        return _SkillTool(name, description, input_schema, run, strict_json_schema=False)

    async def format_error(self, error: ToolErrorFormatterArgs[Any]) -> Any:
        """Counts the errors of the agent's own tools, which no hook is told of."""
        self._errors += error.kind != "approval_rejected"
        message = self._their_formatter(error) if self._their_formatter else None
        return await message if inspect.isawaitable(message) else message

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: ModelResponse) -> None:
        errors, self._errors = self._errors, 0
        self._turn.model_replied(response.usage.total_tokens, errors)
        await self._theirs.on_llm_end(context, agent, response)

    async def on_agent_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        await in_thread(lambda: self._turn.finish(output))
        await self._theirs.on_agent_end(context, agent, output)


def _request(input: Any) -> str:
    """Returns what the user said last."""
    items = [{"role": "user", "content": input}] if isinstance(input, str) else input
    said = [x["content"] for x in items if isinstance(x, dict) and x.get("role") == "user"]
    last = said[-1] if said else ""
    return last if isinstance(last, str) else " ".join(part.get("text", "") for part in last)
