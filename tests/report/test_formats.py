import csv
import json
import os
import tracemalloc
from collections import Counter

import pytest

from pytest_armeval.config.settings import Settings
from pytest_armeval.errors import UsageError
from pytest_armeval.records import Usage, loads
from pytest_armeval.report import html
from pytest_armeval.report.formats import check_writable, wanted_copies, write_reports
from pytest_armeval.report.model import Report
from tests.support.reports import (
    BETTER,
    answered,
    hostile_details,
    hostile_report,
    named_answer,
    report_of,
)

REPORT = report_of(BETTER)


def csv_rows(folder, report, details):
    write_reports(report, folder, details, {})
    with (folder / "report.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_every_format_is_stored_and_each_trial_is_read_once(tmp_path):
    reads = Counter()
    write_reports(REPORT, tmp_path, lambda key: reads.update([key]) or named_answer(key), {})
    names = ["listing.txt", "report.csv", "report.html", "report.json", "report.md"]
    assert sorted(os.listdir(tmp_path)) == names
    assert list(reads.values()) == [1] * 48


@pytest.mark.parametrize("report", [REPORT, hostile_report()])
def test_the_json_is_the_whole_report(tmp_path, report):
    write_reports(report, tmp_path, hostile_details, {})
    data = json.loads((tmp_path / "report.json").read_bytes())
    assert data["format"] == 1
    assert [trial["task"] for trial in data["trials"]] == [trial.task for trial in report.trials]
    assert loads(Report, json.dumps(data)) == report


def test_the_csv_has_a_row_for_each_trial(tmp_path):
    usage = Usage(90, 10, 0, None, 2)
    trial = {"score": 0.5, "usage": usage, "metrics": {"gain": -2.0}, "delivered": True}
    report = report_of({"a": [[trial, "error"]]}, task_fields={"t0": {"category": "setup"}})
    write_reports(report, tmp_path, lambda key: answered(f'say "{key.repeat}",\n\xe9'), {})
    assert (tmp_path / "report.csv").read_bytes().decode().split("\r\n") == [
        "\ufeffrun,task,arm,cell,repeat,status,score,judge_score,cost_usd,tokens,turns,seconds,"
        "delivered,reused,metric:gain,category,difficulty,error,answer,agent_cost_usd",
        'run,t0,a,cell,1,passed,0.5,,,100,2,0.0,True,False,-2.0,setup,,,"say ""1"",\n\xe9",',
        'run,t0,a,cell,2,error,,,0.0,0,0,0.0,,False,,setup,,scripted error,"say ""2"",\n\xe9",0.0',
        "",
    ]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", " \n=1", "\uff1d1"])
def test_no_text_becomes_a_formula(tmp_path, text):
    tables = {(text, text): {text: [{"status": "error", "error": text}]}}
    report = report_of(tables, run=text, task_fields={text: {"category": text, "difficulty": text}})
    [row] = csv_rows(tmp_path, report, lambda key: answered(text))
    names = ("run", "task", "arm", "cell", "category", "difficulty", "error", "answer")
    assert {row[name] for name in names} == {f"'{text}"}


def test_an_answer_fits_a_cell_and_holds_no_escapes(tmp_path):
    [row] = csv_rows(tmp_path, report_of({"a": [[1]]}), lambda _: answered("\x1b\ud800" * 9000))
    assert len(row["answer"]) == 32_000
    assert row["answer"].startswith(r"\x1b\ud800")


def test_text_is_streamed_and_the_page_keeps_to_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(html, "PAGE_LIMIT", 200_000)

    def details(key):
        transcript = tuple({"role": "tool", "content": f"{n}" * 4000} for n in range(100))
        return answered("the whole answer", transcript=transcript, diff="+" * 100_000)

    tracemalloc.start()
    write_reports(REPORT, tmp_path, details, {})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    page = (tmp_path / "report.html").read_text()
    assert peak < 10_000_000
    assert 150_000 < len(page[page.index('id="trial-0"') :]) < 210_000
    assert page.count('"the whole answer"') == 48


def test_copies_go_through_links_and_into_new_folders(tmp_path):
    (tmp_path / "link.md").symlink_to("real.md")
    settings = Settings(markdown=str(tmp_path / "link.md"), csv=str(tmp_path / "a/b/trials.csv"))
    copies = wanted_copies(settings)
    check_writable(copies)
    assert os.listdir(tmp_path) == ["link.md"]
    write_reports(REPORT, None, named_answer, copies)
    assert sorted(os.listdir(tmp_path)) == ["a", "link.md", "real.md"]
    assert (tmp_path / "real.md").read_text().startswith("## armeval")
    assert (tmp_path / "a/b/trials.csv").read_text().count("\n") == 49


@pytest.mark.parametrize("name", [".", "file/report.json", "n" * 300, "loop"])
def test_a_path_that_cannot_be_written_is_refused(tmp_path, name):
    (tmp_path / "file").touch()
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(UsageError, match=r"cannot write the json report to .*; choose another"):
        check_writable({"json": str(tmp_path / name)})


def test_two_copies_cannot_share_a_path_and_checking_changes_nothing(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(UsageError, match="the json and csv reports would both go to"):
        check_writable({"json": f"{tmp_path}/out", "csv": f"{tmp_path}/./out"})
    assert (tmp_path / "out").read_text() == "old"


def test_a_copy_that_fails_loses_no_other_report(tmp_path):
    copies = {"json": str(tmp_path), "csv": str(tmp_path / "copy.csv")}
    with pytest.raises(UsageError, match="cannot write the json report"):
        write_reports(REPORT, tmp_path, named_answer, copies)
    assert (tmp_path / "copy.csv").read_bytes() == (tmp_path / "report.csv").read_bytes()


def test_a_failure_leaves_the_old_reports_whole(tmp_path):
    def broken(key):
        raise OSError("no space left")

    write_reports(REPORT, tmp_path, named_answer, {})
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(OSError, match="no space"):
        write_reports(hostile_report(), tmp_path, broken, {})
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_markdown_is_appended_to_the_step_summary(tmp_path, monkeypatch):
    (tmp_path / "summary").write_text("earlier")
    for name in ("summary", "not/mounted"):
        monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / name))
        write_reports(REPORT, tmp_path, named_answer, {})
    assert (tmp_path / "summary").read_text() == "earlier\n" + (tmp_path / "report.md").read_text()
