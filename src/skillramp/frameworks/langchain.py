"""The catalog's skills for LangChain's `create_agent`, and for agents that are built on it."""

import uuid
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace
from itertools import takewhile
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, ToolException

from skillramp.agent.client.client import Client
from skillramp.agent.client.turn import AdapterOptions, AgentTurn, Permissions, ToolReply
from skillramp.agent.runtime.async_caller import in_thread

__all__ = ["SkillrampMiddleware"]

# No hook is told of a run that raised or paused. A forgotten turn is opened again if needed.
_OPEN_TURNS = 1000


class _State(AgentState[Any]):
    skillramp_turn: NotRequired[Annotated[str, PrivateStateAttr]]
    skillramp_state: NotRequired[Annotated[str, PrivateStateAttr]]


class SkillrampMiddleware(AgentMiddleware[_State, Any, Any]):
    """Put this first in `create_agent(middleware=[...])`. A run's `thread_id` names its session.

    The session's state is kept in the thread's checkpoints. A function for `grants` is given the
    run's `context`.
    """

    state_schema = _State

    def __init__(
        self, client: Client, *, skills: Collection[str] | None = None, grants: Permissions = ()
    ) -> None:
        self._options = AdapterOptions(client, skills, grants, None)
        self._turns: OrderedDict[str, AgentTurn] = OrderedDict()

    def before_agent(self, state: _State, runtime: Any) -> dict[str, Any]:
        turn_id = uuid.uuid4().hex
        self._open(turn_id, state, runtime, resumes=False)
        return {"skillramp_turn": turn_id}

    async def abefore_agent(self, state: _State, runtime: Any) -> dict[str, Any]:
        return await in_thread(lambda: self.before_agent(state, runtime))

    def before_model(self, state: _State, runtime: Any) -> dict[str, Any]:
        return {"skillramp_state": self._turn(state, runtime).session.state}

    async def abefore_model(self, state: _State, runtime: Any) -> dict[str, Any]:
        return await in_thread(lambda: self.before_model(state, runtime))

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        turn = self._turn(request.state, request.runtime)
        return _measured(turn, request, handler(_with_skills(turn, request)))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[..., Awaitable[Any]]
    ) -> Any:
        turn = await in_thread(lambda: self._turn(request.state, request.runtime))
        return _measured(turn, request, await handler(_with_skills(turn, request)))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        return handler(self._with_tool(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[..., Awaitable[Any]]
    ) -> Any:
        return await handler(await in_thread(lambda: self._with_tool(request)))

    def after_agent(self, state: _State, runtime: Any) -> dict[str, Any]:
        turn, last = self._turn(state, runtime), state["messages"][-1]
        if (answer := state.get("structured_response")) is not None:
            turn.finish(answer)
        elif isinstance(last, AIMessage):
            turn.finish(last.text)
        self._turns.pop(state.get("skillramp_turn", ""), None)
        return {"skillramp_state": turn.session.state}

    async def aafter_agent(self, state: _State, runtime: Any) -> dict[str, Any]:
        return await in_thread(lambda: self.after_agent(state, runtime))

    def _turn(self, state: Any, runtime: Any) -> AgentTurn:
        turn_id = state.get("skillramp_turn") or uuid.uuid4().hex
        return self._turns.get(turn_id) or self._open(turn_id, state, runtime, resumes=True)

    def _open(self, turn_id: str, state: Any, runtime: Any, *, resumes: bool) -> AgentTurn:
        thread = ensure_config().get("configurable", {}).get("thread_id")
        conversation = turn_id if thread is None else str(thread)
        said = [each.text for each in state["messages"] if isinstance(each, HumanMessage)]
        options = replace(self._options, states={conversation: state.get("skillramp_state", "")})
        turn = AgentTurn(
            options, conversation, "".join(said[-1:]), runtime.context, resumes=resumes
        )
        self._turns[turn_id] = turn
        if len(self._turns) > _OPEN_TURNS:
            self._turns.popitem(last=False)
        return turn

    def _with_tool(self, request: ToolCallRequest) -> ToolCallRequest:
        if request.tool is None:
            for tool in _tools(self._turn(request.state, request.runtime)):
                if tool.name == request.tool_call["name"]:
                    return request.override(tool=tool)
        return request


class _SkillTool(BaseTool):
    """A `StructuredTool` would keep a skill's parameter named `config` for itself."""

    turn: AgentTurn
    handle_tool_error: Any = True

    def _run(self, /, **params: Any) -> str:
        return _text_or_raise(self.turn.run(self.name, params))

    async def _arun(self, /, **params: Any) -> str:
        return _text_or_raise(await self.turn.arun(self.name, params))


def _text_or_raise(reply: ToolReply) -> str:
    if reply.failed:
        raise ToolException(reply.text)
    return reply.text


def _tools(turn: AgentTurn) -> list[BaseTool]:
    return [
        _SkillTool(
            turn=turn,
            name=each["name"],
            description=each["description"],
            args_schema=each["input_schema"],
        )
        for each in turn.tools
    ]


def _with_skills(turn: AgentTurn, request: ModelRequest[Any]) -> ModelRequest[Any]:
    taken = {each.get("name") if isinstance(each, dict) else each.name for each in request.tools}
    skills = (tool for tool in _tools(turn) if tool.name not in taken)
    return request.override(tools=[*request.tools, *skills])


def _measured(
    turn: AgentTurn, request: ModelRequest[Any], response: ModelResponse[Any]
) -> ModelResponse[Any]:
    since_last_reply = takewhile(lambda m: not isinstance(m, AIMessage), reversed(request.messages))
    errors = sum(isinstance(m, ToolMessage) and m.status == "error" for m in since_last_reply)
    usages = (m.usage_metadata for m in response.result if isinstance(m, AIMessage))
    turn.model_replied(sum(each["total_tokens"] for each in usages if each), errors)
    return response
