"""The time that bubblewrap adds to a command: `python benchmarks/sandbox.py`."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from pytest_armeval.config.settings import Settings
from pytest_armeval.records import Start
from pytest_armeval.workspace.sandbox import choose_sandbox
from pytest_armeval.workspace.source import Source
from pytest_armeval.workspace.trees import Recipe, Trees
from pytest_armeval.workspace.workspace import Workspace

ROUNDS = 200


def milliseconds(action):
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def main(project, scratch):
    for number in range(20):
        (project / f"file{number}.txt").write_text("text\n")
    source = Source.open(None, project, scratch)
    sandbox = choose_sandbox(Settings(sandbox="bubblewrap"), source.private, scratch, source.top)
    checkout = Trees(source, scratch).checkout(Recipe(Start(source.resolve("HEAD")), (), (), ()))
    workspace = Workspace(checkout, sandbox, lambda: 60)
    bare, confined = [], []
    command = [sandbox.shell, "-c", "true"]
    for _ in range(ROUNDS):
        bare.append(milliseconds(lambda: subprocess.run(command, capture_output=True)))
        confined.append(milliseconds(lambda: workspace.run("true")))
    workspace.close(keep=False)
    without, within = statistics.median(bare), statistics.median(confined)
    print(f"median of {ROUNDS}: {without:.1f} ms bare, {within:.1f} ms under bubblewrap")
    print(f"added: {within - without:.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as project, tempfile.TemporaryDirectory() as scratch:
        main(Path(project), Path(scratch))
