"""Time `docs:` over generated pages. Goal: 5,000 pages indexed in 10 s, and 10 ms a query.

Usage: python benchmarks/retrieval.py [PAGES] [md|html]
"""

import itertools
import random
import resource
import statistics
import string
import sys
import tempfile
import time
from pathlib import Path

from pytest_armeval.arms.docs import KINDS
from pytest_armeval.arms.kind import Context
from pytest_armeval.config.settings import Settings

SECTION = {"md": "## {}\n\n{}\n\n", "html": "<h2>{}</h2><p>{}</p>\n"}


def main(pages: int, suffix: str) -> None:
    rng = random.Random(0)
    vocabulary = [
        "".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 10))) for _ in range(50_000)
    ]
    # Zipf's law, as in real text: a few words are in nearly every passage.
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))

    def words(count: int) -> str:
        return " ".join(rng.choices(vocabulary, cum_weights=weights, k=count))

    with tempfile.TemporaryDirectory() as scratch:
        size, queries = 0, []
        for number in range(pages):
            sections = [(words(3), words(130)) for _ in range(6)]
            path = Path(scratch, "docs", f"part{number % 50}", f"page{number}.{suffix}")
            path.parent.mkdir(parents=True, exist_ok=True)
            size += path.write_text("".join(SECTION[suffix].format(*s) for s in sections))
            queries.append((path.name, " ".join(rng.sample(sections[0][1].split(), 12))))

        context = Context(Settings(), Path(scratch), sys.exit, tuple)
        times, services = [], []
        for kind in KINDS:
            start = time.perf_counter()
            services.append(kind.pin("docs", context).service)
            times.append(time.perf_counter() - start)
    print(f"{pages:,} pages, {size / 1e6:.0f} MB of {suffix}")
    print(f"docs: read and indexed in {times[0]:.2f} s; search: then took {times[1] * 1e3:.1f} ms")

    times, hits = [], 0
    for page, query in queries[:1000]:
        start = time.perf_counter()
        hits += f"/{page} " in services[0].passages(query)
        times.append((time.perf_counter() - start) * 1e3)
    slow = statistics.quantiles(times, n=100)[-1]
    print(f"a query: median {statistics.median(times):.1f} ms, 99th percentile {slow:.1f} ms")
    print(f"the page that a query came from was retrieved for {hits} of {len(times)}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"peak memory {peak / (1e6 if sys.platform == 'darwin' else 1e3):.0f} MB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5000, sys.argv[2] if sys.argv[2:] else "md")
