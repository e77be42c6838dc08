import hashlib
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_armeval.arms.kind import pinned_name
from pytest_armeval.records import Part


@pytest.mark.parametrize(
    "saved",
    [
        b"Be brief.\nCite.\n",
        "Be brief.\r\nCite.".encode("utf-16"),
        b"\xef\xbb\xbfBe brief.\r\nCite.\r\n\r\n",
    ],
)
def test_a_profile_is_its_text_however_it_was_saved(pin, saved):
    pin.write({"p/terse.md": saved})
    pinned = pin("profile:./p/../p/terse.md")
    digest = hashlib.sha256(b'"Be brief.\\nCite."').hexdigest()[:12]
    assert pinned.part == Part(f"profile:terse.md@{digest}", system="Be brief.\nCite.")
    assert pinned.paths == (pin.folder / "p/terse.md",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "arm profile: names nothing; put a path after the colon"),
        ("gone.md", "arm profile:gone.md: ./gone.md does not exist; check the path"),
        ("blank.md", "arm profile:blank.md: ./blank.md is empty; for no prompt, use baseline"),
        ("old.md", "./old.md is not UTF-8 text; save it as UTF-8"),
        ("big.md", "./big.md: larger than the limit of 1 MB; split it"),
        (".", ". is not a file; name a regular file"),
    ],
)
def test_a_bad_profile_is_refused(pin, text, message):
    pin.write({"blank.md": " \n", "old.md": "é".encode("latin-1"), "big.md": "x" * (2**20 + 1)})
    assert pin.refusal(f"profile:{text}") == message


@given(st.lists(st.sampled_from([*"a.-_/,+@: é文", "long" * 9])).map("".join))
def test_any_label_gives_a_valid_name(label):
    assert re.fullmatch(r"docs:[\w.-]{1,40}@[0-9a-f]{12}", pinned_name("docs", label, 1), re.A)


def test_importing_the_kinds_loads_nothing_heavy():
    code = (
        "import sys, pytest_armeval.agents.skills, pytest_armeval.agents.plugins\n"
        "from pytest_armeval.arms import docs, mcp, profile, skills\n"
        "print({'numpy', 'mcp', 'bm25s', 'pydantic', 'yaml', 'selectolax'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
