"""Replies that are no plain answer, and counts that are easy to miss."""

import json
import threading
from dataclasses import replace

import pytest

from pytest_armeval.config.options import Price
from pytest_armeval.errors import LimitReached, TrialError
from pytest_armeval.models import attempt
from pytest_armeval.models.usage import TrialUsage
from pytest_armeval.records import Tool, ToolCall
from tests.support.calls import call_to, outcome
from tests.support.gateway_client import WIRES, Client
from tests.support.provider import Response, completion, failure
from tests.support.vendors import Stream, Use, events

CHAT, CLAUDE, GEMINI = "openai/m", "anthropic/claude-sonnet-4-6", "gemini/gemini-2.5-pro"
COUNTS = {"input_tokens": 100, "output_tokens": 10}


def chat(text=None, finish="stop", usage=None, **message):
    reply = completion(text, finish=finish)
    reply.body["choices"][0]["message"] |= message
    reply.body["usage"] |= usage or {}
    return reply


def claude(text=None, stop="end_turn", **usage):
    content = [{"type": "text", "text": text}] if text else []
    message = {"type": "message", "model": "c", "content": content, "stop_reason": stop}
    return Response(message | {"usage": COUNTS | usage})


def gemini(text=None, finish="STOP"):
    candidate = {"finishReason": finish}
    candidate |= {"content": {"role": "model", "parts": [{"text": text}]}} if text else {}
    counts = {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110}
    return Response({"candidates": [candidate], "usageMetadata": counts})


def responses(*output, **fields):
    usual = {"id": "r", "object": "response", "created_at": 1, "model": "m", "status": "completed"}
    counts = COUNTS | {"total_tokens": 110}
    return Response(usual | {"output": list(output), "usage": counts} | fields)


def said(part, **fields):
    return {"type": "message", "id": "m", "role": "assistant", "content": [part], **fields}


NO_ANSWERS = [
    (CHAT, chat("", "length"), "reached its token limit before any text (length)"),
    (CHAT, chat(None, "content_filter"), "content filter before any text (content_filter)"),
    (CHAT, chat(None, refusal="I cannot."), "was refused (refusal)"),
    (CLAUDE, claude("I", "refusal"), "was refused (refusal)"),
    (CLAUDE, claude(None, "max_tokens"), "token limit before any text (max_tokens)"),
    (GEMINI, gemini(None, "SAFETY"), "was refused (SAFETY)"),
    (GEMINI, Response({"promptFeedback": {"blockReason": "OTHER"}}), "was refused (OTHER)"),
    (
        "openai/responses/m",
        responses(status="incomplete", incomplete_details={"reason": "max_output_tokens"}),
        "token limit before any text (max_output_tokens)",
    ),
    ("openai/responses/m", responses(said({"type": "refusal", "refusal": "No."})), "(refusal)"),
]


@pytest.mark.parametrize(("model", "reply", "cause"), NO_ANSWERS)
def test_an_empty_cut_reply_or_a_refusal_fails_with_its_cause(
    models, provider, model, reply, cause
):
    provider.script, usage = lambda request: reply, TrialUsage()
    error = outcome(models, call_to(provider, model=model), usage)
    assert (type(error), str(error)[-len(cause) :]) == (LimitReached, cause)
    assert (usage.cut_off, usage.usage.calls) == (1, 1)


@pytest.mark.parametrize(("model", "reply", "cause"), NO_ANSWERS)
def test_so_it_does_for_a_program(open_gateway, vendor, model, reply, cause):
    wire = {CHAT: "chat", CLAUDE: "messages", GEMINI: "gemini"}.get(model, "responses")
    client = Client(open_gateway(), vendor, wire)
    vendor.play(reply)
    assert client.ask()[0] == 400
    assert (type(client.fault), str(client.fault)[-len(cause) :]) == (LimitReached, cause)


def test_a_programs_probe_or_title_may_be_empty(open_gateway, vendor):
    client = Client(open_gateway(), vendor)
    vendor.play(chat("", "length"), "ok", chat("", "length"))
    client.ask(max_tokens=1), client.ask(tools=[{"type": "function"}]), client.ask()
    assert (client.fault, client.usage.cut_off, client.usage.usage.calls) == (None, 0, 3)


def test_a_cut_reply_with_text_is_an_answer_and_the_judges_is_not_counted(models, provider):
    provider.script, usage = (
        lambda r: chat("" if r.text == "judge" else "A", "length"),
        TrialUsage(),
    )
    assert outcome(models, call_to(provider), usage).text == "A"
    assert outcome(models, call_to(provider, "judge", judging=True), usage).cut_off is True
    assert usage.cut_off == 1


