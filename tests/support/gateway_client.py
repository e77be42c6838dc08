"""A plain HTTP client in the place of a program."""

import json

from pytest_armeval.config.options import Price
from pytest_armeval.models.usage import TrialUsage
from pytest_armeval.records import Endpoint, Tool
from tests.support.vendors import UnixConnection

# By protocol: the provider, the path, and the header that takes the key.
WIRES = {
    "messages": ("anthropic", "/v1/messages?beta=true", "x-api-key"),
    "responses": ("openai", "/v1/responses", "authorization"),
    "chat": ("openai", "/v1/chat/completions", "authorization"),
    "gemini": ("gemini", "/v1beta/models/m:streamGenerateContent?alt=sse", "x-goog-api-key"),
}
BODY = b'{ "model":"m",  "text": "\\u00e9" }'
TOOL = Tool("lookup", "Looks it up.", {"type": "object", "properties": {}})


class Client:
    """It speaks `wire`. The model is by default one whose provider speaks that too."""

    def __init__(self, gateway, vendor, wire="chat", *, max_turns=9, call_tool=None, **options):
        provider, self.path, _ = WIRES[wire]
        self.wire, model = wire, options.pop("model", f"{provider}/m")
        subscription = options.pop("subscription", False)
        self.gateway, self.seen = gateway, []
        self.usage = TrialUsage(self.seen.append)
        usual = {"api_base": vendor.api_base(model), "api_key_env": "OPENAI_API_KEY"}
        endpoint = Endpoint(model, **usual | {"price": Price(1, 10, 0)} | options)
        self.granted = gateway.open_pass(
            endpoint,
            self.usage,
            max_turns=max_turns,
            tools=[TOOL],
            call_tool=call_tool,
            subscription=subscription,
        )

    @property
    def fault(self):
        return self.gateway.fault(self.granted.token)

    def open(self, body=BODY, path=None, method="POST", **headers):
        headers = {"authorization": f"Bearer {self.granted.token}", **headers}
        connection = UnixConnection(self.granted.socket)
        connection.request(method, path or self.path, body, headers | {"connection": "close"})
        return connection.getresponse()

    def post(self, *arguments, **headers):
        with self.open(*arguments, **headers) as response:
            return response.status, response.read()

    def ask(self, text="hi", **fields):
        """A real request for a stream."""
        said = [{"role": "user", "content": text}]
        body = {
            "chat": {"messages": said},
            "messages": {"messages": said, "max_tokens": 999},
            "responses": {"input": said},
            "gemini": {"contents": [{"role": "user", "parts": [{"text": text}]}]},
        }[self.wire]
        usual = {} if self.wire == "gemini" else {"model": "m", "stream": True}
        return self.post(json.dumps(body | usual | fields))

    def rpc(self, method, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return json.loads(self.post(json.dumps(message), "/mcp")[1])
