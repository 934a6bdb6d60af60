"""An agent of each framework, with that framework's scripted model, behind one interface.

A script is a generator. It is sent the text of each tool's reply, and yields a tool's name with its
parameters or, at last, the answer. Each framework is imported only when a test needs it.
"""

import json
from itertools import count

TOKENS = 10  # of each reply


def broken_tool() -> str:
    """One of the agent's own tools."""
    raise ValueError("It is broken.")


class Host:
    def __init__(self, client, **options):
        self.client, self.options, self._ids = client, options, count()
        self.offered = {}  # the tools of the latest request to the model, and their schemas
        self.agent = self.build()

    def begin(self, script):
        self._script, self._began = script, False

    async def ask(self, conversation, script, request="Hello", **options):
        self.begin(script)
        return await self.run(conversation, request, **options)

    def next_step(self, offered, last_reply):
        self.offered, began, self._began = offered, self._began, True
        return self._script.send(last_reply if began else None), f"call-{next(self._ids)}"


class PydanticHost(Host):
    def model(self):
        from pydantic_ai import ModelResponse, RequestUsage, TextPart, ToolCallPart
        from pydantic_ai.models.function import DeltaToolCall, FunctionModel

        def step(messages, info):
            offered = {each.name: each.parameters_json_schema for each in info.function_tools}
            return self.next_step(offered, messages[-1].parts[-1].content)

        def reply(messages, info):
            said, id = step(messages, info)
            part = TextPart(said) if isinstance(said, str) else ToolCallPart(*said, id)
            return ModelResponse([part], usage=RequestUsage(output_tokens=TOKENS))

        async def stream(messages, info):
            said, id = step(messages, info)
            if not isinstance(said, str):
                said = {0: DeltaToolCall(said[0], json.dumps(said[1]), tool_call_id=id)}
            yield said

        return FunctionModel(reply, stream_function=stream)

    def build(self):
        from pydantic_ai import Agent, DeferredToolRequests, ModelRetry, Tool

        from skillramp.frameworks.pydantic_ai import SkillrampCapability

        def retried():
            raise ModelRetry("It is broken.")

        tools = [
            Tool(retried, name="broken_tool"),
            Tool(lambda: "Done.", name="ask_first", requires_approval=True),
        ]
        return Agent(
            self.model(),
            tools=tools,
            output_type=[str, DeferredToolRequests],
            capabilities=[SkillrampCapability(self.client, **self.options)],
        )

    async def run(self, conversation, request, context=None, streamed=False):
        options = {"conversation_id": conversation, "deps": context}
        if streamed:
            async with self.agent.run_stream(request, **options) as stream:
                return await stream.get_output()
        result = await self.agent.run(request, **options)
        if not isinstance(paused := result.output, str):
            approved = paused.build_results(approve_all=True)
            history = result.all_messages()
            result = await self.agent.run(message_history=history, deferred_tool_results=approved)
        return result.output


class OpenAIHost(Host):
    def model(self):
        from agents import Usage, set_trace_processors
        from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

        set_trace_processors([])

        def reply(call):
            offered = {each.name: each.params_json_schema for each in call.tools}
            said, id = self.next_step(offered, call.input[-1].get("output"))
            if isinstance(said, str):
                item = assistant_message(said, item_id=id)
            else:
                item = function_call(*said, call_id=id)
            model.enqueue(ModelStep.respond(reply))
            return ModelStep([item], Usage(output_tokens=TOKENS, total_tokens=TOKENS))

        return (model := ScriptedModel([ModelStep.respond(reply)]))

    def build(self):
        from agents import Agent, function_tool

        from skillramp.frameworks.openai_agents import SkillrampRunner

        self.runner = SkillrampRunner(self.client, **self.options)
        asks = function_tool(lambda: "Done.", name_override="ask_first", needs_approval=True)
        return Agent("shop", model=self.model(), tools=[function_tool(broken_tool), asks])

    async def run(self, conversation, request, context=None, streamed=False):
        options = {"run_config": {"group_id": conversation}, "context": context}
        if streamed:
            result = await self.runner.run_streamed(self.agent, request, **options)
            async for _ in result.stream_events():
                pass
        else:
            result = await self.runner.run(self.agent, request, **options)
        if result.interruptions:
            (paused := result.to_state()).approve(result.interruptions[0])
            result = await self.runner.run(self.agent, paused, **options)
        self.agent = result.last_agent  # as the SDK's examples do
        return result.final_output


class LangChainHost(Host):
    def model(self):
        from langchain_core.language_models import GenericFakeChatModel
        from langchain_core.messages import AIMessage
        from langchain_core.utils.function_calling import convert_to_openai_tool

        host, offered = self, {}

        class Model(GenericFakeChatModel):
            def bind_tools(self, tools, **_):
                functions = [convert_to_openai_tool(each)["function"] for each in tools]
                offered["now"] = {each["name"]: each["parameters"] for each in functions}
                return self

            def _generate(self, messages, *args, **options):
                said, id = host.next_step(offered.pop("now", {}), messages[-1].text)
                text = said if isinstance(said, str) else ""
                calls = [] if text else [{"name": said[0], "args": said[1], "id": id}]
                usage = {"input_tokens": 0, "output_tokens": TOKENS, "total_tokens": TOKENS}
                self.messages = iter([AIMessage(text, tool_calls=calls, usage_metadata=usage)])
                return super()._generate(messages, *args, **options)

        return Model(messages=iter([]), disable_streaming=True)

    def build(self):
        from langchain.agents import create_agent
        from langchain.agents.middleware import HumanInTheLoopMiddleware
        from langchain_core.tools import StructuredTool, ToolException
        from langgraph.checkpoint.memory import InMemorySaver

        from skillramp.frameworks.langchain import SkillrampMiddleware

        def handled():
            raise ToolException("It is broken.")

        make = StructuredTool.from_function
        tools = [
            make(handled, name="broken_tool", description="Fails.", handle_tool_error=True),
            make(lambda: "Done.", name="ask_first", description="Needs approval."),
        ]
        # Its replicas share a checkpointer, where the other frameworks' share `states`.
        saver = self.options.pop("states", {}).setdefault("saver", InMemorySaver())
        ours = SkillrampMiddleware(self.client, **self.options)
        middleware = [ours, HumanInTheLoopMiddleware({"ask_first": True})]
        return create_agent(self.model(), tools, middleware=middleware, checkpointer=saver)

    async def run(self, conversation, request, context=None, streamed=False):
        from langgraph.types import Command

        options = {"config": {"configurable": {"thread_id": conversation}}, "context": context}
        if streamed:  # and in the blocking form, which has hooks of its own
            *_, state = self.agent.stream({"messages": [request]}, stream_mode="values", **options)
        else:
            state = await self.agent.ainvoke({"messages": [request]}, **options)
        if "__interrupt__" in state:
            approved = Command(resume={"decisions": [{"type": "approve"}]})
            state = await self.agent.ainvoke(approved, **options)
        return state["messages"][-1].text


HOSTS = {"pydantic_ai": PydanticHost, "openai_agents": OpenAIHost, "langchain": LangChainHost}
