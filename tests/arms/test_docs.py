import re
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_armeval.arms import pages, reading
from pytest_armeval.arms.retrieval import split
from tests.support.pinning import Pinner

DOCS = {
    "docs/net.md": "# Network\n## Ports\nQuillon listens on port 7431.\n"
    "## Retries\nIt tries twice.\n",
    "docs/more/store.rst": "Quillon keeps its data in a vault.\n",
}
PORT = "[net.md > Network > Ports]\nQuillon listens on port 7431."
VAULT = "[more/store.rst]\nQuillon keeps its data in a vault."


def test_docs_retrieves_passages_under_their_page_and_headings(pin):
    pin.write(DOCS)
    pinned = pin("docs:docs")
    assert re.fullmatch(r"docs:docs@[0-9a-f]{12}", pinned.part.name)
    assert (pinned.part.retrieves, pinned.part.tools) == (True, ())
    assert pinned.paths == ()
    found = pinned.service.passages
    assert found("Which PORT?") == PORT
    assert found("Does it retry?") == "[net.md > Network > Retries]\nIt tries twice."
    assert [found(query) for query in ("", "what is the", "zebra")] == ["", "", ""]


def test_top_k_and_the_threshold_limit_the_passages(pin):
    pin.write(DOCS)

    def found(**settings):
        return pin("docs:docs", **settings).service.passages("Quillon port 7431 listens")

    assert found(rerank_threshold=0) == f"{PORT}\n\n{VAULT}"
    assert found() == found(rerank_threshold=1) == found(rerank_threshold=0, top_k=1) == PORT


def test_search_is_a_tool_over_the_same_index(pin):
    pin.write(DOCS)
    context = pin.context()
    docs, search = pin("docs:docs", context), pin("search:./docs/", context)
    assert search.service is docs.service
    assert ([tool.name for tool in search.part.tools], search.part.retrieves) == (
        ["search_docs"],
        False,
    )
    with ThreadPoolExecutor(8) as pool:
        queries = [{"query": "ports"}, {"query": "vault"}, {"query": "zebra"}, {"query": 3}] * 20
        outputs = list(pool.map(lambda query: search.service.call("search_docs", query), queries))
    complaint = "Error: give the words to look for as `query`."
    assert outputs == [PORT, VAULT, "Nothing matches. Try other words.", complaint] * 20


def test_the_name_follows_content_and_settings_but_not_the_machine(pin, tmp_path):
    pin.write(DOCS)
    first = pin("docs:docs")
    windows = Pinner(tmp_path / "elsewhere")
    windows.write({path: "\ufeff" + text.replace("\n", "\r\n") for path, text in DOCS.items()})
    assert windows(f"docs:{windows.folder}/docs").part == first.part
    others = [pin("docs:docs", top_k=4), pin("docs:docs", rerank_threshold=0.5)]
    pin.write({"docs/net.md": "Port 80."})
    assert len({pinned.part.name for pinned in (first, *others, pin("docs:docs"))}) == 4
    assert first.service.passages("port") == PORT


def test_a_docs_folder_never_gives_the_answers_away(pin):
    suite = [
        *("eval_facts.yaml", "Eval_facts.CSV", "questions.json", "armeval.toml", "test_facts.py"),
        *("fix/task.yaml", "fix/hidden/expected.txt", "evals/notes.md", "suite/notes.md"),
        *(".armeval/runs/1/report.md", ".git/notes.txt", "result.md"),
    ]
    pin.write({"guide.md": "The answer is open.", **dict.fromkeys(suite, "The answer is 42.")})
    (pin.folder / "link.md").symlink_to("fix/hidden/expected.txt")
    (pin.folder / "runs").symlink_to(".armeval/runs")
    pinned = pin("docs:.", eval_dir="suite", markdown="result.md", rerank_threshold=0)
    assert pinned.service.passages("answer") == "[guide.md]\nThe answer is open."
    assert "is part of the suite" in pin.refusal("docs:eval_facts.yaml")


def test_docs_may_lie_in_the_eval_folder_or_be_one_file_of_any_type(pin):
    pin.write({"evals/docs/a.md": "端口是 7431。", "api.yaml": "port: 7431"})
    assert pin("docs:evals/docs").service.passages("哪个端口") == "[a.md]\n端口是 7431。"
    assert pin("docs:api.yaml").service.passages("port") == "[api.yaml]\nport: 7431"