@pytest.mark.parametrize(
    ("model", "broken", "good"),
    [
        (CHAT, chat("half", "error"), chat("ok")),
        (CHAT, chat("half", "insufficient_system_resource"), chat("ok")),
        (CHAT, Response({"error": {"code": 500, "message": "Upstream"}}), chat("ok")),
        (GEMINI, gemini(None, "MALFORMED_FUNCTION_CALL"), gemini("ok")),
    ],
)
def test_a_failure_within_a_200_is_retried_and_charged(
    models, provider, no_pauses, model, broken, good
):
    call, usage = call_to(provider, model=model, endpoint={"price": Price(1, 1)}), TrialUsage()
    provider.script = lambda request: good if len(provider.requests) == 2 else broken
    assert outcome(models, call, usage).text == "ok"
    # Without a count, it is taken to be up to three times as long as the only other reply.
    charged = 240e-6 if "error" in broken.body else 220e-6
    assert (usage.usage.cost_usd, usage.charged_usd) == pytest.approx((110e-6, charged))
    assert type(outcome(models, call, usage)) is TrialError
    assert len(provider.requests) == 12


@pytest.mark.parametrize(
    ("wire", "error"),
    [
        ("messages", {"type": "error", "error": {"type": "overloaded_error"}}),
        (
            "responses",
            {"type": "response.failed", "response": {"error": {"code": "rate_limit_exceeded"}}},
        ),
        ("responses", {"type": "error", "code": "server_is_overloaded"}),
        ("chat", {"error": {"code": 429, "message": "slow down"}}),
        ("gemini", {"error": {"code": 503, "status": "UNAVAILABLE"}}),
    ],
)
def test_a_rate_limit_within_a_stream_is_retried_unseen_and_free(
    open_gateway, vendor, no_pauses, wire, error
):
    client = Client(open_gateway(), vendor, wire)
    opening = 1 if wire in ("messages", "responses") else 0
    vendor.play(lambda request: Stream([*events(request, "")[:opening], error]), "ok")
    status, stream = client.ask()
    assert (status, b"error" in stream, len(vendor.requests)) == (200, False, 2)
    assert client.usage.charged_usd == client.usage.usage.cost_usd


@pytest.mark.parametrize("ending", [[], ["[DONE]"], [lambda: threading.Event().wait(0.2)]])
def test_keep_alives_alone_are_retried_and_then_an_error(
    open_gateway, vendor, no_pauses, monkeypatch, ending
):
    monkeypatch.setattr(attempt, "STALL_SECONDS", 0.05 if any(map(callable, ending)) else 60)
    client = Client(open_gateway(), vendor)
    vendor.script = lambda request: Stream([b": keep-alive\n\n", *ending])
    assert (client.ask()[0], type(client.fault)) == (400, TrialError)
    assert "its reply ended before any content" in str(client.fault)
    # A model that we gave up on may have been thinking.
    assert (client.usage.charged_usd > 0) == any(map(callable, ending))


@pytest.mark.parametrize("wire", WIRES)
def test_the_gateway_sees_each_tool_call(open_gateway, vendor, wire):
    client = Client(open_gateway(), vendor, wire)
    vendor.play(Use("run", {"command": "ls"}))
    client.ask()
    assert client.usage.tool_calls == [ToolCall("call_0", "run", '{"command": "ls"}')]
    assert client.usage.translated is False


