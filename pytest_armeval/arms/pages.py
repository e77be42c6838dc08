"""Documentation as pages of text, from a folder, a file or a URL."""

import os
import re
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urldefrag, urljoin, urlsplit

from pytest_armeval.arms.kind import Context
from pytest_armeval.arms.reading import MB, read_bytes, read_tree, to_text
from pytest_armeval.errors import UsageError

MAX_BYTES = 200 * MB
MAX_LINKS = 5_000
FETCH_SECONDS = 60.0

_HTML = (".html", ".htm")
# Data and code are not read: questions, tests and solutions come in those forms, under any name.
_PROSE = (".md", ".mdx", ".markdown", ".rst", ".adoc", ".txt", *_HTML)
_LINK = re.compile(r"^[ \t]*[-*+] +\[[^\n]{0,300}?\]\(<?((?:[^()<>\s]|\([^()\s]*\))+).*\n?", re.M)
_CHROME = "script, style, template, noscript, svg, nav, body > header, body > footer, .headerlink"
_BLOCKS = "p, div, section, li, dt, dd, tr, br, blockquote"


@dataclass(frozen=True)
class Pages:
    """`texts` is by each page's path, from the folder or on its site."""

    label: str
    texts: dict[str, str]


def read_pages(root: Path, context: Context) -> Pages:
    if os.path.isdir(root):
        files = read_tree(root, context, lambda path: path.suffix.lower() in _PROSE, MAX_BYTES)
        top = root
        if not files:
            raise UsageError(f"{root} has no pages; docs are read from {', '.join(_PROSE)} files")
    else:
        files, top = {root: read_bytes(root, MAX_BYTES)}, root.parent
    texts = {}
    for path, data in files.items():
        text = to_text(data, path)
        is_html = path.suffix.lower() in _HTML
        texts[path.relative_to(top).as_posix()] = html_text(text) if is_html else text
    return Pages(root.name, texts)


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
        site = _Site()
        is_list = urlsplit(url).path.lower().endswith("llms.txt")
        url, text = site.fetch(url)
        if not is_list:
            return Pages(_host(url), {_path(url): text})
        links = {urldefrag(urljoin(url, link)).url for link in _LINK.findall(text)} - {url}
        site.host = _host(url)
        own = sorted(filter(site.holds, links))
    except ValueError as error:
        raise UsageError(f"cannot fetch {url}: {error}; check the URL") from None
    if len(own) > MAX_LINKS:
        raise UsageError(f"{url} is over the limit of {MAX_LINKS:,} links; download the pages")
    with ThreadPoolExecutor(8) as pool:
        texts = {link: page for link, page in pool.map(site.fetch, own) if page}
    if links and not texts:
        raise UsageError(f"{url} links to no readable page on {site.host}; download the pages")
    pages = {_path(url): _LINK.sub("", text)}
    for link, page in texts.items():
        pages[_path(link) if _host(link) == site.host else _host(link) + _path(link)] = page
    return Pages(site.host, pages)


def _host(url: str) -> str:
    return (urlsplit(url).hostname or "").removeprefix("www.")


def _path(url: str) -> str:
    return urlsplit(url)._replace(scheme="", netloc="", fragment="").geturl() or "/"


class _Site(urllib.request.HTTPRedirectHandler):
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
                    if self._size > MAX_BYTES:
                        raise OSError(f"the pages are over the limit of {MAX_BYTES // MB} MB")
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
