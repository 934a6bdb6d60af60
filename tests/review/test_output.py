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


def test_a_repeated_finding_is_said_once_with_its_count():
    def finding(number, severity, message, help):
        return Finding("tier", severity, f"s{number}", f"s{number}/a.md", 1, message, help)

    findings = [
        *(finding(n, "error", "it has no owner", "add one") for n in range(6)),
        *(finding(n, "error", f"error {n}", "fix it") for n in range(5)),
        *(finding(n, "warning", f"{n}.md is missing", f"it has {n}") for n in range(300)),
        *(finding(0, "warning", f"path {n} is outside", "move it") for n in range(9)),
        *(finding(n, "warning", "it is long", "cut it") for n in range(4)),
    ]
    text = output.as_text(whole := report(*findings))
    assert "0.md is missing (300 of this kind; also s1/a.md:1, s2/a.md:1, s3/a.md:1 and 296" in text
    assert "it has no owner (6 times; also s1/a.md:1, " in text and "s5/a.md:1)" in text
    counts = [text.count(each) for each in ("no owner", "fix it", "missing", "outside", "is long")]
    assert counts == [1, 5, 1, 9, 4] and "11 errors, 313 warnings" in text
    assert (
        output.as_markdown(whole).count("missing") == output.as_github(whole).count("missing") == 1
    )
    assert len(output.as_json(whole)["findings"]) == len(output.as_code_quality(whole)) == 324
