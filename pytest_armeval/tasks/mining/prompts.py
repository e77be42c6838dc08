"""A mined task's prompt, from its commit message or from a model."""

import re

from pytest_armeval.tasks.mining.history import Commit, Parts

_FEWEST_WORDS = 8
_DIFF_CHARACTERS = 12_000
_TRAILER = re.compile(r"^([\w-]+-(by|id)|Cc): .*|^\(cherry picked from .*", re.I | re.M)
_REFERENCE = re.compile(r"https?://\S+|#?\d+")
_REQUEST = """\
Below are a commit's message, its change to the code and its change to the tests. Write the bug \
report or feature request that this commit answered, as a user would have written it beforehand.

Say what goes wrong, with an input, and what is expected. Give every name, signature and message \
that the new tests rely on and that could not be guessed. Do not say how to fix it or where in \
the code the fault lies, and do not mention the commit or the tests. Reply with the report alone.

<message>
{message}
</message>

<code>
{code}
</code>

<tests>
{tests}
</tests>
"""


def from_message(commit: Commit) -> str:
    return _TRAILER.sub("", commit.message).strip()


def rewriting_request(commit: Commit, parts: Parts) -> str:
    return _REQUEST.format(
        message=from_message(commit)[:_DIFF_CHARACTERS],
        code=parts.code[:_DIFF_CHARACTERS],
        tests=parts.tests_diff[:_DIFF_CHARACTERS],
    )


def is_thin(prompt: str) -> bool:
    """Whether it says too little to act on, once links and issue numbers are set aside."""
    # Chinese and Japanese put no spaces between words, which are about two characters long.
    words = re.findall(r"[\u3040-\u9fff]{1,2}|[^\W\u3040-\u9fff]+", _REFERENCE.sub("", prompt))
    return len(words) < _FEWEST_WORDS
