"""Limits, retries, deadlines and stopping."""

import asyncio
import random
import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from pytest_armeval.errors import LimitReached, NotRun, TrialError
from pytest_armeval.models import retries
from pytest_armeval.models import usage as usage_module
from pytest_armeval.models.failures import ErrorKind, ProviderError, retry_after
from pytest_armeval.models.usage import TrialUsage
from pytest_armeval.records import Reply
from tests.support.calls import call_to, outcome, outcomes, until
from tests.support.provider import Response, failure


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between attempts, recorded and skipped."""
    taken = []

    async def sleep(seconds):
        taken.append(seconds)
        await asyncio.sleep(0)

    monkeypatch.setattr(retries, "asyncio", SimpleNamespace(**{**vars(asyncio), "sleep": sleep}))
    return taken


@pytest.fixture
def gate(provider):
    """Holds each request until it is set."""
    gate = threading.Event()
    provider.script = lambda request: gate.wait(60) and "ok"
    yield gate
    gate.set()


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(usage_module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


@pytest.fixture
def background():
    pool = ThreadPoolExecutor(4)
    yield pool.submit
    pool.shutdown(wait=False)


def kinds(results):
    return Counter(type(result) for result in results)


@pytest.mark.parametrize(("lanes", "limit", "peak"), [("abc", None, 4), ("a", 2, 2), ("a", 9, 4)])
def test_calls_in_flight_stay_within_the_limits(models, provider, lanes, limit, peak):
    # Each round of requests must be full to pass, and stays long enough for one more to show.
    full = threading.Barrier(peak, action=lambda: threading.Event().wait(0.05), timeout=60)
    provider.script = lambda request: str(full.wait())
    endpoints = [{"lane": lane, "concurrency": limit} for lane in (lanes * 8)[:8]]
    assert kinds(outcomes(models, [call_to(provider, endpoint=e) for e in endpoints])) == {Reply: 8}
    assert provider.peak == peak


def test_a_throttled_cell_does_not_hold_up_another(models, provider, background):
    provider.script = lambda request: failure(429, Retry_After=99) if request.text == "a" else "ok"
    throttled = background(outcomes, models, [call_to(provider, "a", endpoint={"lane": "a"})] * 8)
    until(lambda: len(provider.requests) == 4)
    assert outcome(models, call_to(provider, "b", endpoint={"lane": "b"})).text == "ok"
    models.stop("interrupted")
    assert [repr(error) for error in throttled.result(30)] == ["NotRun('interrupted')"] * 8
    assert len(provider.requests) == 5


@pytest.mark.parametrize("model", ["openai/m", "anthropic/m", "gemini/m"])
def test_there_is_one_retry_layer_and_it_backs_off(models, provider, pauses, model):
    provider.script = lambda request: failure(503, "busy")
    error = outcome(models, call_to(provider, model=model))
    assert (type(error), models.broken) == (TrialError, None)
    assert str(error) == f"{model} answered 503: busy; try again later, or lower the concurrency"
    assert len(provider.requests) == 10
    assert pauses == pytest.approx([0.25, 0.5, 1, 2, 4, 8, 16, 20, 20], rel=0.25)


def test_retry_after_is_obeyed_and_only_the_answer_is_billed(models, provider, pauses):
    script = iter([failure(429, Retry_After=40), "ok"])
    provider.script = lambda request: next(script)
    seen = []
    usage = TrialUsage(seen.append)
    assert outcome(models, call_to(provider), usage).text == "ok"
    assert 40 <= pauses[0] <= 50
    assert (usage.usage.calls, len(seen)) == (1, 1)


def test_a_rate_limit_is_outwaited_while_other_calls_get_through(models, provider, pauses):
    def script(request):
        if request.text == "other" or len(pauses) >= 30:
            return "ok"
        outcome(models, call_to(provider, "other"))
        return failure(429, "slow down")

    provider.script = script
    assert (outcome(models, call_to(provider)).text, len(pauses)) == ("ok", 30)


def test_a_retry_after_of_hours_is_not_waited_for(models, provider, pauses):
    provider.script = lambda request: failure(429, Retry_After=7200)
    assert type(outcome(models, call_to(provider))) is TrialError
    assert pauses == []


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("1.5", 1.5), ("Wed, 21 Oct 2015 07:28:00 GMT", 0), ("nan", None), ("-1", None), ("", None)],
)
def test_retry_after_is_seconds_or_a_date(text, seconds):
    assert retry_after(text) == seconds


def test_no_call_is_lost_when_30_percent_of_requests_fail(models, provider, pauses):
    luck = random.Random(1)
    provider.script = lambda r: failure(luck.choice([429, 500])) if luck.random() < 0.3 else r.text
    replies = outcomes(models, [call_to(provider, str(number)) for number in range(100)])
    assert [reply.text for reply in replies] == [str(number) for number in range(100)]
    assert 25 < len(pauses) < 65


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [
        (failure(401), "name its variable with api_key_env"),
        (failure(400, "The provided model identifier is invalid."), "name and api_base"),
        (failure(404), "check the model's name and api_base"),
        (failure(429, "You exceeded your current quota"), "add credit or raise the quota"),
        (failure(429, "Your prepayment credits are depleted."), "add credit or raise the quota"),
        (failure(429, "Request too large for gpt-4o on tokens per min"), "raise the quota"),
    ],
)
def test_a_lasting_fault_stops_the_run_with_one_message(models, provider, refusal, advice):
    provider.script = lambda request: refusal
    assert kinds(outcomes(models, [call_to(provider)] * 12)) == {TrialError: 1, NotRun: 11}
    assert models.broken.endswith(advice)
    assert len(provider.requests) <= 4


def test_a_403_from_a_model_that_has_answered_costs_one_trial(models, provider):
    provider.script = lambda request: failure(403, "flagged") if request.text == "bad" else "ok"
    results = [outcome(models, call_to(provider, text)) for text in ("a", "bad", "b")]
    assert [type(result) for result in results] == [Reply, TrialError, Reply]


def test_a_server_that_is_not_listening_stops_the_run(models, pauses):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = SimpleNamespace(url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert type(outcome(models, call_to(server))) is TrialError
    assert models.broken.endswith("start the server, or correct api_base")
    assert len(pauses) == 2


def test_replies_that_are_no_completions_are_not_bought_again_and_end_the_run(models, provider):
    provider.script = lambda request: Response("<html>")
    results = [outcome(models, call_to(provider)) for _ in range(21)]
    assert [type(result) for result in results] == [TrialError] * 20 + [NotRun]
    assert len(provider.requests) == 20
    assert models.broken.startswith("20 calls in a row failed; ")


@pytest.mark.parametrize(
    ("status", "message", "cause"),
    [
        (400, "maximum context length is 8192 tokens; lower max_tokens", ErrorKind.CONTEXT),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", ErrorKind.CONTEXT),
        (400, "The input token count (9) exceeds the maximum", ErrorKind.CONTEXT),
        (400, "Your credit balance is too low", ErrorKind.QUOTA),
        (400, "API key not valid. Please pass a valid API key.", ErrorKind.KEY),
        (400, "x is not a valid model ID", ErrorKind.MODEL),
        (400, "Unsupported parameter: 'max_tokens'", ErrorKind.SETTING),
        (413, "Request too large: tokens per minute", ErrorKind.REQUEST),
        (429, "You exceeded your current quota. RESOURCE_EXHAUSTED PerMinute", ErrorKind.PASSING),
        (429, "You exceeded your current quota. RESOURCE_EXHAUSTED PerDay", ErrorKind.QUOTA),
        (529, "Overloaded", ErrorKind.PASSING),
    ],
)
def test_providers_wordings_are_told_apart(status, message, cause):
    assert ProviderError(status, message).cause is cause


@pytest.mark.parametrize(("judging", "kind"), [(False, LimitReached), (True, TrialError)])
def test_an_overflow_fails_the_agent_but_is_an_error_of_the_judge(models, provider, judging, kind):
    provider.script = lambda request: failure(400, "This model's maximum context length is 9")
    assert type(outcome(models, call_to(provider, judging=judging))) is kind
    assert (len(provider.requests), models.broken) == (1, None)


@pytest.mark.parametrize(("used", "kind"), [(0, TrialError), (800, LimitReached)])
def test_a_cut_call_is_an_error_unless_the_trial_used_its_time(
    models, provider, gate, clock, used, kind
):
    usage = TrialUsage()
    clock.now = used
    assert type(outcome(models, call_to(provider), usage, timeout=0.1)) is kind


@pytest.mark.parametrize(
    ("silence", "slowest", "hung"), [(400, 20, True), (30, 5, False), (100, 90, False)]
)
def test_a_silence_is_a_hang_if_it_is_long_and_unusual(clock, silence, slowest, hung):
    usage = TrialUsage()
    usage.answered(slowest)
    clock.now = 900
    assert bool(usage.hung(silence)) is hung


def test_the_judge_is_not_cut_by_the_time_that_the_agent_used(models, provider, clock):
    usage = TrialUsage()
    clock.now = 900
    assert outcome(models, call_to(provider, judging=True), usage, timeout=0).text == "ok"


def test_the_clock_stops_once_for_waits_that_overlap(clock):
    usage = TrialUsage()
    clock.now = 1
    with usage.waiting(), usage.waiting():
        clock.now = 4
        assert usage.waited == 3
    clock.now = 9
    usage.excuse(since=7)
    assert (usage.waited, usage.worked) == (5, 4)


@pytest.mark.parametrize(("judging", "waited"), [(False, 0), (True, 5)])
def test_the_clock_stops_for_the_judge_alone(models, provider, clock, judging, waited):
    provider.script = lambda request: setattr(clock, "now", 5) or "ok"
    outcome(models, call_to(provider, judging=judging), usage := TrialUsage())
    assert usage.waited == waited


def test_stop_lets_calls_in_flight_finish(models, provider, gate, background):
    running = background(outcomes, models, [call_to(provider)] * 6)
    until(lambda: provider.in_flight == 4)
    models.stop("enough")
    gate.set()
    assert kinds(running.result(30)) == {Reply: 4, NotRun: 2}


def test_close_ends_calls_in_flight(models, provider, gate, background):
    running = background(outcomes, models, [call_to(provider)] * 6)
    until(lambda: provider.in_flight == 4)
    models.close()
    assert kinds(running.result(30)) == {NotRun: 6}
