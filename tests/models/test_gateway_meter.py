"""Reading a reply's usage, whatever the provider sends."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_armeval.models.gateway_meter import Reading
from pytest_armeval.models.gateway_wire import UPSTREAMS

WORDS = st.sampled_from(
    [
        "usage",
        "usageMetadata",
        "message",
        "response",
        "model",
        "error",
        "type",
        "choices",
        "candidates",
        "delta",
        "text",
        "input_tokens",
        "output_tokens",
        "prompt_tokens",
        "prompt_tokens_details",
        "cached_tokens",
    ]
)
VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
)


@given(st.sampled_from(["messages", "responses", "chat", "gemini"]), st.lists(VALUES, max_size=4))
def test_any_reply_costs_something_and_nothing_negative(wire, values):
    reading = Reading(wire, 400)
    for value in values:
        reading.feed(json.dumps(value).encode())
    tokens = reading.tokens()
    assert tokens["input_tokens"] > 0
    assert all(isinstance(count, int) and count >= 0 for count in tokens.values())


@pytest.mark.parametrize(
    ("wire", "body"),
    [
        ("messages", {"type": "message", "usage": {"input_tokens": 7, "output_tokens": 3}}),
        ("responses", {"object": "response", "usage": {"input_tokens": 7, "output_tokens": 3}}),
        (
            "gemini",
            [
                {"usageMetadata": {"promptTokenCount": 7, "candidatesTokenCount": 3}},
                {"candidates": [{"finishReason": "STOP"}]},
            ],
        ),
    ],
)
def test_a_whole_body_is_read(wire, body):
    reading = Reading(wire, 400)
    reading.feed(json.dumps(body, indent=2).encode())
    assert reading.finished
    assert (reading.tokens()["input_tokens"], reading.tokens()["output_tokens"]) == (7, 3)


def test_the_start_of_a_response_is_not_its_end():
    reading = Reading("responses", 400)
    reading.feed(b'{"type": "response.created", "response": {"object": "response", "error": null}}')
    assert (reading.finished, reading.error) == (False, None)


@pytest.mark.parametrize(
    "base", ["http://h/a", "http://h/a/", "http://h/a/v1", "http://h/a/v1/messages"]
)
def test_each_spelling_of_an_anthropic_address_is_the_same(base):
    assert UPSTREAMS["anthropic"].address(base) == "http://h/a/v1"
