"""The budget is a promise: money is set aside first, and the oldest trials get it."""

import itertools
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_armeval.config.options import Price
from pytest_armeval.errors import NotRun
from pytest_armeval.models import call_queue
from pytest_armeval.models.usage import TrialUsage
from pytest_armeval.records import Reply, Spend
from tests.support.calls import call_to, outcome, outcomes, until
from tests.support.provider import completion, failure

# Each call of the scripted server then costs one dollar.
DOLLAR = {"price": Price(10_000, 0)}


def cut(response):
    """The same reply, lost on its way."""
    response.headers |= {"Content-Length": 99_999, "Connection": "close"}
    return response


def slowly(reply):
    """So that calls overlap, if they may."""
    return lambda request: threading.Event().wait(0.03) or reply


def writing(length, prompt=100):
    """A reply of so many tokens, from a server that heeds the request's limit."""

    def script(request):
        written = min(length, limit_of(request) or length)
        text, finish = ("whole", "stop") if written == length else ("part", "length")
        return slowly(completion(text, finish=finish, tokens=(prompt, written)))(request)

    return script


def limit_of(request):
    return request.body.get("max_tokens") or request.body.get("max_completion_tokens")


def run_trials(models, call, *, blocks, arms=2, calls=6):
    """They all start at once, the youngest first. Gives the ranks of those that finished."""
    trials = [models.start_trial(len, rank=n // arms) for n in reversed(range(blocks * arms))]

    def run(usage):
        finished = all(isinstance(outcome(models, call, usage), Reply) for _ in range(calls))
        models.end_trial(usage, complete=finished)
        return finished

    with ThreadPoolExecutor(len(trials)) as pool:
        results = zip(trials, pool.map(run, trials), strict=True)
        return sorted(usage.rank for usage, finished in results if finished)


@pytest.mark.parametrize("concurrency", [8, 64])
@pytest.mark.parametrize(
    ("price", "tokens"),
    [
        (Price(50_000, 0), (100, 10)),
        (Price(0, 500_000), (100, 10)),
        (Price(250, 0), (20_000, 10)),
        (Price(0, 80), (100, 62_500)),
        (None, (20_000, 62_667)),
    ],
)
def test_calls_of_five_dollars_stop_at_ten(open_models, provider, concurrency, price, tokens):
    models = open_models(concurrency, budget=10)
    provider.script = slowly(completion("ok", tokens=tokens))
    call = call_to(provider, model="openai/m", endpoint={"price": price})

    results = Counter(map(type, outcomes(models, [call] * concurrency)))

    assert results == {Reply: 2, NotRun: concurrency - 2}
    assert (models.charged_usd, models.exhausted) == (pytest.approx(10, abs=0.001), True)


@pytest.mark.parametrize("cheap_first", [0, 30])
@pytest.mark.parametrize("concurrency", [8, 64])
@pytest.mark.parametrize(
    ("model", "price", "length", "one_call"),
    [
        ("openai/m", Price(0, 50), 60_000, 3),
        ("openai/m", Price(0, 15), 60_000, 0.9),
        ("openai/m", None, 60_000, 4.51),
        ("openai/gpt-5.4", None, 128_000, 1.93),
    ],
)
def test_many_long_replies_at_once_pass_the_budget_by_one_call_at_most(
    open_models, provider, cheap_first, concurrency, model, price, length, one_call
):
    models = open_models(concurrency, budget=10)
    call = call_to(provider, model=model, endpoint={"price": price})
    for _ in range(cheap_first):
        outcome(models, call)
    provider.script = writing(length)

    replies = [each for each in outcomes(models, [call] * 64) if type(each) is not NotRun]

    assert models.charged_usd <= 10 + one_call
    assert {reply.text for reply in replies} == {"whole"}
    assert len(replies) >= 4.5 // one_call


def test_a_server_that_ignores_a_cap_gets_no_other(open_models, provider):
    models = open_models(8, budget=1)
    call = call_to(provider, model="openai/m", endpoint={"price": Price(0, 15)})
    outcome(models, call)
    provider.script = lambda request: completion("ok", tokens=(100, 5000))
    for _ in range(3):
        outcome(models, call)
    assert [bool(limit_of(request)) for request in provider.requests] == [False, True, False, False]


def test_a_translated_reply_that_reaches_its_cap_is_asked_again(open_models, provider):
    models, usage = open_models(8, budget=1), TrialUsage()
    call = call_to(provider, model="xai/m", endpoint={"price": Price(0, 25)})
    outcome(models, call)
    provider.script = writing(20_000)
    assert outcome(models, call, usage).text == "whole"
    assert list(map(limit_of, provider.requests)) == [None, 2499, None]
    assert (usage.usage.output_tokens, usage.cut_off) == (20_000, 0)
    assert usage.charged_usd == pytest.approx(22_499 * 25e-6)


def test_prompts_that_turn_dense_are_covered(open_models, provider):
    models = open_models(64, budget=10)
    fields = {"endpoint": {"price": Price(20, 0)}}
    outcome(models, call_to(provider, **fields))
    provider.script = slowly(completion("ok", tokens=(50_000, 10)))
    outcomes(models, [call_to(provider, "7 " * 25_000, **fields)] * 64)
    assert models.charged_usd <= 11


def test_no_limit_is_sent_while_the_money_covers_every_reply(open_models, provider):
    provider.script = writing(10)
    outcomes(open_models(64), [call_to(provider)] * 64)
    assert set(map(limit_of, provider.requests)) == {None}


def test_a_server_that_refuses_the_budgets_limit_is_asked_without(open_models, provider):
    provider.script = lambda request: (
        failure(400, "max_tokens is over the maximum context length")
        if limit_of(request)
        else slowly("ok")(request)
    )
    replies = outcomes(open_models(8), [call_to(provider, model="openai/m")] * 40)
    assert [reply.text for reply in replies] == ["ok"] * 40
    assert 0 < sum(map(bool, map(limit_of, provider.requests))) < 30


@pytest.mark.parametrize(
    ("budget", "concurrency", "price"), [(10, 48, None), (0.5, 8, Price(3, 15))]
)
def test_short_money_reaches_full_concurrency_after_one_reply(
    open_models, provider, budget, concurrency, price
):
    models = open_models(concurrency, budget=budget)
    call = call_to(provider, model="openai/m", endpoint={"price": price})
    outcome(models, call)
    together = threading.Barrier(concurrency, timeout=10)
    provider.script = lambda request: str(together.wait())
    outcomes(models, [call] * concurrency)
    assert provider.peak == concurrency


@pytest.mark.parametrize(
    ("concurrency", "model", "price", "max_tokens"),
    [
        (64, "openai/gpt-4o-mini", None, None),
        (64, "openai/gpt-5.4", None, None),
        (64, "openai/m", Price(3, 15), None),
        (64, "openai/m", Price(5, 25), None),
        (64, "openai/m", Price(5, 25), 999),
        (8, "openai/m", Price(5, 25), None),
    ],
)
def test_cheap_questions_reach_full_concurrency_at_once(
    open_models, provider, concurrency, model, price, max_tokens
):
    together = threading.Barrier(concurrency, timeout=10)
    provider.script = lambda request: str(together.wait())
    call = call_to(provider, model=model, endpoint={"price": price}, max_tokens=max_tokens)
    finished = run_trials(open_models(concurrency), call, blocks=concurrency // 2, calls=1)
    assert (len(finished), provider.peak) == (concurrency, concurrency)


@pytest.mark.parametrize(
    ("price", "tokens"), [(Price(2500, 0), (100, 10)), (Price(0, 10), (100, 25_000))]
)
def test_short_money_goes_to_the_oldest_trials(open_models, provider, price, tokens):
    models = open_models(4, budget=10)
    provider.script = slowly(completion("ok", tokens=tokens))
    finished = run_trials(models, call_to(provider, endpoint={"price": price}), blocks=8)
    assert finished == [0, 0, 1, 1, 2, 2]
    assert models.charged_usd == pytest.approx(10)


def test_an_older_trial_that_never_calls_again_holds_up_no_one_for_ever(
    models, provider, monkeypatch
):
    monkeypatch.setattr(call_queue, "IDLE_SECONDS", 0.01)
    call = call_to(provider, endpoint=DOLLAR)
    older, younger = (models.start_trial(len, rank=rank) for rank in (0, 1))
    outcome(models, call, older)
    assert [outcome(models, call, younger).text for _ in range(3)] == ["ok"] * 3


def test_money_is_recorded_before_the_call_and_corrected_after(open_models, provider):
    spends, before = [], []
    models = open_models(on_spend=spends.append)
    provider.script = lambda request: before.extend(spends) or "ok"
    outcome(models, call_to(provider, endpoint={"price": Price(0, 1000)}, max_tokens=50))
    assert before == [Spend(0.05, 0)]
    assert spends[1:] == [Spend(pytest.approx(-0.04), 0.01)]


def test_a_call_whose_money_cannot_be_recorded_is_not_made(open_models, provider):
    def full_disk(spend):
        raise OSError(28, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        outcome(open_models(on_spend=full_disk), call_to(provider))
    assert provider.requests == []


def test_replies_that_are_cut_count_for_the_budget_but_not_for_the_arm(
    open_models, provider, no_pauses
):
    spends, usage = [], TrialUsage()
    models = open_models(on_spend=spends.append)
    replies = iter([cut(completion("a")), completion("b"), cut(completion("c")), completion("d")])
    provider.script = lambda request: next(replies)
    call = call_to(provider, endpoint=DOLLAR)

    assert [outcome(models, call, usage).text for _ in range(2)] == ["b", "d"]

    assert (usage.usage.cost_usd, models.charged_usd) == pytest.approx((2, 4))
    assert sum(spend.paid_usd for spend in spends) == pytest.approx(4)


def test_a_cut_reply_may_be_longer_than_the_few_before_it(models, provider, no_pauses):
    lengths = itertools.cycle([10, 25, 25])
    provider.script = lambda request: (
        completion("ok") if next(lengths) == 10 else cut(completion("ok", tokens=(100, 25)))
    )
    call = call_to(provider, endpoint={"price": Price(0, 150_000)})
    outcomes(models, [call] * 8)
    assert len(provider.requests) == 3


@pytest.mark.parametrize("model", ["openai/gpt-4o-mini", "openai/of-unknown-price"])
def test_a_server_that_cuts_every_reply_is_named_as_the_cause(models, provider, no_pauses, model):
    provider.script = lambda request: cut(completion("ok"))
    outcome(models, call_to(provider, model=model))
    assert (models.broken.partition(";")[0], models.exhausted) == (
        f"{model} failed: its reply was cut off",
        False,
    )


def test_calls_that_time_out_use_up_the_budget(models, provider):
    release = threading.Event()
    provider.script = lambda request: release.wait(60) and "late"
    call, usage = call_to(provider, "word " * 400, endpoint=DOLLAR), TrialUsage()
    refused = [type(outcome(models, call, usage, timeout=0.05)) is NotRun for _ in range(3)]
    release.set()
    assert refused == [False, False, True]
    assert (usage.charged_usd, usage.usage.calls) == (pytest.approx(13.8, abs=0.1), 0)


def test_closing_gives_back_what_was_only_set_aside(open_models, provider):
    spends, release = [], threading.Event()
    models = open_models(on_spend=spends.append)
    provider.script = lambda request: release.wait(60) and "late"
    with ThreadPoolExecutor() as pool:
        pool.submit(outcome, models, call_to(provider, endpoint={"price": Price(0, 100)}))
        until(lambda: provider.requests)
        models.close()
    release.set()
    assert spends[0].charged_usd == pytest.approx(6.4)
    assert sum(spend.charged_usd for spend in spends) == pytest.approx(models.charged_usd)
    assert models.charged_usd < 0.5


def test_the_judge_is_paid_from_the_budget_and_a_free_model_is_not(open_models, provider):
    models = open_models(budget=6, already_charged=5)
    outcome(models, call_to(provider, endpoint=DOLLAR, judging=True))
    assert outcome(models, call_to(provider, endpoint={"price": Price(0, 0)})).text == "ok"
    assert not models.exhausted
    assert type(outcome(models, call_to(provider, endpoint=DOLLAR, judging=True))) is NotRun


@pytest.mark.parametrize("seed", range(25))
def test_no_mix_of_prices_cuts_and_kills_passes_the_budget_by_more_than_one_call(
    open_models, provider, no_pauses, seed
):
    dice, lock = random.Random(seed), threading.Lock()
    longest, typical = dice.choice([20, 2000, 60_000]), dice.choice([0.3, 1, 5])
    price = Price(dice.choice([0, 2, 1000]), typical / longest * 1e6)
    cut_share, concurrency = dice.choice([0, 0, 0.2, 0.6]), dice.choice([1, 8, 32, 64])
    call = call_to(provider, endpoint={"price": price}, max_tokens=dice.choice([None, longest]))
    short_at_first = 0 if cut_share else dice.choice([0, 20])
    bills, stored = [], []
    run = {"models": None, "killed_at": 0}

    def script(request):
        with lock:
            length = dice.choice([longest, dice.randint(1, longest)])
            length = 10 if len(bills) < short_at_first else length
            tokens = 100, min(length, limit_of(request) or length)
            bills.append((tokens[0] * price.input + tokens[1] * price.output) / 1e6)
            if len(bills) == run["killed_at"]:
                run["written"] = len(stored)
                run["models"].close()
            finish = "stop" if tokens[1] == length else "length"
            reply = completion("ok", finish=finish, tokens=tokens)
            # A cut reply has no count, and is taken to be like those that had one.
            if dice.random() < cut_share and tokens[1] <= run["largest"]:
                reply = cut(reply)
            run["largest"] = max(run["largest"], tokens[1])
        return slowly(reply)(request) if concurrency > 1 else reply

    provider.script = script
    while not (run["models"] and run["models"].exhausted):
        charged = sum(spend.charged_usd for spend in stored)
        models = open_models(
            concurrency, budget=10, already_charged=charged, on_spend=stored.append
        )
        run |= {"models": models, "killed_at": len(bills) + dice.randint(1, 30), "written": None}
        run["largest"] = 0
        run_trials(models, call, blocks=16, calls=dice.choice([1, 3]))
        with lock:
            # A process that is killed writes nothing more.
            del stored[run["written"] or len(stored) :]
            run["killed_at"] = 0

    assert 0 < sum(bills) <= 10 + max(bills)
