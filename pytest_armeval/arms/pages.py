"""Documentation as pages of text, from a folder, a file or a URL."""

import os
import re
import threading
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urldefrag, urljoin, urlsplit

from pytest_armeval.arms.kind import Context
from pytest_armeval.arms.reading import MB, read_file, read_tree, to_text
from pytest_armeval.errors import UsageError

MAX_MEGABYTES = 200
MAX_LINKS = 5_000
FETCH_SECONDS = 60.0

_HTML = (".html", ".htm")
# Data and code are not read: questions, tests and solutions come in those forms, under any name.
_PROSE = (".md", ".mdx", ".markdown", ".rst", ".adoc", ".txt", *_HTML)
_LISTED_LINK = re.compile(r"^[ \t]*(?:[-*+]|\d+[.)]) +\[[^\n]{0,300}?\]\(.*\n?", re.M)
_BARE_URL = re.compile(r"https?://[^\s<>()]*[^\s<>().,:;]")
# An llms.txt with this many characters beside its links needs no other page.
_DOCS_IN_ITSELF = 5_000
_CHROME = "script, style, template, noscript, svg, nav, body > header, body > footer, .headerlink"
_BLOCKS = "p, div, section, li, dt, dd, tr, br, blockquote"


@dataclass(frozen=True)
class Pages:
    """`texts` is by each page's path, from the folder or on its site."""

    label: str
    texts: dict[str, str]
    files: tuple[Path, ...] = ()


def read_pages(root: Path, context: Context) -> Pages:
    if os.path.isdir(root):
        files = read_tree(root, context, lambda path: path.suffix.lower() in _PROSE, MAX_MEGABYTES)
        top = root
        if not files:
            raise UsageError(f"{root} has no pages; docs are read from {', '.join(_PROSE)} files")
    else:
        files, top = {root: read_file(root, MAX_MEGABYTES)}, root.parent
    texts = {}
    for path, data in files.items():
        text = to_text(data, path)
        is_html = path.suffix.lower() in _HTML
        texts[path.relative_to(top).as_posix()] = html_text(text) if is_html else text
    return Pages(root.name, texts, tuple(files))


def html_text(html: str) -> str:
    """What a reader sees of a page's content, with headings and code marked as in Markdown."""
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(html)
    for node in reversed(page.css(_CHROME)):
        node.decompose()
    content = page.css_first("main, [role=main]") or page.body
    if content is None:
        return ""
    for node in reversed(content.css("h1, h2, h3, h4, h5, h6")):
        level = int(str(node.tag)[1])
        node.replace_with(f"\n\n{'#' * level} {' '.join(node.text().split())}\n\n")
    marks = {_BLOCKS: ("\n", "\n"), "td, th": ("", " | "), "pre": ("\n\n```\n", "\n```\n\n")}
    for selector, (before, after) in marks.items():
        for node in content.css(selector):
            node.insert_before(before)
            node.insert_after(after)
    lines = "\n".join(line.rstrip() for line in content.text().splitlines())
    return re.sub(r"\n{3,}", "\n\n", lines).strip()


def fetch_pages(url: str) -> Pages:
    """One page; or an llms.txt, and the pages that it lists on its own site."""
    try:
        if "@" in urlsplit(url).netloc:
            raise UsageError("a docs URL cannot hold a login, as it is stored; download the pages")
        site = _Fetcher()
        found, text = site.fetch(url)
        if not _is_list(url):
            return Pages(_host(found), {_path(found): text})
        site.host = _host(found)
        texts = _crawl(site, found, text)
    except ValueError as error:
        raise UsageError(f"cannot fetch {url}: {error}; check the URL") from None
    return Pages(
        site.host,
        {("" if _host(at) == site.host else _host(at)) + _path(at): texts[at] for at in texts},
    )


