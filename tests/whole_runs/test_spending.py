import itertools
import json
import os
import random
import shlex
import signal
import threading

import pytest

from pytest_armeval.cli import main
from pytest_armeval.store import RunFolder
from tests.support.provider import completion, failure
from tests.support.suite import ARMS, FIXED, calls, judging, parrot

DOLLAR_A_CALL = "--armeval-price=10000,0"


def test_the_budget_stops_a_run_and_the_printed_command_finishes_it(suite):
    suite.asking(8)
    whole = suite.run(ARMS, DOLLAR_A_CALL, "--armeval-budget=100")
    calls(suite)
    cut = suite.run(ARMS, DOLLAR_A_CALL, "--armeval-budget=6.5", "-q")

    assert (cut.code, calls(suite), cut.statuses.count("skipped")) == (2, (6, 0), 10)
    assert "\narmeval: the budget will not last" in cut.text
    command = shlex.split(cut.text.partition("To finish it: ")[2].splitlines()[0])
    resumed = suite.run(*command[1:])
    assert (resumed.code, calls(suite), resumed.report["cost_usd"]) == (0, (10, 0), 16)
    assert resumed.findings() == whole.findings()


def test_a_trial_that_the_budget_cuts_short_is_not_run_rather_than_failed(suite):
    suite.tests("def test_long(agent):\n    for _ in range(9): agent.run('More')")
    run = suite.run("--arm=baseline", DOLLAR_A_CALL, "--armeval-budget=2.5")

    assert (run.code, run.statuses, run.report["cost_usd"]) == (2, ["skipped"], 3)


@pytest.mark.parametrize("concurrency", [8, 64])
def test_calls_of_five_dollars_stop_at_the_default_budget(suite, concurrency):
    reply = completion("make check", tokens=(100, 62_500))
    suite.provider.script = lambda request: threading.Event().wait(0.1) or reply
    suite.questions(64)
    run = suite.run(ARMS, "--armeval-price=0,80", f"--armeval-concurrency={concurrency}")

    assert (run.code, calls(suite), run.report["cost_usd"]) == (2, (2, 0), 10)


@pytest.mark.parametrize("price", ["3,15", "5,25"])
def test_short_questions_to_a_large_model_all_start_at_once(suite, price):
    together = threading.Barrier(64, timeout=30)
    suite.provider.script = lambda request: f"make check {together.wait()}"
    suite.questions(32)
    run = suite.run(ARMS, f"--armeval-price={price}", "--armeval-concurrency=64")

    assert (run.statuses, suite.provider.peak) == (["passed"] * 64, 64)


def test_a_large_model_answers_every_short_question_under_a_small_budget(suite):
    suite.questions(40)
    run = suite.run(ARMS, "--armeval-price=5,25", "--armeval-budget=0.5")

    assert (run.code, calls(suite), run.comparison["verdict"]) == (0, (80, 0), "better")


def test_short_money_buys_whole_trials_and_a_resume_does_not_buy_them_again(suite):
    suite.provider.script = lambda request: threading.Event().wait(0.02) or "make check"
    suite.questions(8, contains="make check", follow_ups=["And?"] * 5)
    cut = suite.run(ARMS, "--armeval-price=2500,0")
    assert (cut.statuses.count("passed"), cut.report["cost_usd"] <= 10) == (6, True)
    calls(suite)

    resumed = suite.run("--armeval-resume=last", "--armeval-budget=30")
    assert (resumed.statuses, calls(suite)) == (["passed"] * 16, (10 * 6, 0))


def test_replies_that_are_cut_on_their_way_are_counted(suite, monkeypatch):
    monkeypatch.setattr("pytest_armeval.models.retries.FIRST_PAUSE", 0)
    count = itertools.count()

    def script(request):
        reply = completion("make check")
        if next(count) % 5 < 3:
            reply.headers |= {"Content-Length": 9999, "Connection": "close"}
        return reply

    suite.provider.script = script
    suite.questions(40)
    run = suite.run(ARMS, "--armeval-price=5000,0")

    used = 0.5 * len(suite.provider.requests)
    assert 8 <= used <= 10.5
    assert run.report["cost_usd"] == pytest.approx(used, rel=0.1)
    assert {trial["cost_usd"] for trial in run.trials if trial["status"] == "passed"} == {0.5}


