"""A sensitive value goes through random conversations, and must turn up nowhere."""

import itertools
import logging
import random
import unicodedata

import pytest
import sqlalchemy as sa

from skillramp import Client
from skillramp.catalog.store.tables import metadata
from tests.catalog.site.shop import route
from tests.support.catalog import call, feedback

ECHO = """
import skillramp
def run(params):
    said = " ".join(str(value) for name, value in params.items() if name != "how")
    print(said)
    if params.get("how") == "refuse":
        raise skillramp.SkillError(f"{said} is wrong", f"BAD_{said.upper()}")
    if params.get("how") == "crash":
        raise ValueError(said)
    return {"said": said, "all": params}
"""
STRICTER = ECHO.replace('== "refuse"', '!= "crash"')
HOW = {"how": {"type": "string"}}
SECRET = {"type": ["integer", "string"], "sensitive": True}
PLAIN = {"type": "string"}
SKILLS = ("pay", "note", "hand_down", "hand_up", "wrap", "flaky")
WIDE = str.maketrans("0123456789", "０１２３４５６７８９")


def step(skill, **params):
    return {"id": skill, "skill": skill, "params": params | {"how": "{{ how }}"}}


@pytest.fixture(params=["payloads", "metadata"])
def bank(catalog, market, request, monkeypatch):
    monkeypatch.setattr("skillramp.agent.client.core.INTERVAL_S", 3600)
    monkeypatch.setattr("skillramp.agent.runtime.call_limits.CircuitBreaker.record", lambda *_: 0)
    market.write("catalog/catalog.yaml", {"teams": {"commerce": {}}, "capture": request.param})
    number = {"type": "integer", "sensitive": True}
    market.skill("pay", code=ECHO, parameters={"pin": number, "password": SECRET, **HOW})
    market.skill("note", code=ECHO, parameters={"text": PLAIN | {"maxLength": 40}, **HOW})
    repeatable = {"code": ECHO, "idempotent": True, "fallback": "pay"}
    market.skill("flaky", parameters={"password": PLAIN, **HOW}, **repeatable)
    for name, field, steps in (
        ("hand_down", SECRET, [step("note", text="{{ code }}")]),
        ("hand_up", PLAIN, [step("note", text="{{ code }}"), step("pay", password="x{{ code }}")]),
        ("wrap", PLAIN, [step("hand_up", code="{{ params.code }}")]),
    ):
        market.skill(
            name, code=None, type="workflow", parameters={"code": field} | HOW, steps=steps
        )
    catalog.publish()
    return catalog


def planted(rng):
    """Returns what must not be found, and the ways in which a user or a model may spell it."""
    digits = str(rng.randrange(10**8, 10**9))
    if rng.random() < 0.5:
        return digits, [digits, f"00{digits}", f"00{digits}".translate(WIDE), f" {digits} "]
    return digits, [f"k{digits}z", f"K{digits}Z", f'k{digits}z "/é' + "!" * 40]


def sensitive_call(rng, value):
    name, key = rng.choice(
        [
            *(("pay", key) for key in ("pin", "password", "pasword", "PIN")),
            *((name, "code") for name in ("hand_down", "hand_up", "wrap")),
            ("flaky", "password"),
        ]
    )
    how = "crash" if name == "flaky" else rng.choice(["answer", "refuse", "crash"])
    return name, {key: value, "how": how}


def everything_shown(catalog):
    with catalog.store.read() as connection:
        for table in metadata.sorted_tables:
            # Times and durations are random digits, and archives are not readable.
            texts = [each for each in table.c if isinstance(each.type, sa.Text | sa.JSON)]
            yield str(connection.execute(sa.select(*texts)).all()) if texts else ""
    pages = (f"/skills/{name}/{page}" for name in SKILLS for page in ("calls", "feedback"))
    lists = (f"/api/v1/records?limit=500&type={each}" for each in ("call", "route"))
    for path in (*pages, *lists, "/insight", "/insight.csv", "/api/v1/report", "/metrics"):
        yield catalog.get(path, "operator").text


def assert_absent(secrets, texts):
    for text in texts:
        plain = unicodedata.normalize("NFKC", text)
        for at in (plain.find(secret) for secret in secrets):
            assert at < 0, plain[max(0, at - 300) : at + 100]


