"""What `armeval rules` reads, and what it shows."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_armeval.audit.logs import LogFile, open_log
from pytest_armeval.audit.sessions import home_folders, logs_under, sessions, top_of
from pytest_armeval.audit.tally import RuleTally, Tally
from pytest_armeval.config.load import Loaded
from pytest_armeval.errors import UsageError
from pytest_armeval.rules.reading import rules_path, suite_rules
from pytest_armeval.store import RunFolder, Store
from pytest_armeval.text import count, one_line, some
from pytest_armeval.workspace.scratch import scratch_folder
from pytest_armeval.workspace.source import Source


def audit(project: Loaded, sources: Sequence[str], json_file: str | None) -> list[str]:
    """`sources` are log files, folders of them and stored runs. Gives the lines to show."""
    if not (rules := suite_rules(project.settings, project.root)):
        raise UsageError(
            f"there are no rules in {rules_path(project.settings, project.root)}; "
            "write some, or have a model do so with `armeval rules --draft`"
        )
    checkouts = _checkouts(project)
    by_source = {source: _find(source, project.root) for source in sources}
    found = [each for group in by_source.values() for each in group]
    empty = some(source for source, each in by_source.items() if not each)
    if sources and not found:
        raise UsageError(
            f"found no log or stored run in {empty}; give a session file, or the UTF-8 output of "
            "`claude -p --output-format=stream-json --verbose` or `codex exec --json`"
        )
    logs = [each for each in found if isinstance(each, LogFile)]
    if not sources:
        everywhere = (log for at in home_folders() for log in logs_under(at, (".jsonl", ".zst")))
        logs = [log for log in everywhere if top_of(log, checkouts)]
    tally = Tally(rules)
    for session in sessions(logs):
        top = top_of(session[0], checkouts) or session[0].folder or checkouts[0]
        tally.add_session(session, str(top))
    for run in {each.path: each for each in found if isinstance(each, RunFolder)}.values():
        tally.add_run(run)
    if json_file:
        _write_json(tally, Path(json_file))
    if not (sources or logs):
        return [
            "Found no Claude Code or Codex session of this repository in "
            f"{', '.join(map(str, home_folders()))}. Name log files or stored runs instead."
        ]
    left_out = ["", f"Not counted, as no log or stored run was found there: {empty}"]
    return [*_table(tally), *_notes(tally), *(left_out if empty else ())]


def _checkouts(project: Loaded) -> list[Path]:
    """The repository's top, and that of each of its worktrees."""
    with scratch_folder() as scratch:
        source = Source.open(project.settings.repo, project.root, scratch)
    top = source.top or project.root.resolve()
    links = (top / ".git/worktrees").glob("*/gitdir")
    return [top, *((link.parent / link.read_text().strip()).resolve().parent for link in links)]


def _find(source: str, root: Path) -> Sequence[LogFile | RunFolder]:
    path = Path(source)
    if path.is_dir():
        runs = [RunFolder(file.parent.resolve()) for file in sorted(path.rglob("format.json"))]
        stored = [run for run in runs if (run.path / "schedule.json").exists()]
        return [*stored, *logs_under(path)]
    if path.is_file():
        log = open_log(path)
        return [log, *logs_under(path.parent / path.stem / "subagents")] if log else []
    try:
        return [Store(root).find(source)]
    except UsageError as error:
        raise UsageError(f"{source} is no file or folder, and {error}") from None


def _write_json(tally: Tally, path: Path) -> None:
    rules = [
        {"id": each.rule.id, **each.counts, "undecided": each.undecided} for each in tally.rules
    ]
    data = {"logs": tally.logs, "trials": tally.trials, "rules": rules}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(data, indent=2) + "\n")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def _table(tally: Tally) -> Iterator[str]:
    read = ((tally.logs, "log"), (tally.trials, "stored trial"))
    yield " and ".join(count(*each) for each in read if each[0]) or "No trial ran to its end."
    width = max(len(each.rule.id) for each in tally.rules)
    yield f"{'':{width}}     kept   broken      n/a"
    for each in tally.rules:
        yield f"{each.rule.id:{width}}" + "".join(f"{n:9}" for n in each.counts.values())
    for each in tally.rules:
        if each.places:
            yield from ("", *_breaches(each))


def _breaches(tally: RuleTally) -> Iterator[str]:
    says = f" ({one_line(tally.rule.says, 100)})" if tally.rule.says else ""
    yield f"{tally.rule.id}{says} was broken in:"
    yield from (f"  {one_line(place)}" for place in tally.places)
    if more := tally.counts["broken"] - len(tally.places):
        yield f"  and {more} more"


def _notes(tally: Tally) -> Iterator[str]:
    if undecided := [each.rule.id for each in tally.rules if each.undecided]:
        yield ""
        yield (
            f"Cannot be decided from {'logs' if tally.logs else 'these trials'}, and counted as "
            f"n/a: {', '.join(undecided)}. A log has no final diff and may not name its folder, "
            "an older run has no record of actions, and only a run can do a check or ask the judge."
        )
    for fault in sorted(set().union(*tally.faults.values())):
        paths = [os.fspath(path) for path, faults in tally.faults.items() if fault in faults]
        yield ""
        yield f"{count(len(paths), 'log')} {fault}, read as far as possible: {some(paths)}"
