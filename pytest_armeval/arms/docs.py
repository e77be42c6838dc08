"""`docs:` puts the passages for a prompt before the model; `search:` lets it look for them."""

import os
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, cast

from pytest_armeval.arms.kind import ArmKind, Context, Pinned, Service, pinned_name
from pytest_armeval.arms.mcp import Server
from pytest_armeval.arms.reading import locate
from pytest_armeval.config.settings import McpServer
from pytest_armeval.errors import TrialError, UsageError, suggest
from pytest_armeval.records import Part, Tool

# The same for every source, so that two search arms differ in nothing but what they find.
SEARCH = Tool.of(
    "search_docs", "Search the documentation, and get the passages that match best.", "query"
)
CONTEXT7_URL = "https://mcp.context7.com/mcp"
# Context7 says this in place of passages, and does not flag it as an error.
_NOTHING_FOUND = "Documentation not found"


@dataclass(frozen=True)
class DocsService(Service):
    """The service of both kinds. `content` is what the pinned name stands for."""

    label: str
    content: object
    find: Callable[[str], str]
    server: Server | None = None
    files: tuple[Path, ...] = ()

    def passages(self, prompt: str) -> str:
        return self.find(prompt)

    def call(self, tool: str, arguments: dict[str, Any], trial: Hashable = None) -> str:
        query = arguments.get("query")
        if not (isinstance(query, str) and query.strip()):
            return "Error: give the words to look for as `query`."
        return self.find(query) or "Nothing matches. Try other words."

    def close(self) -> None:
        if self.server:
            self.server.close()


def _index(source: Path | str, context: Context) -> DocsService:
    from pytest_armeval.arms.pages import fetch_pages, read_pages

    pages = read_pages(source, context) if isinstance(source, Path) else fetch_pages(source)

    from pytest_armeval.arms.retrieval import Index, split

    passages = split(pages.texts)
    if not passages:
        raise UsageError(f"{source} has no text to search; name docs in Markdown, HTML or text")
    index = Index(passages)
    limits = (context.settings.top_k, float(context.settings.rerank_threshold))

    def find(query: str) -> str:
        return "\n\n".join(index.search(query, *limits))

    return DocsService(pages.label, (passages, limits), find, files=pages.files)


def _service(kind: str, text: str, context: Context) -> DocsService:
    if text == "context7" or text.startswith("mcp:"):
        return _context7(context) if text == "context7" else _search_tool(text[4:], context)
    source = text if re.match(r"https?://", text, re.I) else locate(kind, text, context)
    if source not in context.indexes:
        context.indexes[source] = _index(source, context)
    return cast(DocsService, context.indexes[source])


def _pin(kind: str, text: str, context: Context) -> Pinned:
    service = _service(kind, text, context)
    name = pinned_name(kind, service.label, service.content)
    part = Part(name, retrieves=True) if kind == "docs" else Part(name, tools=(SEARCH,))
    return Pinned(part, service, read=service.files)


def _searched(label: str, server: Server, tool: str, argument: str, **fixed: str) -> DocsService:
    """The query goes to `tool` as `argument`, beside the `fixed` ones."""

    # Repeats and cells then get the same passages, and a rate limit lasts longer.
    @lru_cache(maxsize=1024)
    def find(query: str) -> str:
        text, failed = server.ask(tool, {**fixed, argument: query})
        if failed:
            # A message about a quota must not pass for documentation.
            said = " ".join(text.split())[:300]
            raise TrialError(f"MCP server {server.name}: {tool} failed: {said}")
        return "" if text.startswith(_NOTHING_FOUND) else text

    return DocsService(label, (server.identity, tool, fixed), find, server)


def _context7(context: Context) -> DocsService:
    library = context.settings.context7_id
    if not library:
        raise UsageError("context7 needs a library; set --armeval-context7-id=/org/project")
    has_key = os.environ.get("CONTEXT7_API_KEY")
    headers = {"Authorization": "Bearer ${CONTEXT7_API_KEY}"} if has_key else {}
    server = Server("context7", context, McpServer(url=CONTEXT7_URL, headers=headers))
    library = "/" + library.strip("/")
    served = _searched("context7", server, "query-docs", "query", libraryId=library)
    try:
        # A wrong id or key would otherwise show only once trials are being paid for.
        if not served.find("getting started"):
            raise TrialError(f"context7 has no documentation for {library}")
    except TrialError as error:
        server.close()
        raise UsageError(f"{error}; check --armeval-context7-id and CONTEXT7_API_KEY") from None
    return served


def _search_tool(text: str, context: Context) -> DocsService:
    """`text` is `<name>`, or `<name>:<tool>` where the server has no single search tool."""
    name, _, wanted = text.partition(":")
    server = Server(name, context)
    usable = {tool.name: argument for tool in server.tools if (argument := _query_argument(tool))}
    searches = [tool for tool in usable if re.search("search|query|retriev", tool, re.I)]
    chosen = wanted or (searches[0] if len(searches) == 1 else "")
    if chosen not in usable:
        server.close()
        raise UsageError(
            f"mcp:{text}: name a tool that needs only a query, as mcp:{name}:<tool>; "
            + suggest(wanted, usable)
        )
    return _searched(f"mcp.{name}", server, chosen, usable[chosen])


def _query_argument(tool: Tool) -> str | None:
    required = tool.parameters.get("required") or ["query"]
    schema = tool.parameters["properties"].get(required[0])
    takes_text = isinstance(schema, dict) and schema.get("type", "string") == "string"
    return required[0] if len(required) == 1 and takes_text else None


_SOURCES = ("<folder, file or URL>", "context7", "mcp:<name>")
KINDS = tuple(
    ArmKind(kind, tuple(f"{kind}:{source}" for source in _SOURCES), partial(_pin, kind))
    for kind in ("docs", "search")
)
