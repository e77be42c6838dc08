"""What is sent, what comes back, and what it costs."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from pytest_armeval.config.options import Price
from pytest_armeval.errors import TrialError, UsageError
from pytest_armeval.models.prices import Tokens, tariff_of
from pytest_armeval.models.usage import TrialUsage
from pytest_armeval.records import Endpoint, Tool, ToolCall, Usage
from tests.support.calls import call_to, outcome
from tests.support.provider import Response, completion, failure

CLAUDE = "anthropic/claude-sonnet-4-6"


def claude_reply(request):
    usage = {"input_tokens": 10, "output_tokens": 5}
    usage |= {"cache_read_input_tokens": 1000, "cache_creation_input_tokens": 100}
    content = [{"type": "text", "text": "ok"}]
    return Response({"content": content, "stop_reason": "end_turn", "model": "c", "usage": usage})


def test_sends_nothing_that_was_not_set(models, provider):
    seen = []
    usage, call = TrialUsage(seen.append), call_to(provider)
    reply = models.complete(call, usage, timeout=60)
    [request] = provider.requests
    assert request.body == {"model": "gpt-4o-mini", "messages": list(call.messages)}
    assert reply.message == {"role": "assistant", "content": "ok"}
    assert reply.usage == usage.usage == Usage(100, 10, 0, pytest.approx(0.000021), 1)
    assert (seen, usage.model_version) == ([request.body], "scripted-1")


def test_sends_each_setting_that_was_set(models, provider):
    outcome(models, call_to(provider, temperature=0.0, seed=0, max_tokens=7))
    body = provider.requests[0].body
    assert (body["temperature"], body["seed"], body["max_tokens"]) == (0, 0, 7)


@pytest.mark.parametrize("model", [CLAUDE, "openai/responses/m"])
def test_a_setting_that_the_model_cannot_take_stops_the_run_unspent(models, provider, model):
    assert isinstance(outcome(models, call_to(provider, model=model, seed=1)), TrialError)
    assert "seed" in models.broken
    assert models.broken.endswith("remove that setting, or choose another model")
    assert provider.requests == []


def test_repeats_are_real_calls(models, provider):
    provider.script = lambda request: f"answer {len(provider.requests)}"
    texts = [outcome(models, call_to(provider)).text for _ in range(3)]
    assert texts == ["answer 1", "answer 2", "answer 3"]


@pytest.mark.parametrize(
    ("model", "given", "sent"),
    [("openai/gpt-4o", None, 0), ("openai/gpt-4o", 0.5, 0.5), (CLAUDE, None, 0)],
)
def test_the_judge_gets_temperature_0_where_it_takes_one(models, provider, model, given, sent):
    provider.script = lambda request: claude_reply(request) if model == CLAUDE else "ok"
    seen = []
    usage = TrialUsage(seen.append)
    outcome(models, call_to(provider, model=model, judging=True, temperature=given), usage)
    assert [request.body.get("temperature") for request in provider.requests] == [sent]
    assert (usage.usage.calls, usage.judge_usage.calls, seen) == (0, 1, [])


def test_a_server_that_rejects_the_default_temperature_is_asked_without(models, provider):
    rejection = failure(400, "Unsupported value: 'temperature' does not support 0")
    provider.script = lambda request: rejection if "temperature" in request.body else "ok"
    call = call_to(provider, judging=True)
    assert [outcome(models, call).text for _ in range(2)] == ["ok", "ok"]
    assert ["temperature" in request.body for request in provider.requests] == [True, False, False]
    assert isinstance(outcome(models, replace(call, temperature=0.0)), TrialError)


def test_tool_calls_keep_malformed_arguments(models, provider):
    provider.script = lambda request: completion(tools=[("read", '{"path')])
    tool = {
        "name": "read",
        "description": "Read.",
        "parameters": {"type": "object", "properties": {}},
    }
    reply = outcome(models, call_to(provider, tools=(Tool(**tool),)))
    assert provider.requests[0].body["tools"] == [{"type": "function", "function": tool}]
    assert reply.tool_calls == (ToolCall("call_0", "read", '{"path'),)
    assert json.loads(json.dumps(reply.message))["tool_calls"][0]["id"] == "call_0"


def test_a_reply_that_hit_max_tokens_is_marked(models, provider):
    provider.script = lambda request: completion("cut", finish="length")
    assert outcome(models, call_to(provider)).cut_off is True


def test_claude_gets_cache_markers_and_cached_tokens_are_priced(models, provider):
    provider.script = claude_reply
    messages = ({"role": "system", "content": "rules"}, {"role": "user", "content": "hi"})
    call = replace(call_to(provider, model=CLAUDE), messages=messages)
    outcome(models, call)
    reply = outcome(models, replace(call, cache_prompt=True))
    assert [json.dumps(r.body).count("cache_control") for r in provider.requests] == [0, 2]
    assert "cache_control" not in str(messages)
    dollars = (10 * 3 + 1000 * 0.3 + 100 * 3.75 + 5 * 15) / 1e6
    assert reply.usage == Usage(1110, 5, 1000, pytest.approx(dollars), 1)


def test_other_models_get_no_cache_markers(models, provider):
    outcome(models, call_to(provider, cache_prompt=True))
    assert "cache" not in json.dumps(provider.requests[0].body)


def test_an_unknown_price_is_unknown_and_charged_at_the_high_rate(models, provider):
    usage = TrialUsage()
    reply = outcome(models, call_to(provider, model="my-org/my-model"), usage)
    assert provider.requests[0].body["model"] == "my-org/my-model"
    assert reply.usage.cost_usd is None
    assert models.charged_usd == usage.charged_usd == pytest.approx((100 * 15 + 10 * 75) / 1e6)


def test_a_server_that_counts_no_tokens_is_still_charged(models, provider):
    provider.script = lambda request: completion("x" * 3000, tokens=(0, 0))
    assert outcome(models, call_to(provider)).usage.output_tokens == 1000


def test_the_cells_price_beats_the_table():
    tariff = tariff_of(Endpoint("openai/gpt-4o", price=Price(2, 4, 1)))
    assert tariff.cost(Tokens(300, 10, cached=100)) == pytest.approx(540 / 1e6)


def test_a_long_prompt_pays_the_higher_tier():
    tariff = tariff_of(Endpoint("gemini/gemini-2.5-pro"))
    assert [tariff.cost(Tokens(n)) for n in (200_000, 400_000)] == pytest.approx([0.25, 1.0])


def test_a_price_is_not_borrowed_from_another_provider(models):
    assert tariff_of(Endpoint(CLAUDE)).price == Price(3, 15, 0.3)
    assert tariff_of(Endpoint("openai/claude-sonnet-4-6")).price is None


@pytest.mark.parametrize(
    ("endpoint", "message"),
    [
        (Endpoint(CLAUDE), f"no key for {CLAUDE}: set ANTHROPIC_API_KEY$"),
        (Endpoint("groq/x"), "set GROQ_API_KEY$"),
        (Endpoint("xai/x"), "set XAI_API_KEY$"),
        (Endpoint("x", api_base="http://127.0.0.1", api_key_env="MY_KEY"), "set MY_KEY$"),
        (Endpoint("antropic/x"), "did you mean 'anthropic'"),
        (Endpoint("x", provider="opnai"), "did you mean 'openai'"),
        (Endpoint("nonesuch"), "as in openai/nonesuch"),
        (Endpoint("openai/"), "names only a provider"),
        (Endpoint("x", api_base="localhost:8000"), "is no URL"),
    ],
)
def test_check_names_the_cause(models, endpoint, message):
    with pytest.raises(UsageError, match=message):
        models.check(endpoint)


def test_a_subscription_token_is_a_key_only_where_allowed(models, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "token-0123456789\n")
    route = models.route(Endpoint(CLAUDE), subscription=True)
    assert (route.subscription, route.credentials()) == (
        True,
        {"authorization": "Bearer token-0123456789"},
    )
    assert "0123456789" not in repr(route)
    with pytest.raises(UsageError, match="no key"):
        models.check(Endpoint(CLAUDE))


def test_a_named_key_is_sent_and_scrubbed_from_errors(models, provider, monkeypatch):
    monkeypatch.setenv("MINE", "secret-0123456789")
    provider.script = lambda request: failure(401, f"bad {request.headers['authorization']}")
    error = outcome(models, call_to(provider, endpoint={"api_key_env": "MINE"}))
    assert str(error) == "openai/gpt-4o-mini answered 401: bad Bearer [key]; check the key"
    assert models.scrub("a secret-0123456789 b") == "a [key] b"


PROCESS = """
import gc, logging, os, sys, warnings
from pytest_armeval.models.models import Models
from pytest_armeval.models.usage import TrialUsage
from pytest_armeval.records import Call, Endpoint

def state():
    return (
        dict(os.environ), warnings.warn, list(warnings.filters), list(sys.meta_path),
        gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(),
        logging.root.level, list(logging.root.handlers), logging.getLogger("LiteLLM").level,
    )

def has_children():
    try:
        return bool(os.waitpid(-1, os.WNOHANG))
    except ChildProcessError:
        return False

before = state()
for model in sys.argv[2:]:
    models = Models(concurrency=2, budget=1)
    call = Call(Endpoint(model, api_base=sys.argv[1]), ({"role": "user", "content": "hi"},))
    models.check(call.endpoint)
    print(models.complete(call, TrialUsage(), timeout=60).text, has_children())
    models.close()
print("litellm" in sys.modules, state() == before, has_children())
"""


def test_litellm_runs_only_to_translate_and_the_process_is_left_as_it_was(provider, tmp_path):
    provider.script = lambda request: claude_reply(request) if "messages" in request.path else "ok"
    command = [sys.executable, "-W", "error", "-c", PROCESS, provider.url, "gpt-4o", CLAUDE]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.stderr, done.returncode) == ("", 0)
    assert done.stdout.splitlines() == ["ok False", "ok True", "False True False"]
