"""A stand-in MCP server. It uses the standard library alone, and so starts at once.

Over stdio, `command("search", "note")` is the command of an `[mcp.<name>]` entry.
Over streamable HTTP, `HttpServer("search").url` is its url. The names choose from TOOLS.
"""

import json
import os
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INSTRUCTIONS = "Search before you answer questions about Quillon."
FACT = "Quillon listens on port 7431."
LIBRARY = "/acme/quillon"

# Each tool's required arguments, and whether it is read-only. Any other name makes an `echo`.
TOOLS = {
    "search": (["query"], True),  # FACT if the query has "port"
    "resolve-library-id": (["query", "libraryName"], True),  # these two as Context7 has them
    "query-docs": (["libraryId", "query"], True),
    "note": (["text"], False),  # keeps the text, and returns all that it has kept
    "echo": (["text"], True),
    "result": (["result"], True),  # returns its argument as the whole result
    "environment": ([], True),
    "spawn": ([], True),  # starts a child, and returns both process ids
    "hang": ([], True),
    "crash": ([], True),
}


def command(*tools):
    return (sys.executable, "-S", __file__, *(tools or ["search"]))


class Session:
    """Lists two tools a page. `calls` holds each call's name and arguments."""

    def __init__(self, tools, calls):
        self.tools, self.calls, self.notes = [t for t in tools if t != "none"], calls, []

    def reply(self, message):
        """None for a notification, or a call that hangs."""
        method, params = message.get("method"), message.get("params") or {}
        if "id" not in message or params.get("name") == "hang":
            return None
        handlers = {"initialize": self.greet, "tools/list": self.page, "tools/call": self.call}
        try:
            outcome = {"result": handlers[method](params)}
        except KeyError as missing:
            code = -32602 if method in handlers else -32601
            outcome = {"error": {"code": code, "message": f"missing {missing}"}}
        return {"jsonrpc": "2.0", "id": message["id"], **outcome}

    def greet(self, params):
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "stand-in", "version": "1"},
            "instructions": os.environ.get("INSTRUCTIONS", INSTRUCTIONS),
        }

    def page(self, params):
        start, tools = int(params.get("cursor") or 0), []
        for name in self.tools[start : start + 2]:
            required, read_only = TOOLS.get(name, TOOLS["echo"])
            properties = {key: {"type": "string"} for key in required}
            tools.append(
                {
                    "name": name,
                    "description": f"The {name} tool.",
                    "inputSchema": {
                        "type": "object",
                        "properties": properties,
                        "required": required,
                    },
                    "annotations": {"readOnlyHint": read_only},
                }
            )
        return {
            "tools": tools,
            **({"nextCursor": str(start + 2)} if self.tools[start + 2 :] else {}),
        }

    def call(self, params):
        name, given = params["name"], params.get("arguments") or {}
        self.calls.append((name, given))
        failed = False
        if name == "result":
            return given["result"]
        if name == "crash":
            sys.exit("the disk is on fire")
        if name == "search":
            text = FACT if "port" in given["query"] else ""
        elif name == "resolve-library-id":
            text = f"- Context7-compatible library ID: {LIBRARY}"
        elif name == "query-docs":
            failed = "quota" in given["query"]
            found = FACT if given["libraryId"] == LIBRARY else "Documentation not found."
            text = "Rate limited." if failed else found
        elif name == "note":
            self.notes.append(given["text"])
            text = ", ".join(self.notes)
        elif name == "environment":
            text = json.dumps(dict(os.environ))
        elif name == "spawn":
            text = f"{os.getpid()} {subprocess.Popen(['sleep', '60']).pid}"
        else:
            text = f"{name}: {given['text']}"
        return {"content": [{"type": "text", "text": text}], "isError": failed}


class HttpServer(ThreadingHTTPServer):
    """`headers` are the last request's. Set `status` to answer every request with that error."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, *tools):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self.tools = tools or ("search",)
        self.sessions, self.calls, self.headers, self.status = {}, [], {}, None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client hangs up when it is closed."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.headers = {name.lower(): value for name, value in self.headers.items()}
        key = self.headers["Mcp-Session-Id"]
        if message.get("method") == "initialize" and not server.status:
            key = uuid.uuid4().hex
            server.sessions[key] = Session(server.tools, server.calls)
        if server.status or key not in server.sessions:
            self.send(server.status or (404 if key else 400))
        elif reply := server.sessions[key].reply(message):
            self.send(200, json.dumps(reply).encode(), key)
        else:
            self.send(202)

    def do_GET(self):
        self.send(405)

    def do_DELETE(self):
        self.server.sessions.pop(self.headers["Mcp-Session-Id"], None)
        self.send(200)

    def send(self, status, body=b"", session=None):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if session:
            self.send_header("Mcp-Session-Id", session)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


if __name__ == "__main__":
    session = Session(sys.argv[1:], [])
    for line in sys.stdin:
        if reply := session.reply(json.loads(line)):
            print(json.dumps(reply), flush=True)
