import json
import pickle
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pytest_armeval.arms import docs, mcp, mcp_connection
from pytest_armeval.config.settings import McpServer
from pytest_armeval.errors import TrialError
from tests.support import mcp_server
from tests.support.mcp_server import FACT, INSTRUCTIONS, LIBRARY, HttpServer, command
from tests.support.pinning import Pinner

SECRET = 'tok-"0123/456789'


def stdio(*tools, **more):
    return {"s": McpServer(command=command(*tools), **more)}


@pytest.fixture
def http():
    server = HttpServer()
    yield server
    server.close()


@pytest.fixture(params=["stdio", "http"])
def serve(request, http):
    def entries(*tools):
        http.tools = tools
        return stdio(*tools) if request.param == "stdio" else {"s": McpServer(url=http.url)}

    return entries


def alive(pid):
    """A killed process may linger a moment, or as a zombie."""
    for _ in range(100):
        state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True)
        if state.stdout.strip()[:1] in ("", "Z"):
            return False
        time.sleep(0.02)
    return True


def test_every_page_of_tools_is_offered_under_valid_names(pin, serve):
    pinned = pin("mcp:s", mcp=serve("search", "a_b", "a.b", "9" + "x" * 70, "echo"))
    part, call = pinned.part, pinned.service.call
    assert re.fullmatch(r"mcp:s@[0-9a-f]{12}", part.name)
    assert part.system == INSTRUCTIONS
    assert [tool.name for tool in part.tools] == ["_9" + "x" * 46, "a_b", "a_b_2", "echo", "search"]
    assert part.tools[-1].description == "The search tool."
    assert part.tools[-1].parameters["required"] == ["query"]
    assert call("a_b", {"text": "hi \ud800"}) == "a.b: hi ?"
    assert call("search", {}) == "Error: missing 'query'"
    assert call("serch", {}) == "Error: there is no tool 'serch'; did you mean 'search'?"
    with ThreadPoolExecutor(8) as pool:
        echoes = list(pool.map(lambda n: call("echo", {"text": str(n)}, n), range(24)))
    assert echoes == [f"echo: {n}" for n in range(24)]


def test_a_server_built_on_the_sdk_works_too(pin):
    script = """if True:
        from mcp.server.mcpserver import MCPServer
        server = MCPServer("sums", instructions="Add here.")
        @server.tool()
        def add(a: int, b: int) -> int:
            return a + b
        server.run()"""
    pin.write({"sums.py": script})
    pinned = pin("mcp:s", mcp={"s": McpServer(command=(sys.executable, "sums.py"))})
    assert (pinned.part.system, pinned.service.call("add", {"a": 2, "b": 3})) == ("Add here.", "5")
    assert pinned.service.call("add", {"a": "two"}).startswith("Error: ")


def test_what_one_trial_tells_a_server_never_reaches_another(pin, serve, http):
    service = pin("mcp:s", mcp=serve("search", "note")).service
    steps = [("first", "a"), ("second", "b"), ("first", "c")]
    assert [service.call("note", {"text": t}, trial) for trial, t in steps] == ["a", "b", "a, c"]
    service.release("first")
    assert service.call("note", {"text": "d"}, "first") == "d"
    service.close()
    assert http.sessions == {}


def test_a_read_only_server_is_shared_and_is_gone_with_its_children_after_close(pin):
    service = pin("mcp:s", mcp=stdio("spawn", "hang")).service
    pids = {pid for trial in (1, 2) for pid in service.call("spawn", {}, trial).split()}
    assert len(pids) == 3
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(service.call, "hang", {})
        time.sleep(0.05)
        service.close()
        assert isinstance(waiting.exception(5), TrialError)
    assert not any(map(alive, pids))
    with pytest.raises(TrialError, match="was closed"):
        service.call("spawn", {})


