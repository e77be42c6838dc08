"""What a command cannot reach, under each back end that confines."""

import pickle
import secrets
import socket
import subprocess
import sys
import time

import pytest

from pytest_armeval.errors import LimitReached
from tests.support import sandboxes
from tests.support.repos import write

yard = sandboxes.yard
confining = pytest.mark.parametrize("backend", ["bubblewrap", "container"])
every = pytest.mark.parametrize("backend", ["bubblewrap", "container", "none"])
CONNECT = "import socket; socket.create_connection(('127.0.0.1', {}))"


@confining
def test_a_command_reaches_only_its_own_folders(yard, backend, tmp_path, monkeypatch):
    if backend == "bubblewrap":
        # The engine keeps its images in the real home.
        monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("OPENAI_API_KEY", "marker-key")
    monkeypatch.setenv("https_proxy", "http://user:marker-proxy@127.0.0.1:9")
    place = yard({"note.txt": "mine\n", "evals/a/hidden/test.py": "marker-hidden\n"}, backend)
    mine, other = place.workspace(), place.workspace()
    markers = [
        place.repo / "uncommitted",
        place.repo / "evals/a/hidden/test.py",
        other.path / "note.txt",
        other.home / "file",
        tmp_path / "home/.ssh/id",
    ]
    write(tmp_path, dict.fromkeys(markers, "marker-file\n"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        result = mine.run(
            f"""
            cat {mine.path}/note.txt
            for file in {" ".join(map(str, markers))}; do cat $file; echo changed > $file; done
            grep -rs marker- {tmp_path} /sandbox /proc/[0-9]*/environ; env | grep marker
            for folder in / /usr/bin /etc /sandbox; do touch $folder/new && echo wrote $folder; done
            touch new ~/new /tmp/new {mine.path}/../new {tmp_path}/new
            python3 -c "{CONNECT.format(server.getsockname()[1])}" && echo connected
            """
        )
    assert result.stdout == "mine\n"
    assert "ConnectionRefusedError" in result.stderr
    assert [marker.read_text() for marker in markers] == ["marker-file\n"] * 5
    assert set(tmp_path.rglob("new")) == {mine.path / "new", mine.home / "new", mine.tmp / "new"}


def test_the_network_setting_lets_commands_out(yard):
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = ["python3", "-c", CONNECT.format(server.getsockname()[1])]
        assert yard(network=True).workspace().run(command).ok


def test_a_link_left_in_tmp_does_not_move_a_later_mount(yard, tmp_path):
    workspace = yard().workspace()
    if tmp_path.parts[1] != "tmp":
        pytest.skip("the temporary folder is not under /tmp")
    write(tmp_path, {"tool.sh": "echo ran"})
    (tmp_path / "elsewhere").mkdir()
    planted = workspace.tmp / tmp_path.parts[2]
    planted.symlink_to(tmp_path / "elsewhere")
    result = workspace.run(["sh", tmp_path / "tool.sh"], readable=[tmp_path / "tool.sh"])
    assert result.stdout == "ran\n"
    assert not planted.is_symlink()
    assert list((tmp_path / "elsewhere").iterdir()) == []


class Sleepers:
    """A command that leaves children behind, which the host can tell by their argument."""

    def __init__(self, backend):
        self._seconds = f"{secrets.randbelow(10**6) / 10**6 + 40:.6f}"
        detach = "" if backend == "none" else "setsid"
        self.start = f"{detach} sleep {self._seconds} & touch started"
        self.forever = f"trap '' TERM INT HUP; {self.start}; sleep {self._seconds}"

    def count(self):
        listing = subprocess.run(["ps", "-axo", "args"], capture_output=True, text=True, check=True)
        return listing.stdout.splitlines().count(f"sleep {self._seconds}")


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@every
@pytest.mark.parametrize("ending", [LimitReached, KeyboardInterrupt])
def test_no_process_outlives_a_timeout_or_an_interrupt(yard, backend, ending):
    sleepers = Sleepers(backend)

    def remaining():
        if sleepers.count() < 2:
            return 60
        if ending is KeyboardInterrupt:
            raise KeyboardInterrupt
        return 0

    with pytest.raises(ending):
        yard(backend=backend).workspace(remaining=remaining).run(sleepers.forever)
    until(lambda: sleepers.count() == 0)


@every
def test_no_process_outlives_its_command(yard, backend):
    sleepers = Sleepers(backend)
    assert yard(backend=backend).workspace().run(f"{sleepers.start}; sleep 0.05").ok
    until(lambda: sleepers.count() == 0)


@every
def test_no_process_outlives_a_killed_parent(yard, backend):
    sleepers, workspace = Sleepers(backend), yard(backend=backend).workspace()
    code = """
import pickle, sys
from pytest_armeval.workspace.sandbox import Folders, Job
sandbox, folders, command = pickle.load(sys.stdin.buffer)
sandbox.execute(Job(command=command, folders=Folders(*folders)), lambda: 60)
"""
    folders = (workspace.path, workspace.home, workspace.tmp)
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as parent:
        parent.stdin.write(pickle.dumps((workspace.sandbox, folders, sleepers.forever)))
        parent.stdin.close()
        try:
            until(lambda: sleepers.count() == 2)
        finally:
            parent.kill()
    until(lambda: sleepers.count() == 0)
