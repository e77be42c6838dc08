"""How long the HTML page takes to open, search and show a task, with 10,000 coding trials.

Run from the top of the repository: python -m benchmarks.page
"""

import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.reports import coding
from pytest_armeval.records import Action
from pytest_armeval.report.build import build_report
from pytest_armeval.report.formats import write_reports
from tests.support.browser import open_chromium
from tests.support.reports import large_run

ACTIONS = tuple(Action("command", f"uv run pytest tests/test_{n}.py", True) for n in range(30))


def report_with_rules(tasks, repeats):
    run = large_run(tasks, 2, 1, repeats)
    trials = tuple(
        replace(trial, rules={f"rule-{n}": "kept" if (at + n) % 7 else "broken" for n in range(5)})
        for at, trial in enumerate(run.trials)
    )
    return build_report(replace(run, trials=trials))


def timings(browser, path):
    page, seconds = browser.new_page(), {}
    steps = {
        "opens": lambda: page.goto(path.as_uri()),
        "searches": lambda: page.fill("input[type=search]", "t99"),
        "shows a task": lambda: page.locator("a.task").first.dispatch_event("click"),
    }
    for name, step in steps.items():
        start = time.perf_counter()
        step()
        page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        seconds[name] = time.perf_counter() - start
    assert page.locator(".steps").count() > 0
    page.close()
    return seconds


def main():
    with tempfile.TemporaryDirectory() as scratch, open_chromium() as browser:
        path = Path(scratch, "report.html")
        for tasks, repeats in ((1000, 5), (5000, 1)):
            report, copies = report_with_rules(tasks, repeats), {"html": str(path)}
            write_reports(report, None, lambda key: replace(coding(key), actions=ACTIONS), copies)
            runs = [timings(browser, path) for _ in range(5)]
            medians = (f"{k} in {statistics.median(run[k] for run in runs):.2f} s" for k in runs[0])
            size = (
                f"{len(report.trials)} trials of {tasks} tasks, {path.stat().st_size / 1e6:.0f} MB"
            )
            print(f"{size}: {', '.join(medians)}")


if __name__ == "__main__":
    main()
