from dataclasses import dataclass

import pytest

from pytest_armeval.cli import main


@dataclass
class Said:
    code: int
    out: str
    err: str


@pytest.fixture
def armeval(capsys):
    """Runs the command in this process."""

    def run(*args):
        code = main([str(arg) for arg in args])
        return Said(code, *capsys.readouterr())

    return run


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty current folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