def test_a_server_gets_its_own_secret_alone_and_cannot_give_it_away(pin, monkeypatch):
    monkeypatch.setenv("DOCS_TOKEN", SECRET)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-other")
    entries = stdio("environment", env={"INSTRUCTIONS": "Use ${DOCS_TOKEN}"})
    pinned = pin("mcp:s", mcp=entries)
    seen = json.loads(pinned.service.call("environment", {}))
    assert "OPENAI_API_KEY" not in seen
    assert seen["INSTRUCTIONS"] == pinned.part.system == "Use ${DOCS_TOKEN}"
    assert b"456789" not in pickle.dumps(pinned.part)
    monkeypatch.setenv("DOCS_TOKEN", "another-token")
    assert pin("mcp:s", mcp=entries).part == pinned.part


def test_a_secret_reaches_a_header_but_no_error_or_log(pin, http, monkeypatch, caplog):
    caplog.set_level("DEBUG")
    monkeypatch.setenv("T", SECRET)
    pin("mcp:s", mcp={"s": McpServer(url=http.url + "?k=${T}", headers={"X-Key": "Key ${T}"})})
    assert http.headers["x-key"] == f"Key {SECRET}"
    entry = McpServer(command=("sh", "-c", 'echo "$K"; echo "bad key $K" >&2'), env={"K": "${T}"})
    assert pin.refusal("mcp:s", mcp={"s": entry}) == (
        "MCP server s did not start: Connection closed (it last printed: bad key ${T}); "
        "check [mcp.s]"
    )
    assert "456789" not in caplog.text


def test_the_name_follows_the_servers_script_and_settings_but_not_its_place(pin, tmp_path):
    script = Path(mcp_server.__file__).read_text()

    def name(pinner, text=script, data="a", **env):
        pinner.write({"bin/server.py": text, "data/a.md": data})
        words = (sys.executable, "-S", str(pinner.folder / "bin/server.py"), "search", "data")
        pinned = pinner("mcp:s", mcp={"s": McpServer(command=words, env=env)})
        assert pinned.paths == ()
        return pinned.part.name

    with Pinner(tmp_path.resolve() / "elsewhere") as elsewhere:
        assert name(elsewhere) == (first := name(pin))
    edited = script.replace("7431", "80")
    assert len({first, name(pin, edited), name(pin, data="b"), name(pin, MODE="fast")}) == 4


def test_output_is_text_of_bounded_length(pin):
    service = pin("mcp:s", mcp=stdio("result", "echo")).service
    content = [
        {"type": "image", "data": "AA==", "mimeType": "image/png"},
        {"type": "resource", "resource": {"uri": "doc://a", "text": "Inside."}},
        {"type": "resource_link", "uri": "doc://b", "name": "B"},
    ]
    results = [
        {"content": content, "isError": True},
        {"content": [], "structuredContent": {"n": 1}},
    ]
    assert [service.call("result", {"result": result}) for result in results] == [
        "Error: [image left out: only text is passed on]\nInside.\nB: doc://b",
        '{"n": 1}',
    ]
    long = service.call("echo", {"text": "x" * 60_000})
    assert long == "echo: " + "x" * 49_994 + "\n[cut: 10,006 more characters]"


def test_a_hang_or_a_crash_is_an_error_of_that_trial_alone(pin, monkeypatch):
    service = pin("mcp:s", mcp=stdio("search", "hang", "crash")).service
    with monkeypatch.context() as patch:
        patch.setattr(mcp_connection, "CALL_SECONDS", 0.05)
        with pytest.raises(TrialError, match="failed in hang: no reply in time"):
            service.call("hang", {})
    with pytest.raises(TrialError, match=r"failed in crash: .*the disk is on fire"):
        service.call("crash", {})
    assert service.call("search", {"query": "port"}) == FACT


