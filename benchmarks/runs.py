"""Whole commands, as users run them: python benchmarks/runs.py [start workers scale steps]"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from rig import Server, timed, tool_call, write_questions

BIN = Path(sys.executable).parent
EXAMPLE = Path(__file__).resolve().parent.parent / "example_suite"
WORKER_TEST = """
import re, pytest

@pytest.mark.parametrize("n", range(200))
def test_asks(agent, record_score, n):
    agent.run(f"Question {n}")
    record_score(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]), "kB")
"""


def pytest(server, *arguments):
    model = ["--armeval-model=openai/gpt-4o-mini", f"--armeval-api-base={server.url}"]
    return [BIN / "pytest", "-q", *model, *arguments]


def median(command, folder, code=0, rounds=7):
    return statistics.median(timed(command, folder, code=code).seconds for _ in range(rounds))


def start(folder):
    (folder / "test_plain.py").write_text("def test_plain(): pass\n")
    plain = [BIN / "pytest", "-q"]
    commands = (plain, [*plain, "-p", "no:pytest_armeval.plugin"])
    pairs = [[timed(command, folder).seconds for command in commands] for _ in range(60)]
    print(f"pytest without --arm: {1000 * statistics.median(a - b for a, b in pairs):.1f} ms added")
    print(f"a usage error: {median([*plain, '--arm=nonsense'], folder, 4):.2f} s")
    print(f"armeval --help: {median([BIN / 'armeval', '--help'], folder):.2f} s")
    print(f"armeval list: {median([BIN / 'armeval', 'list'], EXAMPLE):.2f} s")
    plan = [*plain, "--arm=guidance:raw,patch:fix.diff", "--armeval-plan"]
    print(f"--armeval-plan on the example: {median(plan, EXAMPLE):.2f} s")
    print(f"  with a hosted cell: {median([*plan, '--matrix-cell=gpt'], EXAMPLE, rounds=3):.2f} s")


def workers(folder):
    (folder / "test_asks.py").write_text(WORKER_TEST)
    flags = ("--arm=baseline", "--armeval-repeats=2", "-n16", "--armeval-json=report.json")
    seconds = timed(pytest(Server(latency=2), *flags), folder).seconds
    trials = json.loads((folder / "report.json").read_text())["trials"]
    memory = max(trial["metrics"]["kB"] for trial in trials) / 1024
    print(
        f"400 trials, -n 16, 2 s a call: {seconds:.1f} s, {50 / seconds:.0%} of the ideal speed-up"
    )
    print(f"  the largest worker: {memory:.0f} MB")


def scale(folder):
    server = Server(script=lambda _: {"content": "On the third shelf. " * 500})
    flags = (
        "--arm=baseline",
        "--armeval-repeats=1",
        "--armeval-match=contains",
        "--armeval-concurrency=64",
    )
    for count in (2_000, 20_000):
        write_questions(folder / "eval_jars.jsonl", count)
        run = timed(pytest(server, *flags), folder)
        each = 1000 * run.seconds / count
        print(f"{count} trials, 10 kB answers: {each:.1f} ms each, {run.megabytes:.0f} MB")


def steps(folder):
    """A trial of five model calls: four commands and an answer, then a grader."""

    def script(body):
        if sum(message["role"] == "tool" for message in body["messages"]) == 4:
            return {"content": "Done."}
        return tool_call("run_command", json.dumps({"command": "echo line >> notes.txt"}))

    (folder / "evals/note").mkdir(parents=True)
    (folder / "evals/note/task.yaml").write_text("prompt: Take notes.\ngrader: test -s notes.txt\n")
    subprocess.run(["cp", "-R", f"{EXAMPLE}/project/.", folder], check=True)
    server = Server(script=script)
    few, many = (
        median(
            pytest(server, "evals", "--arm=baseline", f"--armeval-repeats={n}"), folder, rounds=3
        )
        for n in (1, 41)
    )
    print(f"a five-step trial in bubblewrap, with its grader: {(many - few) / 40:.3f} s")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["start", "workers", "scale", "steps"]:
        with tempfile.TemporaryDirectory() as name:
            globals()[part](Path(name))
