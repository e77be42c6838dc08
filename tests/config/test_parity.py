"""Every setting works from every entry point, starting from argv and pytest's own parser."""

import argparse
import json
import re
import subprocess
import sys
from dataclasses import fields, replace
from pathlib import Path

import pytest

from pytest_armeval.config.flags import MODES, add_flags, flag_name, given_flags
from pytest_armeval.config.load import load
from pytest_armeval.config.options import FLAGS, Price
from pytest_armeval.config.settings import Cell, Settings, Subject

CHANGED = {
    "arm": ["guidance:none", "skill:mine"],
    "baseline": "guidance:none",
    "repeats": 5,
    "matrix_cell": ["openai/a", "openai/b"],
    "model": "openai/a",
    "provider": "openai",
    "api_base": "http://127.0.0.1:1/v1",
    "api_key_env": "MY_KEY",
    "price": [1.5, 6],
    "harness": "codex",
    "plugins": ["caveman:full", "truncate:9"],
    "temperature": 0.5,
    "seed": 0,
    "max_tokens": 99,
    "reasoning_effort": "low",
    "max_iterations": 7,
    "timeout": 12.5,
    "concurrency": 3,
    "judge": True,
    "judge_model": ["j", "k"],
    "judge_provider": "anthropic",
    "judge_api_base": "http://127.0.0.1:2",
    "judge_api_key_env": "JUDGE_KEY",
    "judge_price": [3, 15, 0.3],
    "judge_temperature": 0.25,
    "judge_panel": True,
    "judge_criteria": ["tone", "correctness"],
    "match": "exact",
    "session_turns": 2,
    "turn_reminder": True,
    "top_k": 2,
    "rerank_threshold": 0.5,
    "context7_id": "/org/project",
    "grounded_from_topics": True,
    "repo": "checkout",
    "eval_dir": "suite",
    "rules": "orders.yaml",
    "guidance_globs": ["RULES.md"],
    "hide": ["a/**", "b"],
    "setup": "make a,b",
    "protect": ["Makefile"],
    "keep_workspaces": True,
    "sandbox": "container",
    "image": "python:3.12",
    "network": True,
    "alpha": 0.01,
    "stats_correction": "bh",
    "max_errors": 0.5,
    "gate": "no-regression",
    "goal": "cost",
    "max_cost_increase": 0.25,
    "margin": 0.1,
    "min_score": 0.2,
    "budget": 0,
    "reuse": True,
    "reuse_days": 2,
    "early_stop": True,
    "shard": "2/3",
    "tracebacks": True,
    "json": "r.json",
    "markdown": "r.md",
    "html": "r.html",
    "csv": "r.csv",
}
SUBJECT = '\n[subject]\nid = "s"\nkind = "skill"\nref = "mine"\n'
ENTRY_POINTS = ["flags", "armeval.toml", "pyproject.toml", "subject.toml"]


class Flags:
    def pytest_addoption(self, parser):
        add_flags(parser.getgroup("armeval").addoption)