def test_an_outage_is_an_error_and_never_a_tools_output(pin, http):
    service = pin("mcp:s", mcp={"s": McpServer(url=http.url)}).service
    for http.status in (429, 503):
        with pytest.raises(TrialError, match=f"HTTP {http.status}"):
            service.call("search", {"query": "port"})
    http.status = None
    http.sessions.clear()
    with pytest.raises(TrialError, match="Session terminated"):
        service.call("search", {"query": "port"})
    assert service.call("search", {"query": "port"}) == FACT


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"t": McpServer()}, "the config has no [mcp.s] table; choose from t"),
        ({"s": McpServer(command=("no-such-server",))}, "not found"),
        (stdio(cwd="gone"), "No such file or directory"),
        (stdio(env={"K": "${ARMEVAL_UNSET}"}), "[mcp.s] needs the variable ARMEVAL_UNSET; set it"),
        (stdio("none"), "MCP server s lists no tools"),
        (stdio(*(f"t{n}" for n in range(501))), "over the limit of 500 tools"),
    ],
)
def test_a_server_that_cannot_serve_is_refused(pin, entries, message):
    assert message in pin.refusal("mcp:s", mcp=entries)


def test_a_silent_or_refusing_server_or_a_missing_extra_is_refused(pin, http, monkeypatch):
    http.status = 401
    assert "HTTP 401 Unauthorized" in pin.refusal("mcp:s", mcp={"s": McpServer(url=http.url)})
    monkeypatch.setattr(mcp_connection, "START_SECONDS", 0.1)
    silent = McpServer(command=("sh", "-c", "cat >/dev/null"))
    assert "did not start: no reply in time" in pin.refusal("mcp:s", mcp={"s": silent})
    monkeypatch.setattr(mcp, "find_spec", lambda name: None)
    assert pin.refusal("mcp:s", mcp=stdio()).endswith("pip install 'pytest-armeval[mcp]'")


def test_docs_come_from_a_servers_search_tool(pin, http):
    entries = {"s": McpServer(url=http.url)}
    http.tools = ("note", "search", "query-docs")
    docs, search = pin("docs:mcp:s", mcp=entries), pin("search:mcp:s:note", mcp=entries)
    assert re.fullmatch(r"docs:mcp.s@[0-9a-f]{12}", docs.part.name)
    assert (docs.part.system, docs.service.passages("Which port?")) == ("", FACT)
    assert search.service.call("search_docs", {"query": "x"}) == "x"
    http.tools = ("note", "echo")
    assert pin.refusal("docs:mcp:s", mcp=entries).endswith("mcp:s:<tool>; choose from echo, note")


def test_context7_is_asked_about_the_library(pin, http):
    http.tools = ("resolve-library-id", "query-docs")
    entries = {"context7": McpServer(url=http.url)}
    service = pin("docs:context7", mcp=entries, context7_id=LIBRARY).service
    assert [service.passages("Which port?") for _ in range(2)] == [FACT, FACT]
    assert http.calls[1:] == [("query-docs", {"libraryId": LIBRARY, "query": "Which port?"})]
    with pytest.raises(TrialError, match="query-docs failed: Rate limited"):
        service.passages("quota")
    assert "set --armeval-context7-id=" in pin.refusal("search:context7", mcp=entries)
    unknown = pin.refusal("docs:context7", mcp=entries, context7_id="/no/such")
    assert unknown.startswith("context7 has no documentation for /no/such")


def test_context7_takes_an_optional_key_that_leaves_the_name_alone(pin, http, monkeypatch):
    http.tools = ("query-docs",)
    monkeypatch.setattr(docs, "CONTEXT7_URL", http.url)
    monkeypatch.delenv("CONTEXT7_API_KEY", raising=False)
    keyless = pin("search:context7", context7_id=LIBRARY)
    assert "authorization" not in http.headers
    monkeypatch.setenv("CONTEXT7_API_KEY", "ctx7sk-test")
    assert pin("search:context7", context7_id=LIBRARY).part == keyless.part
    assert http.headers["authorization"] == "Bearer ctx7sk-test"
