"""Each protocol on a provider that speaks another."""

from contextlib import suppress
from http.client import IncompleteRead

import pytest

from pytest_armeval.models.reading import ReplyParser
from pytest_armeval.records import Usage
from tests.support.gateway_client import WIRES, Client
from tests.support.provider import failure
from tests.support.vendors import CACHED, INPUT, KEY, OUTPUT, Stream, Use, Vendor, events

SERVERS = {"messages": "anthropic/claude-m", "chat": "groq/m", "gemini": "gemini/m"}
PAIRS = [(wire, server) for wire in WIRES for server in SERVERS if wire != server]


def read(stream):
    reading = ReplyParser()
    for line in stream.splitlines():
        if line.startswith(b"data:"):
            reading.feed(line[5:])
    return reading


@pytest.mark.parametrize(("wire", "server"), PAIRS)
def test_a_tool_call_arrives_and_the_providers_counts_are_kept(open_gateway, vendor, wire, server):
    client = Client(open_gateway(), vendor, wire, model=SERVERS[server])
    vendor.play(Use("lookup", {"word": "port"}))

    status, stream = client.ask("Which port?")

    [request], [call] = vendor.requests, read(stream).tool_calls
    assert (status, client.fault, request.wire) == (200, None, server)
    assert "Which port?" in request.text
    assert KEY in str(request.headers)
    assert (call.name, call.arguments) == ("lookup", '{"word": "port"}')
    assert (client.usage.tool_calls, client.usage.translated) == ([call], True)
    surcharge = 25 if server == "messages" else 0
    dollars = (INPUT - CACHED + surcharge + 10 * OUTPUT) / 1e6
    assert client.usage.usage == Usage(INPUT, OUTPUT, CACHED, pytest.approx(dollars), 1)
    assert client.usage.model_version == "scripted-1"


@pytest.mark.parametrize(("wire", "server"), PAIRS)
def test_failures_are_retried_unseen(open_gateway, vendor, no_pauses, wire, server):
    client = Client(open_gateway(), vendor, wire, model=SERVERS[server])
    vendor.play(failure(429, Retry_After=0), Stream([b": wait\n\n"]), Stream([], cut=True), "ok")

    status, stream = client.ask()

    assert (status, client.fault, read(stream).has_text) == (200, None, True)
    assert (len(vendor.requests), client.usage.usage.calls) == (4, 1)


@pytest.mark.parametrize(("wire", "server"), PAIRS)
def test_a_stream_that_stops_early_is_not_passed_off_as_whole(
    open_gateway, vendor, no_pauses, wire, server
):
    client = Client(open_gateway(), vendor, wire, model=SERVERS[server])
    kept = 3 if server == "messages" else 1
    vendor.play(lambda request: Stream(events(request, "half")[:kept]), "whole")

    with suppress(IncompleteRead):
        assert b"half" not in client.ask()[1]

    assert client.usage.usage.calls == len(vendor.requests) - 1


def test_a_server_without_the_responses_protocol_is_found_out_once(open_gateway, vendor):
    client = Client(open_gateway(), vendor, "responses")
    vendor.script = lambda request: "ok" if request.wire == "chat" else failure(404, "Not Found")
    assert [client.ask()[0] for _ in range(2)] == [200, 200]
    assert [request.wire for request in vendor.requests] == ["responses", "chat", "chat"]


@pytest.mark.parametrize("wire", ["messages", "responses", "gemini"])
def test_a_program_cannot_give_litellm_an_address(open_gateway, vendor, wire):
    client = Client(open_gateway(), vendor, wire, model="groq/m")
    with Vendor() as elsewhere:
        url = elsewhere.api_base("")
        assert client.ask(api_base=url, base_url=url, mock_response="x")[0] == 200
    assert (len(vendor.requests), elsewhere.requests) == (1, [])


@pytest.mark.parametrize("wire", ["chat", "responses", "gemini"])
def test_claudes_prompt_is_marked_for_its_cache(open_gateway, vendor, wire):
    Client(open_gateway(), vendor, wire, model=SERVERS["messages"]).ask()
    assert b"cache_control" in vendor.requests[0].raw


def test_tokens_are_counted_without_a_call(open_gateway, vendor):
    client = Client(open_gateway(), vendor, "messages", model="groq/m")
    body = b'{"model": "m", "messages": "%s"}' % (b"x" * 270)
    assert client.post(body, "/v1/messages/count_tokens") == (200, b'{"input_tokens": 100}')
    assert vendor.requests == []