def _crawl(site: "_Fetcher", url: str, listing: str) -> dict[str, str]:
    """The text of this llms.txt, of those that it leads to, and of their pages, by address."""
    lists: dict[str, str] = {}
    pages: dict[str, str] = {}
    seen, unread = {url}, {url: listing}
    with ThreadPoolExecutor(8) as pool:
        while unread:
            lists |= {at: _LISTED_LINK.sub("", text) for at, text in unread.items()}
            links = {link for at, text in unread.items() for link in _links(at, text)} - seen
            seen |= links
            if sum(map(site.holds, seen - {url})) > MAX_LINKS:
                raise UsageError(
                    f"{url} is over the limit of {MAX_LINKS:,} links; download the pages"
                )
            own, unread = sorted(filter(site.holds, links)), {}
            for link, (found, text) in zip(own, pool.map(site.fetch, own), strict=True):
                if text and found not in lists:
                    (unread if _is_list(link) else pages)[found] = text
    if len(seen) > 1 and not pages and sum(map(len, lists.values())) < _DOCS_IN_ITSELF:
        raise UsageError(f"{url} links to no readable page on {site.host}; download the pages")
    return lists | pages


def _is_list(url: str) -> bool:
    return urlsplit(url).path.lower().endswith("llms.txt")


def _links(url: str, listing: str) -> Iterator[str]:
    """Every link of the Markdown. A bare address counts in a list, or if it names a page's file."""
    from markdown_it import MarkdownIt

    in_items = 0
    for block in MarkdownIt("commonmark", {"html": False}).parse(listing):
        in_items += block.nesting if block.tag == "li" else 0
        for token in block.children or ():
            links = [str(token.attrs["href"])] if token.type == "link_open" else []
            bare = _BARE_URL.findall(token.content) if token.type == "text" else []
            links += (link for link in bare if in_items or link.endswith(_PROSE))
            for link in links:
                # A placeholder such as http://[host]/ is no address.
                with suppress(ValueError):
                    yield urldefrag(urljoin(url, link)).url


def _host(url: str) -> str:
    return (urlsplit(url).hostname or "").removeprefix("www.")


def _path(url: str) -> str:
    return urlsplit(url)._replace(scheme="", netloc="", fragment="").geturl() or "/"


class _Fetcher(urllib.request.HTTPRedirectHandler):
    """Once `host` is set, addresses come from fetched text, and may not lead anywhere else."""

    host = ""

    def __init__(self) -> None:
        self._opener = urllib.request.build_opener(self)
        self._lock = threading.Lock()
        self._size = 0

    def holds(self, url: str) -> bool:
        on_site = not self.host or f".{_host(url)}".endswith(f".{self.host}")
        return on_site and urlsplit(url).scheme in ("http", "https")

    def redirect_request(self, *arguments: Any) -> urllib.request.Request | None:
        return super().redirect_request(*arguments) if self.holds(arguments[-1]) else None

    def fetch(self, url: str) -> tuple[str, str]:
        """Where the page was, and its text. A dead link, or a file that is not text, has none."""
        deadline = time.monotonic() + FETCH_SECONDS
        request = urllib.request.Request(quote(url, "%/:=&?~#+!$,;'@()*[]"))
        request.add_header("User-Agent", "pytest-armeval")
        data = bytearray()
        try:
            with self._opener.open(request, timeout=FETCH_SECONDS) as reply:
                kind = reply.headers.get_content_type()
                if not (kind.startswith("text/") or urlsplit(url).path.endswith(_PROSE)):
                    return url, ""
                while chunk := reply.read1(MB):
                    data += chunk
                    with self._lock:
                        self._size += len(chunk)
                    if self._size > MAX_MEGABYTES * MB:
                        raise OSError(f"the pages are over the limit of {MAX_MEGABYTES} MB")
                    if time.monotonic() > deadline:
                        raise TimeoutError("timed out")
                if reply.length:
                    raise OSError("the reply was cut short")
                text = data.decode(reply.headers.get_content_charset("utf-8"), "replace")
        except (OSError, HTTPException, LookupError, ValueError) as error:
            if isinstance(error, HTTPError):
                error.close()
                # Any other failure may pass, and would give each run different docs.
                if self.host and (error.code in (404, 410) or error.code < 400):
                    return url, ""
            raise UsageError(f"cannot fetch {url}: {error}; check it, or download it") from None
        text = to_text(text.encode(), url)
        return reply.url, html_text(text) if kind == "text/html" else text
