"""The `armeval` command. Each subcommand imports what it needs, so that all of them start fast."""

import argparse
import io
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from pytest_armeval.config.flags import MODES, add_flags, given_flags
from pytest_armeval.config.locate import find_config
from pytest_armeval.config.options import FLAGS
from pytest_armeval.config.settings import Settings
from pytest_armeval.errors import ArmevalError, UsageError
from pytest_armeval.records import Run
from pytest_armeval.report import formats
from pytest_armeval.report.listing import run_lines
from pytest_armeval.report.terminal import summary_lines
from pytest_armeval.store import FOLDER, Store
from pytest_armeval.text import dollars, one_line, plain

if TYPE_CHECKING:
    from pytest_armeval.config.load import Loaded
    from pytest_armeval.report.stored import Reader

_RUN = "an id or the start of one, `last`, or a run's folder"
_RULES_SETTINGS = ("rules", "eval_dir", "repo", "budget", "api_base", "api_key_env", "price")
_MINING_SETTINGS = (*_RULES_SETTINGS, "setup", "sandbox", "image")
_PLACING = {"eval_dir", "concurrency"}
# With no config, the store is in pytest's rootdir, which these files mark.
_ROOT_SIGNS = (FOLDER, "pytest.toml", "pytest.ini", "pyproject.toml", "tox.ini", "setup.py")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


def main(argv: Sequence[str] | None = None) -> int:
    args = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if args[:1] == ["run"]:
            _run(args[1:])
        options = _parser().parse_args(args or ["--help"])
        code: int = options.command(options)
        sys.stdout.flush()
        return code
    except BrokenPipeError:
        # As after `| head`. Python would complain again when it flushes on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ArmevalError, OSError) as error:
        print(f"armeval: {one_line(str(error))}", file=sys.stderr)
        return 4 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 2


