import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_armeval.cli import main
from pytest_armeval.errors import UsageError
from pytest_armeval.records import Details, Trial, TrialKey, Turn, Usage, dumps
from pytest_armeval.report.build import build_report
from pytest_armeval.store import RunFolder, Store
from tests.support.runs import make_run, passes
from tests.support.suite import calls, judging

ANY_TEXT = st.text(
    st.characters(exclude_categories=()).filter(lambda c: not "\ud800" <= c < "\udc00")
)


@pytest.fixture
def run():
    return make_run({"a": passes(1, 0), "b": passes(3, 2)})


def begun(path, run):
    folder = RunFolder(path)
    folder.begin(run.plan, run.schedule)
    folder.release()
    return folder


@given(text=ANY_TEXT, cut=st.integers(2, 60))
def test_any_text_survives_and_a_torn_line_loses_only_its_trial(tmp_path_factory, text, cut):
    folder = RunFolder(tmp_path_factory.mktemp("run"))
    first, torn, last = (Trial(key=TrialKey(text, "a", "c", n), status="error") for n in (1, 2, 3))
    details = Details(turns=(Turn(text, text, Usage(), 1),), transcript=({"content": text},))
    folder.append(first, details)
    folder.append(torn, details)
    for file in folder.path.iterdir():
        file.write_bytes(file.read_bytes()[:-cut])
    folder.append(last, details)

    again = RunFolder(folder.path)
    assert again.history() == [first, last]
    assert [again.details(trial.key) for trial in (first, torn, last)] == [
        details,
        Details(),
        details,
    ]


def test_the_last_result_stands_but_all_were_paid_for(tmp_path, run):
    folder, trial = begun(tmp_path / "runs/one", run), run.trials[0]
    folder.append(replace(trial, status="error", score=None, paid_usd=1.0, charged_usd=1.0))
    folder.append(last := replace(trial, paid_usd=2.0, charged_usd=2.0))
    loaded = folder.load()

    assert (loaded.trials, loaded.paid_usd, loaded.charged_usd) == ((last,), 3, 3)
    assert loaded.ending.stopped == "it did not finish"


def test_a_run_has_one_writer_at_a_time(tmp_path, run):
    first = RunFolder(tmp_path / "runs/one")
    first.begin(run.plan, run.schedule)
    with pytest.raises(UsageError, match="still going in another process"):
        begun(first.path, run)
    first.release()
    begun(first.path, run)


def test_runs_are_found_by_a_unique_start_or_as_last(tmp_path, run):
    store = Store(tmp_path)
    for name in ("20270102-000000-aaaa", "20270101-000000-bbbb"):
        begun(store.path / name, run)

    assert store.find("last").path.name == "20270102-000000-aaaa"
    assert store.find("20270101").path.name == "20270101-000000-bbbb"
    with pytest.raises(UsageError, match=r"is ambiguous .* 20270101-000000-bbbb, 20270102"):
        store.find("2027")


def test_a_later_format_is_refused(tmp_path, run):
    folder = begun(tmp_path / "runs/one", run)
    (folder.path / "format.json").write_text('{"format": 3}')
    with pytest.raises(UsageError, match="format 3; upgrade"):
        folder.load()


def test_a_run_stored_in_format_1_opens_whole():
    folder = RunFolder(Path(__file__).parent / "stored_runs/format_1")
    run = folder.load()
    [comparison] = build_report(run).comparisons

    assert (len(run.trials), comparison.tasks, comparison.delta) == (4, 2, 0.7)
    assert run.plan.arms[1].edits[0].content.startswith(b"--- a/AGENTS.md\n")
    assert [len(folder.details(trial.key).judgements) for trial in run.trials] == [1] * 4


@pytest.fixture
def format_1(suite):
    """Two runs as format 1 has them: one with a reused baseline, and one that the budget cut."""
    head = suite.commit({"later.txt": ""})
    for name in ("reused", "unfinished"):
        stored = Path(__file__).parent / f"stored_runs/format_1_{name}"
        copy = suite.path / ".armeval/runs" / RunFolder(stored).plan().run
        shutil.copytree(stored, copy)
        plan = (copy / "plan.json").read_text().replace('"/project', f'"{suite.path}')
        (copy / "plan.json").write_text(plan.replace("http://127.0.0.1:9/v1", suite.provider.url))
        schedule = (copy / "schedule.json").read_text()
        base = RunFolder(copy).schedule().bases["HEAD"]
        (copy / "schedule.json").write_text(schedule.replace(base, head))
    return [folder.path.name for folder in Store(suite.path).runs()]


def test_the_commands_open_runs_of_format_1(suite, format_1, capsys):
    reused, unfinished = format_1

    def written(*args):
        return main([*args, "--json=out.json"]), json.loads((suite.path / "out.json").read_text())

    assert main(["list"]) == 0
    assert capsys.readouterr().out.count("  6 trials, $6.00") == 2
    code, report = written("report", reused)
    assert (code, report["cost_usd"], report["comparisons"][0]["delta"]) == (0, 6, 0.7)
    assert [trial["reused"] for trial in report["trials"]] == [True, False] * 3
    code, report = written("report", unfinished)
    assert (code, report["cost_usd"], report["stopped"]) == (2, 6, "the budget of $6.5 ran out")
    code, report = written("compare", f"{reused}/guidance", f"{reused}/patch")
    assert (code, report["comparisons"][0]["tasks"]) == (0, 3)
    assert written("compare", f"{reused}/guidance", f"{unfinished}/patch")[0] == 2


def test_a_resume_of_format_1_keeps_its_whole_blocks_and_its_spend(suite, format_1):
    suite.provider.script = judging
    suite.questions(3, reference="make check")
    run = suite.run(f"--armeval-resume={format_1[1]}", "--armeval-budget=99")

    assert (run.code, run.report["cost_usd"], calls(suite)) == (0, 6 + 8, (4, 4))
    assert (suite.run(f"--armeval-resume={format_1[1]}").code, calls(suite)) == (0, (0, 0))


def test_a_run_of_format_2_gives_the_report_that_it_gave_then():
    folder = RunFolder(Path(__file__).parent / "stored_runs/format_2")
    then = json.loads((folder.path / "report.json").read_text())
    run = folder.load()
    now = json.loads(dumps(build_report(run)))

    assert {key: now[key] for key in then if key != "config"} == {
        k: v for k, v in then.items() if k != "config"
    }
    assert [len(folder.details(t.key).judgements) for t in run.trials if t.complete] == [1] * 6