def test_an_accent_matches_however_it_is_encoded(pin):
    pin.write({"a.md": "Re\u0301sume\u0301"})
    assert pin("docs:a.md").service.passages("r\u00e9sum\u00e9") == "[a.md]\nRe\u0301sume\u0301"


def test_links_are_followed_within_the_project_only(pin, tmp_path):
    pin.write({"README.md": "Install with pip.", **DOCS})
    (pin.folder / "docs/index.md").symlink_to("../README.md")
    (pin.folder / "docs/more/up").symlink_to("..")
    pinned = pin("docs:docs")
    assert pinned.service.passages("install") == "[index.md]\nInstall with pip."
    assert pin.folder / "docs/index.md" in pinned.read
    (tmp_path / "private.md").write_text("private")
    (pin.folder / "docs/out.md").symlink_to(tmp_path / "private.md")
    assert pin.refusal("docs:docs").startswith("./docs/out.md is a link to nothing, or out of the")


def test_docs_with_nothing_to_read_or_too_much_are_refused(pin, monkeypatch):
    pin.write({"none/a.png": "x", "blank/a.md": "\n", "old/a.md": "é".encode("latin-1"), **DOCS})
    assert pin.refusal("docs:none").startswith("./none has no pages; docs are read from .md, ")
    assert pin.refusal("search:blank").startswith("./blank has no text to search")
    assert pin.refusal("docs:old") == "./old/a.md is not UTF-8 text; save it as UTF-8"
    with monkeypatch.context() as patch:
        patch.setattr(pages, "MAX_MEGABYTES", 1)
        patch.setattr(reading, "MB", 100)
        assert pin.refusal("docs:docs").startswith("./docs is over the limit")
    monkeypatch.setattr(reading, "MAX_FILES", 1)
    assert pin.refusal("docs:docs").startswith("./docs is over the limit of 1 files")


def test_a_comment_in_code_is_no_heading():
    text = "# Use\n```sh\n# first\nmake\n```\n# Next\nDone."
    assert split({"a": text}) == ["[a > Use]\n```sh\n# first\nmake\n```", "[a > Next]\nDone."]


@given(st.lists(st.sampled_from(["word ", "\n", "\n\n", "x" * 700, "a line. " * 60, "```\n"])))
def test_passages_are_short_and_lose_no_text(pieces):
    text = "".join(pieces)
    bodies = [passage.removeprefix("[p]\n") for passage in split({"p": text})]
    assert all(0 < len(body) <= 1500 for body in bodies)
    assert "".join("".join(bodies).split()) == "".join(text.split())


def test_html_is_read_as_a_reader_sees_it():
    html = """<title>T</title><style>p {}</style><nav>Home <svg><style></style></svg></nav><main>
        <h2>
          Ports<a class="headerlink">#</a></h2>
<p>Use <b>74</b>31 &amp; <code>&lt;tls&gt;</code>.</p>
        <script>track()</script><pre># run\n  <span>quillon</span> up</pre>
        <table><tr><th>a</th><td>b</td></tr></table></main><footer>Legal</footer>"""
    expected = "## Ports\n\nUse 7431 & <tls>.\n\n```\n# run\n  quillon up\n```\n\na | b |"
    assert pages.html_text(html) == expected


