"""Whatever a file holds, it loads into usable JSON or is refused with a place and a way out."""

import json
import random
from contextlib import suppress
from itertools import product

import msgspec
import pytest

from skillramp.core.errors import InvalidFile, Refused
from skillramp.core.formats import validation
from skillramp.core.formats.documents import read_yaml
from skillramp.core.skill import archive
from skillramp.core.skill.cases import read_cases
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.package import load_package
from skillramp.core.skill.schema_validator import validator

pytestmark = pytest.mark.filterwarnings("ignore:Possible nested set")

ROUNDS = 1500
HEAD = "name: a\nversion: 1.0.0\ndescription: Use it.\n"
KEYWORDS = """type Type required properties items enum default example const anyOf allOf not $ref
    $defs $schema pattern format minimum multipleOf additionalProperties patternProperties aliases
    dependentRequired prefixItems x-unit success data a << network env max_calls id skill must url
    """.split()  # noqa: SIM905
VALUES = """string object array int true no null ~ '' 0 -1 1.10 1e99 007 a 物流 '#' '#/$defs/a' '('
    '#/type/0' '#/properties/a' '//[' L2 team 5% 30m [] {} [a] [[]] '"'
    'http://json-schema.org/draft-04/schema#'""".split()  # noqa: SIM905
SPLINTERS = [bytes([byte]) for byte in b"\0\t\n\r !\"#%&'*,-:<>?[\\]{|}\xc3\xff"]
SPLINTERS += [b"---\n", b"&a ", b"*a", b"!!", b"\\u", b"\\ud800", b"\xef\xbb\xbf", b"<<: ", b"e999"]
SAMPLES = {
    "skill.yaml": HEAD
    + "keywords: [a, 物流]\nparameters:\n  b: &b {type: int, default: 1}\n  c: *b",
    "SKILL.md": "---\nname: A b\ndescription: Use: it\nmetadata:\n  version: '1.0'\n---\nBody\n",
    "case.json": '[{"kind": "normal", "params": {"a": [1.5, "物\\n"]}, "expect": {"data": null}}]',
    "plan": "steps:\n  - {percent: 5%, hold: 30m}\nmargin: 0.01\nreporters: [a]\n",
}


def flow(rng, depth):
    roll = rng.random()
    if depth == 0 or roll < 0.35:
        return rng.choice(VALUES)
    if roll < 0.45:
        return f"[{', '.join(flow(rng, depth - 1) for _ in range(rng.randint(1, 2)))}]"
    keys = rng.sample(KEYWORDS, rng.randint(1, 2))
    return "{" + ", ".join(f"{key}: {flow(rng, depth - 1)}" for key in keys) + "}"


def damage(rng, raw):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(raw) + 1)
        raw = raw[:at] + rng.choice(SPLINTERS) + raw[at + rng.choice((0, 0, 1, 5)) :]
    return raw


def loads(file, raw):
    try:
        if file == "case.json":
            data = [vars(case) for case in read_cases(raw, file)]
        elif file == "plan":
            data = validation.check(read_yaml(raw, file), "plan")
        else:
            manifest = load_package("skills/a", {file: raw}).manifest
            data = manifest.to_json()
            assert Manifest.from_json(json.loads(json.dumps(data))) == manifest
            sent = msgspec.json.encode(manifest)
            assert msgspec.json.decode(sent, type=Manifest, strict=False) == manifest
            for schema in (manifest.parameters, manifest.returns or {}):
                for value in ({"a": {"a": 1}, "type": "a"}, ["a", 1.5], "a", 3):
                    list(validator(schema).iter_errors(value))
    except InvalidFile as error:
        assert all(each.line >= 1 and each.message and each.help for each in error.problems), raw
        str(error).encode()
        return False
    except Exception as error:
        error.add_note(repr(raw))
        raise
    json.dumps(data, ensure_ascii=False, allow_nan=False).encode()
    return True


@pytest.mark.parametrize("file", SAMPLES)
def test_damaged_bytes(file):
    rng = random.Random(file)
    outcomes = {loads(file, damage(rng, SAMPLES[file].encode())) for _ in range(ROUNDS)}
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    "keys",
    [list(validation.schema("skill")["properties"]), ["parameters", "returns", "sample_call"]],
    ids=["any key", "contracts"],
)
def test_any_value_under_any_key(keys):
    rng = random.Random(len(keys))
    texts = (
        HEAD + "".join(f"{key}: {flow(rng, 3)}\n" for key in rng.sample(keys, rng.randint(1, 2)))
        for _ in range(ROUNDS)
    )
    assert {loads("skill.yaml", text.encode()) for text in texts} == {True, False}


def test_a_damaged_archive_never_gives_other_content():
    files = {"run.py": b"pass\n" * 9}
    packed, opened = archive.pack(files), []
    for place, byte in product(range(len(packed)), (0, 1, 8, 12, 14, 128, 255)):
        damaged = packed[:place] + bytes([byte]) + packed[place + 1 :]
        with suppress(Refused):
            opened.append(archive.unpack(damaged, "a")[0])
    assert files in opened
    # With a zero for the size of its directory, it is a valid zip of nothing.
    assert [each for each in opened if each != files] == [{}]
