"""The Chromium on PATH, headless."""

import shutil
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)


@contextmanager
def open_chromium():
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        with closing(playwright.chromium.launch(executable_path=CHROMIUM, args=flags)) as browser:
            yield browser