@pytest.fixture
def from_argv(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.plugins.append(Flags())

    def parse(*argv):
        config = pytester.parseconfig(*argv)
        paths = [Path(arg) for arg in config.args]
        flags = given_flags(config.option)
        return load(flags, paths=paths, cwd=pytester.path, rootdir=config.rootpath)

    return parse


def as_flag(key, value):
    text = ",".join(map(str, value)) if isinstance(value, list) else value
    return flag_name(key) if value is True else f"{flag_name(key)}={text}"


def through(entry, values, from_argv):
    if entry == "flags":
        return from_argv(*(as_flag(key, value) for key, value in values.items()))
    own = {key: value for key, value in values.items() if (key, entry) != ("arm", "subject.toml")}
    text = "\n".join(f"{key} = {json.dumps(value)}" for key, value in own.items())
    if entry == "subject.toml":
        Path(entry).write_text(text + SUBJECT)
        return from_argv(f"--armeval-subject={entry}")
    Path(entry).write_text(f"[tool.armeval]\n{text}" if entry == "pyproject.toml" else text)
    return from_argv()


def as_subject(settings, folder):
    return replace(
        settings,
        arm=(settings.baseline or "baseline", "skill:mine"),
        baseline=settings.baseline or "baseline",
        subject=str(folder / "subject.toml"),
        under_test=Subject("s", "skill", "mine"),
    )


def test_no_setting_is_left_out_of_these_tests():
    tables = {"cells", "mcp", "harnesses", "columns", "under_test", "suite_paths"}
    assert {field.name for field in fields(Settings)} == {*CHANGED, *MODES, *tables}
    assert set(FLAGS) == {*CHANGED, *MODES}


@pytest.mark.parametrize(
    ("gate", "left_out"),
    [("no-regression", ("shard", "goal")), ("improvement", ("early_stop", "margin"))],
)
@pytest.mark.parametrize("entry", ENTRY_POINTS)
def test_every_setting_off_its_default(entry, gate, left_out, from_argv, pytester):
    values = {key: value for key, value in CHANGED.items() if key not in left_out} | {"gate": gate}
    resolved = {
        key: tuple(each) if isinstance(each, list) else each for key, each in values.items()
    }
    for key in ("repo", "eval_dir", "rules", "json", "markdown", "html", "csv"):
        resolved[key] = str(pytester.path / values[key])
    resolved.update(price=Price(1.5, 6), judge_price=Price(3, 15, 0.3))
    assert [key for key in resolved if resolved[key] == vars(Settings())[key]] == []
    expected = Settings(**resolved)

    loaded = through(entry, values, from_argv)

    if entry == "subject.toml":
        expected = as_subject(expected, pytester.path)
    assert loaded.settings == expected
    shared = {field.name: resolved.get(field.name) for field in fields(Cell)} | {
        "concurrency": None
    }
    assert loaded.cells == tuple(
        Cell(**shared | {"name": model, "model": model}) for model in values["matrix_cell"]
    )


@pytest.mark.parametrize("entry", ENTRY_POINTS)
def test_nothing_set_gives_the_defaults(entry, from_argv, pytester):
    expected = Settings(eval_dir=str(pytester.path / "evals"))
    if entry == "subject.toml":
        expected = as_subject(expected, pytester.path)
    loaded = through(entry, {}, from_argv)
    assert (loaded.settings, loaded.cells) == (expected, (Cell("default", plugins=()),))


def test_the_modes_come_from_flags(from_argv):
    settings = from_argv("--armeval-against=main", "--armeval-plan").settings
    assert (settings.against, settings.plan) == ("main", True)
    assert from_argv("--armeval-resume", "last").settings.resume == "last"
    assert from_argv("--armeval-check").settings.check is True
    assert from_argv("--armeval-ablate=A.md").settings.ablate == str(Path.cwd() / "A.md")


def test_the_help_prints():
    parser = argparse.ArgumentParser()
    add_flags(parser.add_argument)
    assert "such as 10% " in " ".join(parser.format_help().split())


def test_list_flags_repeat_and_keep_an_escaped_comma(from_argv):
    loaded = from_argv("--arm", "a, b,", "--arm=patch:x\\,y.diff")
    assert loaded.settings.arm == ("a", "b", "patch:x,y.diff")


def test_a_flag_turns_off_what_a_file_turns_on(from_argv):
    Path("armeval.toml").write_text('reuse = true\njudge_model = "j"\nplugins = ["caveman"]')
    settings = from_argv("--no-armeval-reuse", "--no-judge", "--armeval-plugins=").settings
    assert (settings.reuse, settings.judge, settings.plugins) == (False, False, ())


def test_registering_flags_imports_next_to_nothing():
    code = "import sys, pytest_armeval.config.flags; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {
        name for name in modules if name.startswith(("pytest_armeval.config.", "pydantic"))
    } == {
        "pytest_armeval.config.flags",
        "pytest_armeval.config.options",
    }


PAGE = Path(__file__).parents[2] / "docs" / "settings.md"


def test_the_docs_list_each_flag_and_its_default():
    rows = re.findall(r"^\| `(--[\w-]+)` \|.*\| *(.*?) *\|$", PAGE.read_text(), re.MULTILINE)
    assert [flag for flag, _ in rows] == [flag_name(key) for key in FLAGS]
    for (flag, shown), field in zip(rows, FLAGS.values(), strict=True):
        if isinstance(field.default, bool):
            assert shown == "off", flag
        elif isinstance(field.default, int | float):
            assert float(shown) == field.default, flag
        elif isinstance(field.default, str):
            assert shown == f"`{field.default}`", flag


def test_the_examples_in_the_docs_load(from_argv):
    config, subject = re.findall(r"```toml\n(.*?)```", PAGE.read_text(), re.DOTALL)
    Path("armeval.toml").write_text(config)
    Path("subject.toml").write_text(subject)
    Path("evals").mkdir()
    loaded = from_argv("--armeval-subject=subject.toml")
    assert [cell.name for cell in loaded.cells] == ["sonnet", "terse"]
    assert loaded.settings.arm == ("baseline", "skill:skills/migrations")