@pytest.fixture
def spans(monkeypatch):
    from opentelemetry.sdk.trace import TracerProvider, export
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(export.SimpleSpanProcessor(exporter))
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans


def test_through_the_client(bank, url, token, tmp_path, caplog, spans):
    caplog.set_level(logging.INFO)
    rng, secrets, early, kept = random.Random(1), [], [], []
    with Client(url, token) as client:
        for number in range(30):
            secret, spellings = planted(rng)
            session, value = client.session(f"s{number}"), rng.choice(spellings)
            spellings = spellings if secret + "z" not in value.lower() else [value, value.upper()]
            session.route(f"pay with {rng.choice(spellings)}")
            # Before a sensitive call no host can know the value, so only the catalog can remove it.
            (secrets if number % 3 else early).append(secret)
            if secret in early:
                session.call("note", {"text": value, "how": "refuse"})
                bank.report(feedback(session.id, False, "note") | {"reason": f"{value}?"})
                client.flush()
            session.call(*sensitive_call(rng, value))
            for _ in range(5):
                value, act = rng.choice(spellings), rng.randrange(5)
                if act == 0:
                    session.route(f"note that {value} is mine")
                elif act == 1:
                    session.call("note", {"text": value, "how": rng.choice(["refuse", "answer"])})
                elif act == 2:
                    bank.report(feedback(session.id, False, "pay") | {"reason": f"{value} fails"})
                else:
                    session.call(*sensitive_call(rng, value))
                kept += [file.read_text() for file in tmp_path.glob("cache/**/events/*")]
                if rng.random() < 0.2:
                    client.flush()
            kept.append(session.state)
    traced = [span.to_json() for span in spans()]
    assert "[hidden]" in caplog.text and any("BAD_[hidden]" in each for each in traced)
    assert any('"type":"call"' in each for each in kept)
    assert_absent(secrets, [*kept, *traced, caplog.text])
    assert_absent(secrets + early, everything_shown(bank))


@pytest.mark.both_databases
def test_through_plain_events_in_any_order(bank, caplog):
    caplog.set_level(logging.INFO)
    rng, secrets, ids = random.Random(2), [], itertools.count()
    for number in range(60):
        secret, spellings = planted(rng)
        secrets.append(secret)
        session, value = f"s{number}", rng.choice(spellings)
        spellings = spellings if secret + "z" not in value.lower() else [value, value.upper()]

        def told(spellings=spellings):
            said = rng.choice(spellings)
            return {"code": f"BAD_{said}", "error_message": f"not {said}", "data": {said: said}}

        name, params = sensitive_call(rng, value)
        masked = dict.fromkeys(params, "[hidden]")
        batch = [
            call(session, name, params=rng.choice([params, params, masked, None]), **told()),
            call(session, "note", params={"text": rng.choice(spellings)}, **told()),
            route(session, "pay", request=f"use {rng.choice(spellings)}") | {"id": f"r{next(ids)}"},
            feedback(session, False, "note") | {"reason": f"{rng.choice(spellings)} fails"},
        ]
        rng.shuffle(batch)
        while batch:
            count = rng.randint(1, len(batch))
            assert bank.report(*batch[:count])["rejected"] == []
            del batch[:count]
    assert_absent(secrets, [caplog.text, *everything_shown(bank)])
    report = bank.get("/api/v1/report", "operator").json
    assert sum(sum(row["codes"].values()) for row in report["rows"]) == 120


def test_through_a_shadow_run(bank, market, url, token):
    reads = {"parameters": {"pin": {"type": "integer", "sensitive": True}}, "read_only": True}
    market.write("rollout/look.yaml", {"shadow": {}})
    for version, code in (("1.0.0", ECHO), ("1.1.0", STRICTER)):
        market.skill("look", version, code=code, **reads)
        bank.publish()
        bank.tick()
    with Client(url, token) as client:
        client.session("a").call("look", {"pin": "００７３５１９９９"})
    shadow = {"id": "s", "type": "shadow", "session": "a", "skill": "look", "version": "1.1.0"}
    bank.report(shadow | {"failed": True, "error_code": "NO_7351999"})
    shown = "".join(everything_shown(bank))
    assert "BAD_[hidden]" in shown and "NO_[hidden]" in shown
    assert_absent(["7351999"], [shown])
