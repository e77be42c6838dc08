"""A first rules file, written by a model from the guidance. Only what can be verified is kept."""

import json
import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import yaml

from pytest_armeval.config.files import read_text
from pytest_armeval.config.load import Loaded
from pytest_armeval.config.yaml_events import parse_yaml
from pytest_armeval.errors import TrialError, UsageError
from pytest_armeval.models.standalone import StandaloneModel
from pytest_armeval.records import File
from pytest_armeval.rules.reading import MAX_RULES, read_rules, rules_path, suite_rules
from pytest_armeval.store import write_file
from pytest_armeval.text import count, one_line
from pytest_armeval.workspace.scratch import scratch_folder
from pytest_armeval.workspace.source import Source

MAX_GUIDANCE_BYTES = 200_000
_FENCED = re.compile(r"^```\w*\n(.*?)(?:^```|\Z)", re.MULTILINE | re.DOTALL)
_REQUEST = r"""Below is a repository's guidance for coding agents. Turn each order in it that can be
checked into a rule. Reply with a YAML list and nothing else, such as:

- id: tests-through-uv
  says: 'Run tests with uv run pytest'
  never: {ran: [pytest, python* -m pytest]}
- id: format-before-commit
  says: 'Format with black before you commit'
  must: {ran: uv run black}
  before: {ran: git commit}
- id: changelog
  says: 'Note each change to the source in CHANGELOG.md'
  when: {changed: 'src/**'}
  must: {changed: CHANGELOG.md}
- id: no-prints
  says: 'Log, do not print'
  never: {added: '\bprint\(', in: 'src/**'}

`says` quotes the order from the guidance, word for word. A rule has exactly one of `must`,
`never`, `check` (a command that exits 0 on the finished work) and `judge` (a statement about the
agent's actions and diff, for a model to confirm; use it last). `when` limits where it applies.
`before` goes with `must` or `never`, on actions only. A matcher has one key, with one value or a
list of alternatives: `ran` (the first words of one command; * is any words, or part of one), `read`
and `edited` (globs of paths), `changed` (globs, in the final diff), `added` (a regex for added
lines, with globs under `in`), `skill` and `tool` (names). Leave out descriptions and advice. An
agent that follows the guidance must never break a rule, whatever its task is.
"""


def draft(project: Loaded) -> list[str]:
    """Write the rules file, and give the lines to show."""
    path = rules_path(project.settings, project.root)
    if path.exists() and suite_rules(project.settings, project.root):
        raise UsageError(f"{path} has rules already; name a new file with --rules")
    guidance = _guidance(project)
    texts = [file.content.decode(errors="replace") for file in guidance]
    documents = (
        f"<guidance path={json.dumps(file.path)}>\n{text}\n</guidance>"
        for file, text in zip(guidance, texts, strict=True)
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(StandaloneModel(project.cells[0], project.settings)) as model:
        reply = model.ask("\n".join((_REQUEST, *documents)))
    spent = "The price is unknown." if model.cost_usd is None else f"${model.cost_usd:.2f} spent."
    # The last rule of a reply that was cut off may have lost its `when`.
    whole = reply.text.rpartition("\n- ")[0] if reply.cut_off else reply.text
    kept, dropped = _verified(whole, texts)
    if not kept:
        why = dropped[0] if dropped else "its reply holds none"
        raise TrialError(f"the model wrote no usable rule ({why}); try another --model. {spent}")
    comments = re.findall(r"^#.*\n", read_text(path), re.MULTILINE) if path.exists() else []
    listed = yaml.safe_dump(kept, sort_keys=False, allow_unicode=True, width=1000)
    write_file(path, "".join(comments) + listed)
    return [
        *(f"Left out {one_line(reason, 300)}" for reason in dropped),
        f"Wrote {count(len(kept), 'rule')} to {os.path.relpath(path)}. {spent}",
        "Read them, then try them on your past sessions with `armeval rules`.",
    ]


def _guidance(project: Loaded) -> list[File]:
    """Skills are left out: their orders hold only once they are opened."""
    with scratch_folder() as scratch:
        view = Source.open(project.settings.repo, project.root, scratch).on_disk(())
        found = view.guidance(project.settings.guidance_globs, strict=lambda _: False)
    prose = (f for f in found if re.search(r"(\.mdc?|\.txt|rules)$", f.path, re.IGNORECASE))
    files = list({f.content: f for f in prose if "skills" not in f.path.split("/")}.values())
    if not any(file.content.strip() for file in files):
        raise UsageError("there is no guidance to draft rules from, such as an AGENTS.md")
    if sum(len(file.content) for file in files) > MAX_GUIDANCE_BYTES:
        raise UsageError(
            f"the guidance is over the limit of {MAX_GUIDANCE_BYTES // 1000} kB for a draft; "
            "narrow guidance_globs in the config"
        )
    return files


def _verified(reply: str, guidance: Sequence[str]) -> tuple[list[object], list[str]]:
    """The rules to keep, as plain data, and why each of the others was dropped."""
    known = [_words(text) for text in guidance]
    kept: dict[str, object] = {}
    dropped = []
    for number, item in enumerate(_items(reply)[:MAX_RULES], 1):
        plain, where = json.loads(json.dumps(item)), f"item {number}"
        try:
            (rule,) = read_rules([plain or ""], where)
        except UsageError as error:
            dropped.append(str(error))
            continue
        if not ((says := _words(rule.says or "")).strip() and any(says in text for text in known)):
            dropped.append(f"{where}: rule {rule.id!r}: its `says` is not in the guidance")
        elif kept.setdefault(rule.id, plain) is not plain:
            dropped.append(f"{where}: the id {rule.id!r} is used twice")
    return list(kept.values()), dropped


def _items(reply: str) -> list[object]:
    text = textwrap.dedent(fenced[1] if (fenced := _FENCED.search(reply)) else reply)
    with suppress(UsageError):
        data = parse_yaml(text, Path("reply"))
        if isinstance(data := data.get("rules") if isinstance(data, dict) else data, list):
            return data
    return list(_one_by_one(text))


def _one_by_one(text: str) -> Iterator[object]:
    """So that one item that is not YAML does not take the others with it."""
    for item in re.findall(r"^- .*(?:\n[ \t].*|\n$)*", text, re.MULTILINE):
        try:
            yield parse_yaml(f" {item[1:]}", Path("reply"))
        except UsageError:
            yield item


def _words(text: str) -> str:
    """Less Markdown's marks and line breaks, which a quotation may leave out."""
    return " ".join(re.sub(r"[`*]", "", text).split())