def test_an_empty_reply_that_was_cut_off_fails_though_it_contains_nothing_wrong(suite):
    suite.provider.script = lambda request: completion("", finish="length")
    suite.questions(1, not_contains="old-check")
    [trial] = suite.run("--arm=baseline").trials

    assert trial["status"] == "failed"
    assert "reached its token limit before any text" in trial["error"]


def test_the_usual_key_does_not_go_to_the_cells_or_the_judges_server(suite):
    suite.configure(
        api_key_env=None, judge_model="openai/gpt-4o", judge_api_base=suite.provider.url
    )
    suite.provider.script = judging
    suite.questions(1, reference="make check")
    suite.run("--arm=baseline")

    assert [request.headers.get("authorization") for request in suite.provider.requests] == [
        None
    ] * 2


def test_a_wrong_key_stops_with_one_message(suite):
    suite.provider.script = lambda request: failure(401, "Incorrect API key")
    suite.questions(50)
    run = suite.run(ARMS)

    assert (run.code, set(run.statuses)) == (1, {"skipped"})
    assert len(suite.provider.requests) <= 8
    assert "Incorrect API key" in run.report["gate"]["message"]


@pytest.mark.parametrize("selection", [["-x"], ["-k", "q7 and patch"]])
def test_questions_that_run_ahead_heed_pytests_options(suite, selection):
    suite.provider.script = lambda r: failure(400) if "Part 0?" in r.text else parrot(r)
    suite.questions(200)
    run = suite.run(ARMS, "--armeval-concurrency=2", *selection)

    assert run.code == 1
    assert len(suite.provider.requests) <= (6 if selection == ["-x"] else 11)


def test_questions_fill_the_concurrency_and_a_throttled_cell_holds_up_no_other(suite):
    together, others_done = threading.Barrier(3, timeout=20), threading.Event()
    count = itertools.count(1)

    def script(request):
        if request.body["model"] == "gpt-4o":
            return "make check" if others_done.wait(20) else "held up"
        together.wait()
        if next(count) == 12:
            others_done.set()
        return "make check"

    suite.provider.script = script
    cells = '[[matrix.cells]]\nname = "slow"\nmodel = "openai/gpt-4o"\nconcurrency = 1\n'
    suite.configure(cells + '[[matrix.cells]]\nname = "quick"', concurrency=4)
    suite.questions(12)

    assert suite.run("--arm=baseline").statuses == ["passed"] * 24
    assert suite.provider.peak == 4


def test_a_flaky_provider_changes_nothing(suite):
    suite.questions(20)
    calm = suite.run(ARMS)
    dice = random.Random(1)
    suite.provider.script = lambda r: (
        failure(dice.choice([429, 500]), Retry_After=0) if dice.random() < 0.3 else parrot(r)
    )
    assert suite.run(ARMS).findings() == calm.findings()


def test_a_hung_provider_is_an_error_that_a_resume_repairs(suite):
    suite.configure(timeout=1.5)
    suite.asking(2)
    calm, release = suite.run(ARMS), threading.Event()
    suite.provider.script = lambda r: (
        ("part 1" in r.text and FIXED[:-1] in r.text and release.wait(20) and "") or parrot(r)
    )
    hung = suite.run(ARMS)
    release.set()

    assert sorted(hung.statuses) == ["error", "failed", "failed", "passed"]
    assert suite.run("--armeval-resume=last").findings() == calm.findings()


@pytest.mark.parametrize(
    ("how", "workers"), [(signal.SIGINT, "-n0"), (signal.SIGINT, "-n2"), (signal.SIGKILL, "-n0")]
)
def test_after_a_signal_a_resume_pays_only_for_what_was_in_flight(suite, how, workers):
    suite.configure(concurrency=2)
    suite.questions(10)
    calm = suite.run(ARMS)
    calls(suite)
    count, reached, release = itertools.count(), threading.Event(), threading.Event()

    def script(request):
        if next(count) >= 6 and not release.is_set():
            if suite.provider.in_flight == 2:
                reached.set()
            release.wait(60)
        return parrot(request)

    suite.provider.script = script
    process = suite.spawn(ARMS, workers)
    assert reached.wait(60)
    os.killpg(process.pid, how)
    output = process.communicate(timeout=60)[0]
    release.set()

    if how == signal.SIGINT:
        assert (process.returncode, "--armeval-resume=" in output) == (2, True), output
    assert suite.run("--armeval-resume=last").findings() == calm.findings()
    assert calls(suite) == (20 + 2, 0)


