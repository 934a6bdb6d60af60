import pytest

NAME = {"name": {"type": "string"}}

SHAPES = {
    "function": "def run(params): return params",
    "async": "import asyncio\nasync def run(params): return await asyncio.sleep(0, params)",
    "context": "def run(params, context): return context.skill and params",
    "optional context": "def run(params, ctx=None): return ctx['session'] and params",
    "keyword context": "def run(params, *, context): return context.version and params",
    "another default": "def run(params, key='name'): return {key: params[key]}",
    "keywords": "def run(**params): return params",
    "class": "class Echo:\n def run(self, params): return params",
    "async class": "class Echo:\n async def run(self, params, context): return params",
    "static method": "class Echo:\n @staticmethod\n def run(params): return params",
    "subclass": "class Base:\n def run(self, p): ...\nclass Echo(Base):\n def run(s, p): return p",
    "class beside imports": """
        from subprocess import run
        from threading import Thread
        class Echo:
            def run(self, params): return params
        """,
    "decorated": "import skillramp\n@skillramp.skill\ndef echo(name, k='name'): return {k: name}",
    "decorated run": "from skillramp import skill\n@skill\nasync def run(name): return locals()",
    "called decorator": "import skillramp\n@skillramp.skill()\ndef echo(name): return locals()",
    "asks for its user": "import getpass\ndef run(params): return getpass.getuser() and params",
    "dataclass": """
        from __future__ import annotations
        import dataclasses
        @dataclasses.dataclass
        class Reply:
            name: str
        def run(params): return vars(Reply(**params))
        """,
    "main guard": "def run(params): return params\nif __name__ == '__main__': 1 / 0",
    "BOM and CRLF": "\ufeff# 问候\r\ndef run(params):\r\n    return params\r\n",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_entry_point(agent, shape):
    result = agent.call(SHAPES[shape], {"name": "世界"}, parameters=NAME)
    assert (result.status, result.data, result.version) == ("success", {"name": "世界"}, "1.0.0")


def test_main_py_with_its_own_modules_and_data(agent, market):
    folder = agent.skill(None)
    code = "import first\nfrom . import second\ndef run(params): return [first.TEXT, second.TEXT]"
    market.write(f"{folder}/main.py", code)
    read = "from pathlib import Path\nTEXT = Path(__file__).with_name('data.txt').read_text()"
    market.write(f"{folder}/first.py", read)
    market.write(f"{folder}/second.py", "TEXT = 'two'")
    market.write(f"{folder}/data.txt", "一")
    assert agent.session().call("do-it").data == ["一", "two"]


def test_a_decorated_function_gets_dates_as_dates(agent):
    code = """
        import datetime, skillramp
        @skillramp.skill
        def weekday(day: datetime.date | None = None):
            return {"weekday": day.isoweekday()}
        """
    agent.skill(code, parameters={"day": {"type": "string"}})
    session = agent.session()
    assert session.call("do_it", {"day": "2025-03-03"}).data == {"weekday": 1}
    assert session.call("do_it", {"day": "Monday"}).error_code == "INVALID_INPUT"


def test_tests_and_readme_are_absent_when_it_runs(agent, market):
    folder = agent.skill("import os\ndef run(p): return os.listdir(os.path.dirname(__file__))")
    market.write(f"{folder}/README.md", "# do_it")
    market.write(f"{folder}/tests/case.json", [])
    assert sorted(agent.session().call("do_it").data) == ["run.py", "skill.yaml"]


@pytest.mark.parametrize(
    ("code", "said"),
    [
        (None, "needs run.py"),
        ("value = 1", "must define `run(params)`"),
        ("class A:\n def run(s, p): ...\nclass B:\n def run(s, p): ...", "one class"),
        ("def run(params:", "SyntaxError"),
        ("import flask", "flask, which is not among its dependencies"),
        ("raise SystemExit", "SystemExit"),
    ],
)
def test_a_skill_that_cannot_load_says_why(agent, code, said):
    result = agent.call(code)
    assert result.error_code == "INTERNAL_ERROR"
    assert said in result.error_message


def test_the_timeout_does_not_count_the_start(agent):
    code = "import time\ntime.sleep(1.2)\ndef run(params): return {}"
    assert agent.call(code, timeout_ms=1000).status == "success"
