"""What a workspace costs, beside two other ways to make one.

python benchmarks/workspaces.py [TRIALS]

It generates a repository of 7,000 files and 100 MB, twice: with 100 commits and with 1,000.
The methods take turns, and each mean includes the first trial.
"""

import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pytest_armeval.config.options import GUIDANCE_GLOBS
from pytest_armeval.records import SetGuidance, Start
from pytest_armeval.workspace.source import Source
from pytest_armeval.workspace.trees import Recipe, Trees

FILES, BYTES = 7_000, 100_000_000
ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
AFRESH = """
mkdir work && git -C "$0" archive HEAD | tar -x -C work && cd work && git init -q && git add -A &&
git -c gc.auto=0 -c user.name=a -c user.email=a@example.invalid commit -qm a && git prune &&
cd .. && rm -rf work
"""
WORKTREE = (
    'git -C "$0" worktree add -q --detach "$PWD/work" && git -C "$0" worktree remove -f "$PWD/work"'
)


def generate(repo, commits):
    """Text that compresses about as source code does, in files of very uneven size."""
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinsrhldcu_", k=rng.randint(2, 10))) for _ in range(2000)]
    lines = [f"    {' '.join(rng.choices(words, k=6))}\n".encode() for _ in range(20_000)]
    weights = [rng.lognormvariate(0, 1.2) for _ in range(FILES)]
    per_weight = BYTES / sum(weights) / (sum(map(len, lines)) / len(lines))
    files = {"AGENTS.md": b"Run make check.\n"}
    for number, weight in enumerate(weights[1:]):
        count = round(weight * per_weight) + 1
        own = rng.sample(lines, min(count // 3 + 1, 2000))
        files[f"p{number % 30}/m{number % 700}/f{number}.py"] = b"".join(rng.choices(own, k=count))
    subprocess.run(["git", "init", "-q", "-b", "main", repo], env=ENV, check=True)
    command = ["git", "-C", repo, "fast-import", "--quiet"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=ENV) as importer:
        for number in range(commits):
            importer.stdin.write(b"commit refs/heads/main\ncommitter a <a> 0 +0000\ndata 0\n")
            for path in rng.sample(list(files), 5) if number else files:
                files[path] += rng.choice(lines)
                facts = (path.encode(), len(files[path]), files[path])
                importer.stdin.write(b"M 100644 inline %b\ndata %d\n%b\n" % facts)


def ours(repo, scratch, revs):
    """Each step is one trial. The first also opens the source and packs the tree."""
    source = Source.open(str(repo), repo, scratch)
    trees = Trees(source, scratch)
    bases = {}
    for rev in revs:
        bases[rev] = bases.get(rev) or source.resolve(rev)
        recipe = Recipe(Start(bases[rev]), (SetGuidance(()),), ("evals",), GUIDANCE_GLOBS)
        yield trees.checkout(recipe).remove()


def shell(script, repo, folder):
    while True:
        yield subprocess.run(["sh", "-c", script, repo], cwd=folder, env=ENV, check=True)


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def main(folder, trials):
    short, long, scratch = folder / "short", folder / "long", folder / "scratch"
    generate(short, 100)
    generate(long, 1000)
    methods = {
        "armeval": ours(short, scratch, itertools.repeat("HEAD")),
        "armeval, ten times the history": ours(long, folder / "a", itertools.repeat("HEAD")),
        "armeval, a new base each trial": ours(
            long, folder / "b", (f"HEAD~{steps}" for steps in itertools.count())
        ),
        "git worktree add, remove": shell(WORKTREE, short, folder),
        "export, add, commit, prune": shell(AFRESH, short, folder),
    }
    seconds = dict.fromkeys(methods, 0.0)
    disk = []
    for _ in range(trials):
        for name, steps in methods.items():
            os.sync()  # Or each method would wait for what the last one wrote.
            started = time.perf_counter()
            next(steps)
            seconds[name] += time.perf_counter() - started
        disk.append(megabytes(scratch))
    for name, total in seconds.items():
        print(f"{name:32} {total / trials:6.3f} s a trial {total / seconds['armeval']:6.2f}x")
    print(f"scratch folder: {disk[0]:.1f} MB after 1 trial, {disk[-1]:.1f} MB after {trials}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), int(sys.argv[1]) if sys.argv[1:] else 40)
