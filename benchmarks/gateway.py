"""What the gateway adds to a request, and how soon it passes on a stream's first text.

Run from the top of the repository: python -m benchmarks.gateway
"""

import json
import statistics
import sys
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path

from pytest_armeval.config.options import Price
from pytest_armeval.models.gateway import Gateway
from pytest_armeval.models.models import Models
from pytest_armeval.models.usage import TrialUsage
from pytest_armeval.records import Endpoint
from tests.support.vendors import Stream, UnixConnection, Vendor, events

GOAL_MS = 10
PAUSE = 0.1
# Tokens in the request, events in the reply, and how many requests are timed.
SIZES = [(1_000, 10, 300), (25_000, 100, 200), (150_000, 100, 100)]


def timed(connection, token, body):
    """Milliseconds to the reply's first line, and to its end."""
    start = time.perf_counter()
    connection.request("POST", "/v1/messages", body, {"x-api-key": token})
    response = connection.getresponse()
    response.readline()
    first = time.perf_counter()
    response.read()
    assert response.status == 200
    return (first - start) * 1000, (time.perf_counter() - start) * 1000


def medians(ways, token, tokens, count):
    """For each way, the median times. The ways take turns, so that a busy machine slows both."""
    message = {"role": "user", "content": "word" * 250}
    body = json.dumps({"model": "m", "messages": [message] * (tokens // 250)}).encode()
    rounds = [[timed(way, token, body) for way in ways] for _ in range(count)]
    return [
        [statistics.median(times) for times in zip(*way, strict=True)]
        for way in zip(*rounds, strict=True)
    ]


def reply(request, deltas, pause=0.0):
    start, block, delta, *end = events(request, "word")
    return Stream([start, block, delta, lambda: time.sleep(pause), *[delta] * (deltas - 1), *end])


def main():
    with tempfile.TemporaryDirectory() as scratch, Vendor() as vendor:
        models = Models(concurrency=8, budget=1)
        gateway = Gateway(models, Path(scratch))
        endpoint = Endpoint("anthropic/m", api_base=vendor.api_base("anthropic"), price=Price(0, 0))
        granted = gateway.open_pass(
            endpoint, TrialUsage(), max_turns=10**6, tools=(), call_tool=print, subscription=False
        )
        ways = [HTTPConnection("127.0.0.1", vendor.server_port), UnixConnection(granted.socket)]
        added = []
        for tokens, deltas, count in SIZES:
            vendor.script = lambda request, deltas=deltas: reply(request, deltas)
            (_, direct), (_, relayed) = medians(ways, granted.token, tokens, count)
            vendor.requests.clear()
            added.append(relayed - direct)
            print(f"{tokens:>7,} tokens in, {deltas:>3} events out: {added[-1]:.1f} ms added")
        vendor.script = lambda request: reply(request, 10, PAUSE)
        (direct, _), (first, end) = medians(ways, granted.token, 1_000, 20)
        print(
            f"a stream that lasts {end:.0f} ms: first text after {first:.1f} ms "
            f"({direct:.1f} ms without the gateway)"
        )
        gateway.close()
        models.close()
    return max(*added, first - direct) > GOAL_MS


if __name__ == "__main__":
    sys.exit(main())
