"""Seconds to load a config, and to read 20,000 questions in each format."""

import csv
import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import yaml

from pytest_armeval.config.load import load
from pytest_armeval.config.settings import Settings
from pytest_armeval.tasks.questions import read_questions

ROWS = [
    {
        "id": f"q{number}",
        "question": f"Which option sets the port of service {number}, and what is its default?",
        "reference": f"The option port, which is {number} by default.",
        "category": f"group {number % 7}",
        "contains": "port",
    }
    for number in range(20_000)
]


def show(label: str, work: Callable[[], object]) -> None:
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    print(f"{label:16} {sorted(times)[1]:.3f} s of CPU")


def main(folder: Path) -> None:
    (folder / "armeval.toml").write_text('repeats = 2\n[[matrix.cells]]\nmodel = "openai/gpt-4o"\n')
    show("config", lambda: load({"arm": ["a,b"]}, paths=[folder], cwd=folder, rootdir=folder))
    (folder / "eval_a.json").write_text(json.dumps(ROWS, indent=2))
    (folder / "eval_a.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    (folder / "eval_a.yaml").write_text(yaml.safe_dump(ROWS))
    with (folder / "eval_a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([ROWS[0], *(row.values() for row in ROWS)])
    for path in sorted(folder.glob("eval_*")):
        show(path.name, partial(read_questions, path, Settings(), folder))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