STEPS = [
    {"type": "compaction", "input_tokens": 50_000, "output_tokens": 200},
    {"type": "advisor_message", "model": "claude-haiku-4-5", "input_tokens": 1000},
    {"type": "message", **COUNTS},
]
HOUR = {"cache_creation_input_tokens": 900, "cache_creation": {"ephemeral_1h_input_tokens": 900}}
WRITTEN = {"prompt_tokens_details": {"cache_write_tokens": 80}}
OWN_KEY = {"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}


@pytest.mark.parametrize(
    ("model", "reply", "tokens", "millionths"),
    [
        ("openrouter/a/b", chat("ok", usage={"cost": 0.000007}), 110, 7),
        ("openrouter/a/b", chat("ok", usage=OWN_KEY), 110, 2_250_000),
        ("openai/gpt-4o", chat("ok", usage=WRITTEN), 110, 20 * 2.5 + 80 * 2.5 * 1.25 + 10 * 10),
        ("openai/gpt-4o", chat("ok", usage={"total_tokens": 150}), 150, 100 * 2.5 + 50 * 10),
        (CLAUDE, claude("ok", **HOUR), 1010, 100 * 3 + 900 * 6 + 10 * 15),
        (CLAUDE, claude("ok", iterations=STEPS), 51_310, 50_100 * 3 + 210 * 15 + 1000 * 1),
    ],
)
def test_all_that_the_provider_bills_is_counted(models, provider, model, reply, tokens, millionths):
    provider.script = lambda request: reply
    usage = outcome(models, call_to(provider, model=model)).usage
    assert (usage.tokens, usage.cost_usd) == (tokens, pytest.approx(millionths / 1e6))
    assert models.charged_usd == usage.cost_usd


def next_turn(models, provider, model, reply):
    """The request that follows a reply's tool call."""
    provider.script = lambda request: reply
    call = call_to(provider, model=model, tools=(Tool("run", "Runs.", {}),))
    first = outcome(models, call)
    result = {"role": "tool", "tool_call_id": first.tool_calls[0].id, "content": "done"}
    outcome(models, replace(call, messages=(*call.messages, first.message, result)))
    return provider.requests[1].body


def test_reasoning_details_go_back_to_openrouter(models, provider):
    details = [{"type": "reasoning.encrypted", "data": "c2ln"}]
    reply = completion(tools=[("run", {})])
    reply.body["choices"][0]["message"] |= {"reasoning_details": details, "annotations": []}
    sent = next_turn(models, provider, "openrouter/google/gemini-3-pro", reply)["messages"][1]
    assert (sent["reasoning_details"], "annotations" in sent) == (details, False)


def test_the_phase_goes_back_to_openai(models, provider):
    text = {"type": "output_text", "text": "I will look.", "annotations": []}
    use = {"type": "function_call", "id": "fc", "call_id": "c", "name": "run", "arguments": "{}"}
    reply = responses(said(text, phase="commentary", status="completed"), use)
    sent = next_turn(models, provider, "openai/responses/gpt-5.4", reply)["input"]
    assert [item["phase"] for item in sent if item.get("role") == "assistant"] == ["commentary"]


@pytest.mark.parametrize(
    ("words", "counted", "cut"),
    [(9000, 4096, True), (3000, 2050, True), (3000, 4096, False), (9000, 100, False)],
)
def test_a_prompt_that_the_server_cut_is_an_error_and_no_delivery(
    models, provider, words, counted, cut
):
    provider.script, seen = lambda request: completion("ok", tokens=(counted, 1)), []
    result = outcome(models, call_to(provider, "word " * words), TrialUsage(seen.append))
    assert (isinstance(result, TrialError), not seen) == (cut, cut)
    assert (f"read only {counted:,} tokens" in str(result)) == cut


def test_a_schema_is_sent_until_the_server_refuses_it(models, provider):
    schema = {"type": "object", "properties": {}, "additionalProperties": False}
    provider.script = lambda r: (
        failure(400, "Unknown field") if "response_format" in r.body else "ok"
    )
    call = call_to(provider, model=CHAT, schema=schema, judging=True)
    assert [outcome(models, call).text for _ in range(2)] == ["ok", "ok"]
    first, *later = (request.body for request in provider.requests)
    assert first["response_format"]["json_schema"]["schema"] == schema
    assert [(body["temperature"], "response_format" in body) for body in later] == [(0, False)] * 2


@pytest.mark.parametrize(
    ("model", "reply", "sent"),
    [(CHAT, chat("ok"), '"reasoning_effort": "low"'), (CLAUDE, claude("ok"), '"effort": "low"')],
)
def test_reasoning_effort_is_sent_in_the_providers_words(models, provider, model, reply, sent):
    provider.script = lambda request: reply
    outcome(models, call_to(provider, model=model, endpoint={"reasoning_effort": "low"}))
    assert sent in json.dumps(provider.requests[0].body)


def test_a_passing_failure_does_not_drop_a_schema_that_was_taken(models, provider, no_pauses):
    provider.script = lambda request: failure(500) if len(provider.requests) == 2 else "ok"
    call = call_to(provider, model=CHAT, schema={"type": "object"})
    assert [outcome(models, call).text for _ in range(2)] == ["ok", "ok"]
    assert ["response_format" in request.body for request in provider.requests] == [True] * 3


@pytest.mark.parametrize(
    ("text", "answer"),
    [("<think>Is it B?</think>\nA", "A"), ("Write <think>B</think>", "Write <think>B</think>")],
)
def test_reasoning_at_the_start_of_the_text_is_no_answer(models, provider, text, answer):
    provider.script = lambda request: text
    assert outcome(models, call_to(provider)).text == answer


def test_a_reply_that_is_cut_while_it_reasons_fails(models, provider):
    provider.script = lambda request: chat("<think>Is it B", "length")
    assert type(outcome(models, call_to(provider))) is LimitReached
