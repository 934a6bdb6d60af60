"""What the agent developer's guide shows, in a process of its own and against a real server."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from werkzeug import Request, Response

import skillramp
from tests.support.wsgi import Listener

ROOT = Path(__file__).parents[3]
GUIDE = (ROOT / "docs/agents.md").read_text("utf-8")


@Request.application
def stand_in_model(request):
    """Calls the first tool that it is offered, and then reads out the order's state."""
    last = request.json["messages"][-1]
    if last["role"] == "tool":
        message = {"content": f"It has {json.loads(last['content'])['data']['state']}."}
    elif "tools" in request.json:
        name = request.json["tools"][0]["function"]["name"]
        assert name in request.json["messages"][0]["content"]
        function = {"name": name, "arguments": '{"order_id": "A1001"}'}
        message = {"tool_calls": [{"id": "1", "type": "function", "function": function}]}
    else:
        message = {"content": "Hello."}
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}
    return Response(json.dumps({"choices": [choice]}), mimetype="application/json")


@pytest.fixture
def model():
    with closing(Listener(stand_in_model)) as listener:
        yield listener.url


def test_the_agent_loop_runs_and_loads_no_server_library(market, server, model):
    loop = re.search(r"## A complete agent.*?```python\n(.*?)```", GUIDE, re.DOTALL)[1]
    assert len(loop.splitlines()) < 30
    shutil.copytree(ROOT / "skills/commerce", market.root / "skills/commerce")
    market.commit()
    token = server.start().token()
    settings = {"SKILLRAMP_URL": server.url, "SKILLRAMP_TOKEN": token}
    settings |= {"OPENAI_BASE_URL": model, "OPENAI_API_KEY": "none", "MODEL": "stand-in"}
    loaded = "import sys; print({'flask', 'werkzeug', 'sqlalchemy', 'git'} & sys.modules.keys())"
    done = subprocess.run(
        [sys.executable, "-c", loop + loaded],
        input="good morning\nWhere is order A1001?\n",
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines() == ["Hello.", "It has shipped.", "set()"], done.stderr
    records = server.get("/api/v1/records", token).text
    assert '"query_order"' in records and '"success"' in records


def test_the_guide_names_everything_that_is_public():
    members = (name for kind in (skillramp.Client, skillramp.Session) for name in vars(kind))
    for name in (*skillramp.__all__, *(name for name in members if not name.startswith("_"))):
        assert re.search(f"`[^`]*\\b{name}\\b[^`]*`", GUIDE), name
