import json

from langchain_core.utils.function_calling import convert_to_openai_tool

from skillramp import Client
from tests.support.project import documented


def test_the_recipe_in_the_docs(catalog, url, token):
    parameters = {"order_id": {"type": "string", "required": True, "err_prompt": "Which order?"}}
    catalog.market.skill(code="def run(params):\n    return params\n", parameters=parameters)
    catalog.market.skill("draw_chart")
    catalog.publish()
    exec(documented("python", "StructuredTool"), recipe := {})
    with Client(url, token) as client:
        [tool] = recipe["langchain_tools"](client.session("chat"), "query my order")
        offered = convert_to_openai_tool(tool)["function"]
        assert (offered["name"], offered["parameters"]["required"]) == ("query_order", ["order_id"])

        call = {"type": "tool_call", "id": "c1", "name": tool.name, "args": {"order_id": "A1"}}
        message = tool.invoke(call)
        assert message.tool_call_id == "c1"
        assert json.loads(message.content)["data"] == {"order_id": "A1"}
        assert "Which order?" in tool.invoke(call | {"args": {}}).content
    assert catalog.get("/api/v1/report", "operator").json["rows"][0]["calls"] == 2