@pytest.fixture
def site():
    """`replies` has a status, a header and a body for each path."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            status, header, body = server.replies.get(self.path, (404, "text/plain", b""))
            self.send_response(status)
            self.send_header("Location" if status == 302 else "Content-Type", header)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else body.encode())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.asked = f"http://127.0.0.1:{server.server_port}", []
        server.other_name = f"http://localhost:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_llms_txt_brings_the_pages_that_it_lists_on_its_site(pin, site):
    links = ["a.md#top", "a.md", "/b", "dead", "c.pdf", "away", f"{site.other_name}/other"]
    listing = "\ufeff# Quillon\r\n> A queue.\r\n" + "".join(f"- [x]({u}): y\r\n" for u in links)
    site.replies = {
        "/v1/llms.txt": (200, "text/plain", listing),
        "/v1/a.md": (200, "application/octet-stream", "Quillon has a vault."),
        "/b": (302, "/b/", ""),
        "/b/": (200, "text/html; charset=latin-1", "<p>Quillon café</p>".encode("latin-1")),
        "/v1/c.pdf": (200, "application/pdf", "%PDF Quillon"),
        "/v1/away": (302, f"{site.other_name}/other", ""),
    }
    context = pin.context(rerank_threshold=0)
    pinned, _ = (pin(f"{kind}:{site.url}/v1/llms.txt", context) for kind in ("docs", "search"))
    assert re.fullmatch(r"docs:127.0.0.1@[0-9a-f]{12}", pinned.part.name)
    assert sorted(pinned.service.passages("quillon").split("\n\n")) == [
        "[/b/]\nQuillon café",
        "[/v1/a.md]\nQuillon has a vault.",
        "[/v1/llms.txt > Quillon]\n> A queue.",
    ]
    assert sorted(site.asked) == sorted([*site.replies, "/v1/dead"])


@pytest.mark.parametrize(
    "line",
    [
        "1. [A](/a.md)",
        "Start with [the guide](/a.md 'Guide'), not ![a logo](/logo.txt).",
        "- **[A](/a.md)**: bold",
        "| [A](/a.md) | in a table |",
        "- Guide: {url}/a.md.",
        "The guide is at {url}/a.md, and the API at {url}/api.",
        "See [A][a] at <http://[host]/>.\n\n[a]: /a.md",
        "- [Version 2](/v2/llms.txt)",
    ],
)
def test_llms_txt_is_followed_through_any_link_and_through_other_lists(pin, site, line):
    site.replies = {
        "/llms.txt": (200, "text/plain", "# Q\n\n" + line.format(url=site.url)),
        "/v2/llms.txt": (200, "text/plain", "- [Up](../llms.txt)\n- [More](more/llms.txt)"),
        "/v2/more/llms.txt": (200, "text/plain", "- [Back](/v2/llms.txt)\n- [A](../../a.md)"),
        "/a.md": (200, "text/plain", "It has a vault. [Not followed](/b.md)"),
    }
    found = pin(f"docs:{site.url}/llms.txt").service.passages("vault")
    assert found.startswith("[/a.md]\nIt has a vault.")
    assert len(site.asked) == len(set(site.asked) & set(site.replies))


def test_lists_that_lead_to_no_page_are_refused_unless_they_are_the_docs(pin, site):
    site.replies = {
        "/llms.txt": (200, "text/plain", "1. [Version 2](/v2/llms.txt)"),
        "/v2/llms.txt": (200, "text/plain", "See [the guide](/dead)."),
        "/whole/llms.txt": (200, "text/plain", "See [the guide](/dead).\n" + "A vault. " * 600),
    }
    assert "links to no readable page" in pin.refusal(f"docs:{site.url}/llms.txt")
    assert "A vault." in pin(f"docs:{site.url}/whole/llms.txt").service.passages("vault")


def test_any_other_url_is_one_page(pin, site):
    site.replies = {"/guide": (200, "text/markdown", "Ports.\n- [more](/more)")}
    found = pin(f"docs:{site.url}/guide").service.passages("port")
    assert (found, site.asked) == ("[/guide]\nPorts.\n- [more](/more)", ["/guide"])


def test_a_site_that_cannot_be_read_in_full_is_refused(pin, site, monkeypatch):
    site.replies = {
        "/llms.txt": (200, "text/plain", "- [a](/a)\n- [b](/b)"),
        "/a": (200, "text/plain", "Fine."),
        "/b": (503, "text/plain", ""),
        "/x/llms.txt": (200, "text/plain", "# X\n- [a](/dead)"),
    }
    assert f"cannot fetch {site.url}/b: HTTP Error 503" in pin.refusal(f"docs:{site.url}/llms.txt")
    assert "HTTP Error 404" in pin.refusal(f"docs:{site.url}/gone")
    assert "links to no readable page" in pin.refusal(f"docs:{site.url}/x/llms.txt")
    assert "hunter2" not in pin.refusal("docs:" + site.url.replace("//", "//me:hunter2@"))
    assert "check the URL" in pin.refusal("docs:http://[")
    monkeypatch.setattr(pages, "MAX_LINKS", 1)
    assert "over the limit of 1 links" in pin.refusal(f"docs:{site.url}/llms.txt")
    monkeypatch.setattr(pages, "MAX_MEGABYTES", 4 / 2**20)
    assert "the pages are over the limit" in pin.refusal(f"docs:{site.url}/a")