def test_a_full_disk_stops_the_spending_and_a_torn_line_loses_one_trial(suite, monkeypatch):
    suite.asking(4)
    calm = suite.run(ARMS)
    calls(suite)
    append, count = RunFolder.append, itertools.count()

    def fill_up(folder, *records):
        append(folder, *records)
        if next(count) >= 3:
            lines = folder.path / "trials.jsonl"
            lines.write_bytes(lines.read_bytes()[:-40])
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as full:
        full.setattr(RunFolder, "append", fill_up)
        stopped = suite.run(ARMS)

    assert (stopped.code, calls(suite)) == (2, (4, 0))
    assert "No space left on device" in stopped.prose
    assert suite.run("--armeval-resume=last").findings() == calm.findings()
    assert calls(suite) == (5, 0)


def test_an_answer_is_not_bought_again_because_its_judge_failed(suite):
    suite.provider.script = lambda r: "no verdict" if r.is_judge else parrot(r)
    suite.questions(2, reference="make check")
    suite.tests("def test_it(agent, judge):\n    agent.run('A')\n    judge.score(agent.run('B'))")
    broken = suite.run(ARMS, "--judge")
    assert (set(broken.statuses), calls(suite)) == ({"error"}, (8, 12))

    suite.provider.script = judging
    resumed = suite.run("--armeval-resume=last")
    assert calls(suite) == (0, 6)
    assert resumed.findings() == suite.run(ARMS, "--judge").findings()


def test_a_resume_never_mixes_old_and_new(suite):
    suite.questions(2)
    suite.asking(2)
    suite.run(ARMS)
    calls(suite)
    suite.questions(2, contains="old-check")
    suite.configure(model="openai/gpt-4o")
    suite.commit({"AGENTS.md": "Moved on.\n"})
    run = suite.run("--armeval-resume=last")

    assert {request.body["model"] for request in suite.provider.requests} == {"gpt-4o-mini"}
    assert (calls(suite), run.comparison["delta"]) == ((4, 0), 0)
    refused = suite.run("--armeval-resume=last", "--armeval-model=openai/gpt-4o")
    assert (refused.code, "--armeval-model differs" in refused.text) == (4, True)


def test_early_stopping_pays_for_fewer_trials(suite):
    suite.questions(60)
    run = suite.run(ARMS, "--armeval-early-stop", "--armeval-concurrency=1")

    assert (run.code, run.comparison["verdict"], run.comparison["stopped_early"]) == (
        0,
        "better",
        True,
    )
    assert len(suite.provider.requests) <= 60


def test_shards_keep_arms_together_and_merge_into_the_whole(suite):
    suite.asking(7)
    flags = (ARMS, "--armeval-baseline=patch:fix.diff")
    whole = suite.run(*flags)
    shards = [suite.run(*flags, f"--armeval-shard={k}/2") for k in (1, 2)]

    assert [(shard.code, len(shard.trials)) for shard in shards] == [(0, 8), (0, 6)]
    code = main(["report", *(shard.report["run"] for shard in shards), "--json=merged.json"])
    [merged] = json.loads((suite.path / "merged.json").read_text())["comparisons"]
    assert (code, merged["verdict"], merged["p"]) == (1, "worse", whole.comparison["p"])


@pytest.mark.parametrize(("edit", "bought"), [("", 4), ("LIMIT = 2", 8)])
def test_a_resume_without_paths_buys_again_only_after_a_module_changed(
    suite, tmp_path, edit, bought
):
    """Given no path, pytest also loads tests/conftest.py."""
    (tmp_path / "outside.py").write_text("")
    suite.write(
        {
            "tests/conftest.py": "",
            "evals/conftest.py": f"import sys; sys.path.append({str(tmp_path)!r}); import outside",
        }
    )
    suite.asking(8)
    options = (
        "--arm=baseline",
        "--armeval-gate=none",
        "--armeval-price=10000,0",
        "--armeval-budget=4",
    )
    assert suite.run_apart("evals", *options).code == 2
    assert calls(suite) == (4, 0)

    (tmp_path / "outside.py").write_text(edit)
    assert suite.run_apart("--armeval-resume=last", "--armeval-budget=99").code == 0
    assert calls(suite) == (bought, 0)