def _parser() -> _Parser:
    parser = _Parser(prog="armeval", description="A/B-test what you give your AI agents.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, run: Callable[..., int], text: str, settings: Iterable[str] = ()
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        sub.set_defaults(command=run)
        for key in settings:
            flag, about = "--" + key.replace("_", "-"), FLAGS[key].metadata["help"]
            metavar = "FILE" if key in formats.COPIES else key.upper()
            sub.add_argument(flag, dest=f"armeval_{key}", metavar=metavar, help=about)
        return sub

    command("init", _init, "write a config, a first task and rules; overwrite nothing")
    mine = command("mine", _mine, "turn past fixes into task folders", _MINING_SETTINGS)
    add = mine.add_argument
    add("--test-command", metavar="COMMAND", help="runs the files at {tests} (default: detected)")
    add("--limit", type=int, default=100, metavar="N", help="commits to try (default: 100)")
    add("--since", metavar="DATE|REV", help="try only the commits after this")
    add("--model", metavar="CELL|MODEL", help="rewrite each prompt as a bug report")
    add("--fill", type=int, default=20, metavar="N", help="prompt-only tasks up to N (default: 20)")
    add("--jobs", type=int, metavar="N", help="commits at once (default: the CPUs)")
    rules = command("rules", _rules, "check the rules on past sessions or runs", _RULES_SETTINGS)
    add = rules.add_argument
    add("sources", nargs="*", metavar="LOG|RUN", help="default: this repository's agent sessions")
    add("--armeval-rules", help=argparse.SUPPRESS)
    add("--json", metavar="FILE", help="also write the counts here")
    add("--draft", action="store_true", help="have a model write rules from the guidance")
    add("--model", "--matrix-cell", metavar="CELL|MODEL", help="drafts (default: the first cell)")
    command("run", _run, "run pytest on the eval folder, with any arguments of pytest")
    command("list", _list, "list the stored runs, the newest last")
    report = command("report", _report, "report a run again, or merge shards", formats.COPIES)
    report.add_argument("runs", nargs="*", default=["last"], metavar="RUN", help=_RUN)
    compare = command("compare", _compare, "compare arms of stored runs", formats.COPIES)
    compare.add_argument("sides", nargs=2, metavar="RUN/ARM", help="the baseline, then the other")
    return parser


def find_project(flags: Mapping[str, object]) -> "Loaded":
    """The config that pytest finds, if it is run here on the eval folder."""
    from pytest_armeval.config.load import load

    cwd = Path.cwd()
    evals = cwd / str(flags.get("eval_dir", Settings.eval_dir))
    return load(flags, paths=[evals], cwd=cwd, rootdir=_rootdir(cwd))


def _rootdir(cwd: Path) -> Path:
    marked = (up for up in (cwd, *cwd.parents) if any((up / f).exists() for f in _ROOT_SIGNS))
    return next(marked, cwd)


def _store() -> Store:
    """The project's. Stored runs bring their own settings, so the config is only located."""
    config = find_config([Path.cwd() / Settings.eval_dir])
    return Store(config.file.parent if config else _rootdir(Path.cwd()))


def _project_with_model(options: argparse.Namespace) -> "Loaded":
    cell = {"matrix_cell": [options.model]} if options.model else {}
    return find_project({**given_flags(options), **cell})


def _show(lines: Iterable[str]) -> None:
    for line in lines:
        print(plain(line), flush=True)


def split_flags(args: Sequence[str]) -> tuple[dict[str, object], list[str]]:
    """The settings among the arguments of `armeval run`, and the rest, which are pytest's."""
    parser = _Parser(prog="armeval run", add_help=False, allow_abbrev=False)
    add_flags(parser.add_argument)
    known, rest = parser.parse_known_args(args)
    return given_flags(known), rest


def _run(args: list[str]) -> NoReturn:
    from pytest_armeval import launch

    flags, rest = split_flags(args)
    settings = find_project({key: flags[key] for key in flags.keys() & _PLACING}).settings
    evals = Path(settings.eval_dir)
    paths = launch.named_tasks(evals, rest)
    # A subject file and a stored run bring their own paths.
    if not {"subject", "resume"} & flags.keys() and not {"-h", "--help"} & set(rest):
        if not paths:
            if not evals.is_dir():
                raise UsageError(f"there is no eval folder {evals}; run `armeval init`")
            paths, args = [evals], [os.path.relpath(evals), *args]
        launch.refuse_harbor(paths)
        if not {"arm", *MODES} & flags.keys():
            raise UsageError("no arms are given; pass --arm, such as guidance:none,guidance:raw")
    added = launch.added_options(evals, paths, rest, settings.concurrency)
    os.execv(sys.executable, [*launch.PYTEST, *added, *args])


def _init(_: argparse.Namespace) -> int:
    from pytest_armeval.config.load import load
    from pytest_armeval.starter import start_project

    _show(start_project(load({}, paths=[], cwd=Path.cwd(), rootdir=Path.cwd())))
    return 0


def _mine(options: argparse.Namespace) -> int:
    from pytest_armeval.models.standalone import StandaloneModel
    from pytest_armeval.report.mined import mined_lines
    from pytest_armeval.starter import first_run
    from pytest_armeval.tasks.mining.miner import MiningOptions, mine

    project = _project_with_model(options)
    given = {key: vars(options)[key] for key in ("test_command", "limit", "since", "jobs", "fill")}

    def show(request: MiningOptions) -> None:
        with closing(mine(project.settings, project.root, request)) as results:
            _show(mined_lines(results, first_run(project)))

    if not options.model:
        show(MiningOptions(**given))
        return 0
    with closing(StandaloneModel(project.cells[0], project.settings)) as model:
        show(MiningOptions(**given, rewrite=model.ask))
    _show([f"Cost of rewriting the prompts: {dollars(model.cost_usd)}."])
    return 2 if model.models.exhausted else 0


def _rules(options: argparse.Namespace) -> int:
    from pytest_armeval.audit.command import audit
    from pytest_armeval.audit.drafting import draft

    if options.draft and (options.sources or options.json):
        raise UsageError("--draft reads the guidance alone; give it no logs and no --json")
    project = _project_with_model(options)
    _show(draft(project) if options.draft else audit(project, options.sources, options.json))
    return 0


def _list(_: argparse.Namespace) -> int:
    _show(run_lines(_store()))
    return 0


def _report(options: argparse.Namespace) -> int:
    from pytest_armeval.report.stored import merged

    store = _store()
    folders = [store.find(name) for name in options.runs]
    return _publish(options, *merged(folders), [folder.path for folder in folders])


def _compare(options: argparse.Namespace) -> int:
    from pytest_armeval.report.stored import compared

    return _publish(options, *compared(_store(), *options.sides))


def _publish(
    options: argparse.Namespace, run: Run, details: "Reader", folders: Sequence[Path] = ()
) -> int:
    """A lone run's folder gets its reports. The first of the `folders` gets an ablation's patch."""
    from pytest_armeval.report.ablation import propose
    from pytest_armeval.report.build import build_report

    first = folders[0] if folders and os.access(folders[0], os.W_OK) else None
    own = first if len(folders) == 1 else None
    copies = {key: str(path) for key, path in given_flags(options).items()}
    formats.check_writable(copies)
    report = build_report(run)
    formats.write_reports(report, own, details, copies)
    _show(summary_lines(report))
    _show(propose(run, report, first) if first else ())
    if page := copies.get("html") or (own and os.path.relpath(own / "report.html")):
        _show([f"Report: {page}"])
    return report.exit_code
