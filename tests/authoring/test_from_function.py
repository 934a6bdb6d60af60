import json
import textwrap

import pytest

from skillramp.core.skill.worktree import read_package

TOOLS = '''\
"""A team's tools."""
from __future__ import annotations

import enum
import smtplib
from datetime import date
from typing import Annotated, Literal

from a_framework import Server
from rates import RATES

server = Server()
LIMIT = 3
NAMES = {}
NAMES["eur"] = "欧元"


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


# Not needed by the other.
@server.tool()
def send_mail(to):
    smtplib.SMTP(to)


def rounded(amount, places):
    return round(amount, places)


@server.tool(
    name="convert",
)
async def convert(
    amount: float,
    day: Annotated[date, "The day of the rate."],
    currency: Literal["eur", "cny"] = "eur",
    *,
    places: int = LIMIT,
    speed: Speed = Speed.SLOW,
    notes: list[str] | None = None,
) -> dict:
    """Use when the user asks what an amount
    is worth: in euros or yuan.

    Details that a model need not read.

    Args:
        amount: In dollars.
        currency (str): What to
            convert it to.
    """
    worth = rounded(amount * RATES[currency], places)
    return {"worth": worth, "year": day.year, "speed": speed.name, "name": NAMES[currency]}


if __name__ == "__main__":
    server.run()
'''


def make(market, code, function="f", **options):
    market.write("lib/tools.py", textwrap.dedent(code) if isinstance(code, str) else code)
    return market.cli("new", "do_work", "--from", f"lib/tools.py:{function}", **options)


def made(market):
    return read_package(market.root, "skills/do_work")


def run(market, **params):
    return market.json("run", "do_work", "--params", json.dumps(params))["data"]


@pytest.mark.lowest_versions
def test_a_function_becomes_a_skill_with_only_what_it_needs(market):
    market.write("lib/rates.py", "from half import HALF\nRATES = {'eur': HALF}\n")
    market.write("lib/half/__init__.py", "HALF = 0.5\n")
    assert make(market, TOOLS, "convert").stderr == ""
    package = made(market)
    assert package.manifest.description.endswith("what an amount is worth: in euros or yuan.")
    assert package.manifest.parameters == {
        "type": "object",
        "required": ["amount", "day"],
        "properties": {
            "amount": {"type": "number", "description": "In dollars."},
            "day": {"type": "string", "format": "date", "description": "The day of the rate."},
            "currency": {
                "type": "string",
                "enum": ["eur", "cny"],
                "default": "eur",
                "description": "What to convert it to.",
            },
            "places": {"type": "integer", "default": 3},
            "speed": {"type": "string", "enum": ["slow", "fast"], "default": "slow"},
            "notes": {"type": "array", "items": {"type": "string"}},
        },
    }
    assert not any(word in package.files["run.py"] for word in (b"server", b"smtp", b"Not needed"))
    data = run(market, amount=5, day="2025-01-31")
    assert data == {"worth": 2.5, "year": 2025, "speed": "SLOW", "name": "欧元"}
    findings = market.json("review")["findings"]
    assert not [each for each in findings if "usual" in each["message"]]


def test_the_file_is_never_run(market, tmp_path):
    make(market, f"open({str(tmp_path / 'ran')!r}, 'w')\ndef f(): pass")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("written", "schema"),
    [
        ("x", {}),
        ("x='007'", {"type": "string", "default": "007"}),
        ("x=(1, 2)", {"type": "array", "default": [1, 2]}),
        ("x: bool = False", {"type": "boolean", "default": False}),
        ("x: float = math.pi", {"type": "number"}),
        ("x: typing.Optional[int]", {"type": ["integer", "null"]}),
        ("x: 'Union[int, str]' = -1", {"type": ["integer", "string"], "default": -1}),
        ("x: Optional[Literal['no', 'on']] = None", {"type": "string", "enum": ["no", "on"]}),
        ("x: Tuple[int, ...]", {"type": "array", "items": {"type": "integer"}}),
        ("x: Dict[str, Any]", {"type": "object"}),
        ("x: Annotated[int, Field(ge=1)]", {"type": "integer", "minimum": 1}),
        ("x: Row", {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}),
        ("x: Size, context, *rest, **more", {"type": "integer"}),
    ],
)
def test_annotations(market, written, schema):
    make(market, f"class Row(TypedDict):\n a: int\nSize = int\ndef f({written}): pass")
    parameters = made(market).manifest.parameters
    assert parameters["properties"] == {"x": schema}
    assert parameters["required"] == ([] if "=" in written.replace("ge=", "") else ["x"])


@pytest.mark.lowest_versions
@pytest.mark.parametrize(
    "about", [":param x: 数量.", "Parameters\n    ----------\n    x : int\n        数量."]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_other_docstring_styles_as_windows_saves_them(market, about, encoding):
    code = f'def f(x: int) -> int:\n    """Doubles.\n\n    {about}\n    """\n    return 2 * x'
    make(market, code.replace("\n", "\r\n").encode(encoding))
    manifest = made(market).manifest
    assert (manifest.description, manifest.returns) == ("Doubles.", {"type": "integer"})
    assert manifest.parameters["properties"]["x"]["description"] == "数量."


@pytest.mark.parametrize(
    "code",
    [
        "def run(x): return 2 * x\ndef f(type: int): return {'y': run(type)}",
        "from skillramp import skill\n@skill\ndef g(): pass\n"
        "@skill\ndef f(type: int): return {'y': 2 * type}",
        "import functools; import os; N = 2\n"
        "@functools.cache\ndef f(type: int): return {'y': N * type}",
    ],
    ids=["its own run", "two marked", "one line"],
)
def test_the_named_function_is_the_one_that_runs(market, code):
    make(market, code)
    assert run(market, type=4) == {"y": 8}


def test_what_is_left_to_the_author_is_said(market):
    told = make(market, "import yaml, not_here\ndef f(x: Decimal): yaml, not_here").stderr
    assert all(word in told for word in ("no docstring", "x: Decimal", "imports not_here"))
    (dependency,) = made(market).manifest.dependencies
    assert dependency.startswith("PyYAML>=")


@pytest.mark.parametrize(
    ("code", "function", "exit_code", "cause"),
    [
        ("def g(): pass", "f", 1, "no function f at its top level; it has g"),
        ("\ndef f(: pass", "f", 1, "tools.py:2: this is not valid Python"),
        ("x = '订单'".encode("gbk"), "f", 1, "not valid Python"),
        ("def f(a, /): pass", "f", 1, "positional only"),
        ("def f(): yield 1", "f", 1, "is a generator"),
        ("", "", 2, "is not FILE:FUNCTION"),
        ("", "absent.py:f", 2, "there is no file"),
    ],
)
def test_bad_input_writes_nothing(market, code, function, exit_code, cause):
    assert cause in make(market, code, function, exit_code=exit_code).stderr
    assert not (market.root / "skills").exists()


def test_a_context_of_text_is_the_callers_and_a_result_that_is_not_json_warns(market):
    market.write("t.py", "def ask(context: str) -> bytes:\n    return {'about': context}\n")
    assert "what ask returns" in market.cli("new", "ask_it", "--from", "t.py:ask").stderr
    assert market.json("run", "ask_it", "--params", '{"context": "a"}')["data"] == {"about": "a"}
