import json

from markdown_it import MarkdownIt

from skillramp.core.formats import validation
from skillramp.review import output
from skillramp.review.finding import Finding, Report, Section
from skillramp.review.rules import NAMES
from tests.review.honest import FOLDER, ORDER_ID

ODD = "a | b <img src=x> [link](http://example.com) `c` 100%\n::error::forged"


def report(*findings, sections=()):
    return Report("main", ("a",), findings, sections, ())


def test_each_format_gives_the_place_the_reason_and_the_way_out(author):
    author.skill(owner="comerce")
    file, message = f"{FOLDER}/skill.yaml", "'comerce' is not a team in catalog/catalog.yaml"
    help = "did you mean 'commerce'?"

    def output(format):
        return author.market.cli("review", "--format", format, exit_code=1).stdout

    assert f"{file}:5: error[ownership] {message}\n  help: {help}\n" in output("text")
    assert f"::error file={file},line=5,title=ownership::{message}%0Ahelp: {help}\n" in output(
        "github"
    )
    assert f"| ownership | {message} | {help} |" in output("markdown")
    data = json.loads(output("json"))
    assert data["passed"] is False
    assert data["findings"][0] == {
        "rule": "ownership",
        "severity": "error",
        "skill": "query_order",
        "file": file,
        "line": 5,
        "message": message,
        "help": help,
    }


def test_the_summary_shows_the_contract_the_coverage_and_the_rollout(author):
    author.skill()
    author.market.commit()
    author.skill(version="1.1.0", parameters={"order_id": ORDER_ID, "detail": "string"})
    summary = author.market.cli("review", "--format", "markdown").stdout
    for expected in ("review passed", "parameters.detail is new", "| 100% | 80% |", "5% for 30m"):
        assert expected in summary


def test_an_authors_text_stays_text():
    odd = report(Finding("tests", "error", "a", "a,b:c\n::stop-commands::x", 1, ODD, ODD))
    for printed in (output.as_text(odd), output.as_markdown(odd)):
        assert not any(line.lstrip().startswith("::") for line in printed.splitlines())
    annotation, _ = output.as_github(odd).splitlines()
    assert annotation.startswith("::error file=a%2Cb%3Ac%0A%3A%3Astop-commands%3A%3Ax,line=1,")
    assert "100%25%0A" in annotation
    html = MarkdownIt().enable("table").render(output.as_markdown(odd))
    assert html.count("<td>") == 4
    assert not any(tag in html for tag in ("<img", "<a ", "<code"))


def test_a_huge_summary_fits_a_job_summary():
    findings = [
        Finding("tests", kind, "a", "f", 1, "错" * 5000, "") for kind in ("error", "warning")
    ]
    sections = tuple(Section(str(n), ("a",), (("错" * 900,),) * 500) for n in range(5))
    summary = output.as_markdown(report(*findings * 500, sections=sections))
    assert len(summary.encode()) < 1 << 20
    assert "more rows are left out" in summary


def test_the_policy_schema_names_the_rules():
    entry = validation.schema("policy")["properties"]["exceptions"]["items"]
    never = {"manifest", "version-bump", "rollout-plan", "sets"}
    assert set(entry["properties"]["rule"]["enum"]) == set(NAMES) - never
