"""ReplyParser a reply's usage, whatever the provider sends."""

import json
import re
from inspect import getsource

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_armeval.models import prices
from pytest_armeval.models import reading as reading_module
from pytest_armeval.models.prices import Tokens
from pytest_armeval.models.reading import ReplyParser
from pytest_armeval.models.routes import Route

# Every word that the reader looks for.
WORDS = st.sampled_from(
    sorted(set(re.findall(r'"([\w.]+)"', getsource(reading_module) + getsource(prices))))
)
VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
)


@settings(max_examples=150)
@given(st.lists(st.dictionaries(WORDS, VALUES, max_size=12), max_size=3))
def test_any_reply_costs_something_and_nothing_negative(values):
    reading = ReplyParser()
    for value in values:
        reading.feed(json.dumps(value).encode())
    steps = reading.steps(100)
    assert steps[-1].input > 0
    assert min(min(step.input, step.output, step.cached, step.written) for step in steps) >= 0


@pytest.mark.parametrize(
    "body",
    [
        {"type": "message", "usage": {"input_tokens": 7, "output_tokens": 3}},
        {"object": "response", "usage": {"input_tokens": 7, "output_tokens": 3}},
        [
            {"usageMetadata": {"promptTokenCount": 7, "candidatesTokenCount": 3}},
            {"candidates": [{"finishReason": "STOP"}]},
        ],
    ],
)
def test_a_whole_body_is_read(body):
    reading = ReplyParser()
    reading.feed(json.dumps(body, indent=2).encode())
    assert (reading.finished, reading.steps(100)) == (True, [Tokens(input=7, output=3)])


def test_the_start_of_a_response_is_not_its_end():
    reading = ReplyParser()
    reading.feed(b'{"type": "response.created", "response": {"object": "response", "error": null}}')
    assert (reading.finished, reading.error) == (False, None)


@pytest.mark.parametrize(
    "base", ["http://h/a", "http://h/a/", "http://h/a/v1", "http://h/a/v1/messages"]
)
def test_each_spelling_of_an_anthropic_address_is_the_same(base):
    assert Route("anthropic", "m", base).url("/messages") == "http://h/a/v1/messages"
