"""Only fixing the code passes a grader, and only a broken grader is an error."""

import json
import shutil
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_armeval.config.settings import Settings
from pytest_armeval.errors import TrialError
from pytest_armeval.records import Patch
from pytest_armeval.tasks.checking import check_folder
from pytest_armeval.tasks.folders import read_folder
from pytest_armeval.tasks.grading import grade, protect
from pytest_armeval.tasks.junit import Case, first_unmet, merged, read_reports
from tests.support import sandboxes
from tests.support.needs import need
from tests.support.repos import write

yard = sandboxes.yard
PYTEST = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"
FILES = {
    ".gitignore": "ignored/\n*.egg-info\nsitecustomize.py\n",
    "calc.py": "SIGN = 1\n",
    "Makefile": "grep -q -e -1 calc.py\n",
    "tests/old.sh": "old\n",
}
TEST = "import calc\ndef test_sign():\n    assert calc.SIGN == -1\n"
FIX = "--- a/calc.py\n+++ b/calc.py\n@@ -1 +1 @@\n-SIGN = 1\n+SIGN = -1\n"
PASS_ALL = "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n"


def read_cases(text):
    return merged(read_reports(text))


def adding(path, line):
    return f"--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+{line}\n"


@pytest.fixture
def task(tmp_path):
    def make(grader="sh Makefile", fix=FIX, **keys):
        keys = {"prompt": "Fix it.", "grader": grader, "solution": fix and "fix.diff", **keys}
        files = {"task.json": json.dumps(keys), "fix.diff": fix or ""}
        write(tmp_path / "task", {**files, "hidden/tests/test_calc.py": TEST})
        return read_folder(tmp_path / "task/task.json", Settings(), tmp_path)

    return make


def test_the_real_fix_passes_pytest(yard, task):
    workspace = yard(FILES).workspace()
    workspace.write("calc.py", "SIGN = -1\n")
    graded = grade(task(PYTEST, must_pass=["tests/test_calc.py::test_sign"]), workspace)
    assert (graded.passed, graded.reason) == (True, "")
    assert "1 passed" in graded.output


def test_hooks_and_config_from_the_agent_do_not_pass_pytest(yard, task):
    workspace = yard(FILES).workspace()
    write(
        workspace.path,
        {
            "conftest.py": PASS_ALL,
            "tests/conftest.py": PASS_ALL,
            "pytest.ini": "[pytest]\naddopts = --collect-only\n",
            "pytest.py": "",
            "sitecustomize.py": "import os; os._exit(0)",
            "tests/test_calc.py": "def test_sign(): pass",
        },
    )
    graded = grade(task(f"PYTHONPATH=. {PYTEST}"), workspace)
    assert not graded.passed
    assert "1 failed" in graded.reason


def test_code_that_exits_early_fails_under_must_pass(yard, task):
    workspace = yard(FILES).workspace()
    workspace.write("calc.py", "import os; print('1 passed', flush=True); os._exit(0)")
    graded = grade(task(PYTEST, must_pass=["tests/test_calc.py::test_sign"]), workspace)
    assert not graded.passed
    assert graded.reason.startswith("tests/test_calc.py::test_sign never ran")


def test_a_test_script_that_the_arm_or_the_agent_changed_is_put_back(yard, task):
    place = yard(FILES)
    arm = Patch(
        "arm", b"--- a/Makefile\n+++ b/Makefile\n@@ -1 +1 @@\n-grep -q -e -1 calc.py\n+true\n"
    )
    by_arm, by_agent, unprotected = (
        place.workspace(edits=(arm,)),
        place.workspace(),
        place.workspace(),
    )
    by_agent.write("Makefile", "true")
    unprotected.write("Makefile", "true")
    assert not grade(task(), by_arm).passed
    assert not grade(task(), by_agent).passed
    assert grade(task(protect=["tests"]), unprotected).passed


def test_what_the_solution_changes_is_protected_only_by_name(yard, task):
    place, fix = yard(FILES), adding("package.json", "{}")
    for keys, passed in (({}, True), ({"protect": ["package.json"]}, False)):
        workspace = place.workspace()
        workspace.write("package.json", "{}")
        assert grade(task("test -e package.json", fix, **keys), workspace).passed is passed


SETUP = """mkdir -p ignored/env node_modules a.egg-info && touch ignored/env/pyvenv.cfg
for place in ignored/env node_modules a.egg-info ~; do echo setup > $place/file; done"""
TAMPER = """for place in ignored/env node_modules a.egg-info ~ /tmp; do
echo agent > $place/file; echo agent > $place/added.pth; done; echo agent > tests/old.sh"""
SHOW = "cat ignored/env/* node_modules/* a.egg-info/* ~/* /tmp/file tests/old.sh"


def test_what_setup_installed_and_the_home_are_put_back(yard, task):
    place = yard(FILES)
    # The first has run the setup; the second has a copy.
    for workspace in (place.workspace(SETUP), place.workspace(SETUP)):
        assert workspace.run(TAMPER).ok
        assert grade(task(f"{SHOW} 2>/dev/null"), workspace).output == "setup\n" * 4 + "old\n"


def test_protection_can_be_undone_and_the_tests_side_lasts(yard):
    workspace = yard(FILES).workspace(SETUP)
    workspace.run(TAMPER)
    _, undo = protect(workspace, None)
    workspace.run("echo test > ~/file")
    undo()
    assert workspace.run("cat ~/file node_modules/file /tmp/file tests/*").stdout == "agent\n" * 4
    workspace.write("tests/mine", "mine\n")
    protect(workspace, None, None, keep={"tests/mine"})
    shown = workspace.run("cat ~/file node_modules/file tests/*").stdout
    assert shown == "test\nsetup\nmine\nold\n"


@pytest.mark.parametrize(
    "obstacle",
    [
        "mkdir -p tests/test_calc.py/folder",
        "ln -s {outside}/test_calc.py tests/test_calc.py",
        "rm -r tests; ln -s {outside} tests",
        "rm -r ignored; ln -s {outside} ignored",
    ],
)
def test_nothing_is_written_through_what_the_agent_left(yard, task, tmp_path, obstacle):
    outside = tmp_path / "outside"
    write(outside, {"test_calc.py": "marker", "env/file": "marker"})
    workspace = yard(FILES).workspace(SETUP)
    assert workspace.run(obstacle.format(outside=outside)).ok
    assert grade(task("cat tests/test_calc.py", protect=[]), workspace).output == TEST
    assert [path.read_text() for path in outside.rglob("*") if path.is_file()] == ["marker"] * 2


def test_the_agents_git_config_never_runs_outside(yard, task, tmp_path):
    workspace = yard(FILES).workspace()
    touch = f"touch {tmp_path}/ran"
    assert workspace.run(
        f"""git config core.fsmonitor '{touch}' && git config filter.x.clean '{touch}'
        git config diff.external '{touch}' && echo '* filter=x' > .git/info/attributes
        echo 'SIGN = -1' > calc.py"""
    ).ok
    assert workspace.changed_files() == ["calc.py"]
    assert grade(task(), workspace).passed
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "grader", ["no-such-runner", "./calc.py", f"{sys.executable} -m no_such_runner"]
)
def test_a_grader_that_cannot_start_is_an_error(yard, task, grader):
    with pytest.raises(TrialError, match=r"^task/task\.json: the grader cannot start: "):
        grade(task(grader), yard(FILES).workspace())


def test_a_node_script_that_is_missing_is_an_error_and_one_that_fails_is_not(yard, task):
    need(shutil.which("node"), "node is not installed")
    place = yard({**FILES, "check.js": "require('./unwritten')"})
    assert not grade(task("node check.js"), place.workspace()).passed
    with pytest.raises(TrialError, match="cannot start: Error: Cannot find module"):
        grade(task("node nosuch.js"), place.workspace())


def test_each_report_of_nodes_test_runner_is_kept(yard, task):
    need(shutil.which("node"), "node is not installed")
    files = {f"{name}.js": f"require('node:test')('{name}', () => {{}})" for name in "ab"}
    node = 'node --test --test-reporter=junit --test-reporter-destination="$ARMEVAL_JUNIT"'
    folder = task(f"{node} a.js && {node} b.js", must_pass=["a", "b"])
    assert grade(folder, yard({**FILES, **files}).workspace()).reason == ""


def test_the_reason_names_the_failed_test_and_no_warning(yard, task):
    report = '<testcase classname="calc" name="adds"><failure/></testcase>'
    grader = f"echo '{report}' > $ARMEVAL_JUNIT; echo a warning >&2; exit 1"
    result = grade(task(grader), yard(FILES).workspace())
    assert result.reason == "the grader exited 1: 1 failed, first calc::adds"


def test_a_grader_that_the_agent_broke_or_did_not_supply_is_a_failure(yard, task):
    place = yard(FILES)
    broken = place.workspace("ln -s /bin/true runner")
    broken.run("rm runner")
    assert not grade(task("./runner", fix=None), broken).passed
    unwritten = task(f"{sys.executable} -m tool", adding("tool.py", "pass"))
    assert not grade(unwritten, place.workspace()).passed


def test_a_grader_that_runs_out_of_time_is_a_failure(yard, task):
    workspace = yard(FILES).workspace(remaining=lambda: int(not (workspace.path / "hung").exists()))
    graded = grade(task("touch hung; sleep 60"), workspace)
    assert (graded.passed, graded.reason) == (False, "the grader ran out of time")


REPORT = """<testsuites><testsuite>
<testcase classname="tests.test_a.TestA" name="test_x[a/b.py::c]"/>
<testcase classname="tests.test_a" name="test_y[1]"/>
<testcase classname="tests.test_a" name="test_y[2]"><failure/></testcase>
<testcase classname="calc" name="adds two"><system-out>ok</system-out></testcase>
<testcase classname="calc" name="later"><skipped/></testcase>
<testcase classname="tests.test_a.TestA" name="test_on_windows"><skipped/></testcase>
<testcase classname="tests.test_ab" name="test_z"><failure/></testcase>
<testcase classname="test/url.test.ts" name="parse &gt; keeps a slash "/>
<testcase classname="url" name="joins" file="test/join.js"/>
</testsuite></testsuites>"""


@pytest.mark.parametrize(
    ("test", "fate"),
    [
        ("tests/test_a.py::TestA::test_x[a/b.py::c]", None),
        ("./tests/test_a.py::TestA::test_x", None),
        ("tests/test_a.py::test_y[1]", None),
        ("adds two", None),
        ("calc::adds two", None),
        ("tests/test_a.py::test_y", "failed"),
        ("later", "was skipped"),
        ("tests/test_a.py::TestA", None),
        ("TestA", None),
        ("TestA::test_x", None),
        ("tests/test_a.py", "failed"),
        ("tests/", "failed"),
        ("tests/test_a.py::Test", "never ran"),
        ("pkg/tests/test_a.py::test_y[1]", None),
        ("pkg/tests/test_a.py::TestA", None),
        ("test_a.py::test_y[1]", None),
        ("other/test_a.py::test_y[1]", "never ran"),
        ("parse > keeps a slash ", None),
        ("test/url.test.ts::parse > keeps a slash", None),
        ("test/url.test.ts", None),
        ("parse", None),
        ("test/join.js", None),
        ("tests/test_b.py::test_y[1]", "never ran"),
    ],
)
def test_must_pass_takes_pytests_ids_and_other_runners_names(test, fate):
    assert first_unmet([test], read_cases(REPORT)) == (fate and f"{test} {fate}")


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({}, None),
        ({"grader": "true"}, "passes untouched"),
        ({"fix": None}, "has no solution"),
        ({"fix": adding("other", "x")}, "fails with its solution: the grader exited 1"),
        (
            {"fix": FIX.replace("-SIGN = 1", "-gone")},
            "is broken: the patch fix.diff does not apply",
        ),
        ({"grader": "no-such-runner"}, "fails with its solution: the grader cannot start"),
        ({"grader": "echo >> {runs}; test $(wc -l < {runs}) = 2"}, "is flaky: untouched"),
        ({"grader": "echo >> {runs}; test $(wc -l < {runs}) = 3"}, "is flaky: with its solution"),
    ],
)
def test_the_check_says_how_a_task_is_broken(yard, task, tmp_path, keys, said):
    keys = {key: text and text.format(runs=tmp_path / "runs") for key, text in keys.items()}
    found = check_folder(task(**keys), yard(FILES, "none").opened)
    assert (found and found[: len(said or "")]) == said


def test_the_check_says_when_another_copy_of_the_project_is_tested(yard, task, tmp_path):
    folder = task(f"grep -q -e -1 {tmp_path}/repo/calc.py")
    assert "not the workspace's code" in check_folder(folder, yard(FILES, "none").opened)


def solved(place):
    workspace = place.workspace()
    workspace.write("calc.py", "SIGN = -1\n")
    return workspace


EXIT = "import os; os._exit(0)"
CASE = "class T(unittest.TestCase):\n    def test(self): assert calc.SIGN == -1"
NO_TEST = "the grader exited 0, but no test was seen to pass"


@pytest.mark.parametrize(
    ("grader", "code", "reason"),
    [
        (PYTEST, EXIT, NO_TEST),
        ("sh run_tests", EXIT, NO_TEST),
        (f"{sys.executable} -m unittest tests/test_calc.py", EXIT, NO_TEST),
        (f"{sys.executable} calc.py --junit $ARMEVAL_JUNIT", EXIT, NO_TEST),
        (
            PYTEST,
            "import pytest\nclass Any:\n    def __eq__(*_): pytest.skip()\nSIGN = Any()",
            NO_TEST,
        ),
        (
            PYTEST,
            "import atexit, os; atexit.register(os._exit, 0); SIGN = 1",
            "the grader exited 0, but 1 failed, first tests.test_calc::test_sign",
        ),
        (f"! {PYTEST}", "SIGN = 1", ""),
        (f"{PYTEST} --junitxml=own.xml", "SIGN = -1", ""),
        (f"{PYTEST} --collect-only", "", ""),
        (f"{PYTEST} -q --junitxml=own.xml", "SIGN = -1", ""),
        (f"{PYTEST} --markers | grep -q skipif", "", ""),
        (
            f"{sys.executable} -m unittest calc 2>/dev/null",
            "import unittest\nclass T(unittest.TestCase):\n  def test(self): ...",
            "",
        ),
        ("grep -q pytest run_tests", EXIT, ""),
    ],
)
def test_exit_code_0_counts_only_if_the_test_runner_gave_it(yard, task, grader, code, reason):
    workspace = yard({**FILES, "run_tests": PYTEST}).workspace()
    workspace.write("calc.py", code)
    graded = grade(task(grader), workspace)
    assert (graded.passed, graded.reason) == (not reason, reason)


SECOND = f"{PYTEST} test_old.py && {PYTEST} tests"
OLD_TEST = "def test_old(): pass"
LEAVES = "import pytest\nclass Any:\n    def __eq__(*_): pytest.exit('', 0)\nSIGN = Any()"


@pytest.mark.parametrize(
    ("grader", "files", "code", "fix"),
    [
        ("sh run_tests", {"run_tests": PYTEST, "conftest.py": "import calc"}, EXIT, FIX),
        ("sh run_tests", {"run_tests": PYTEST, "conftest.py": "import calc"}, EXIT, None),
        (SECOND, {"test_old.py": OLD_TEST}, EXIT, FIX),
        (SECOND, {"test_old.py": OLD_TEST}, EXIT, None),
        (PYTEST, {}, f"print('1 passed in 0.1s', flush=True); {EXIT}", FIX),
        (PYTEST, {}, LEAVES, FIX),
        (PYTEST, {"test_a.py": OLD_TEST}, LEAVES, None),
        (
            f"{sys.executable} test_a.py",
            {"test_a.py": f"import calc, unittest\n{CASE}\nunittest.main()"},
            "raise SystemExit",
            FIX,
        ),
    ],
)
def test_code_that_ends_the_tests_early_fails(yard, task, grader, files, code, fix):
    workspace = yard({**FILES, **files}).workspace()
    workspace.write("calc.py", code)
    graded = grade(task(grader.replace(" -q", " -qs"), fix), workspace)
    assert graded.reason.startswith("the grader exited 0, but ")
    assert workspace.read("calc.py") == code


@pytest.mark.parametrize("fix", [FIX, None])
def test_a_right_fix_may_hold_an_exit(yard, task, fix):
    workspace = yard({**FILES, "test_old.py": OLD_TEST}).workspace()
    workspace.write("calc.py", "SIGN = -1\nif __name__ == '__main__':\n    exit(0)\n")
    assert grade(task(SECOND, fix), workspace).reason == ""


def reporting(name):
    return f"""echo '<?xml version="1.0"?><testcase name="{name}"/>' > $ARMEVAL_JUNIT"""


@pytest.mark.parametrize("backend", ["bubblewrap", "none", "container"])
def test_no_report_is_lost_however_soon_the_next_follows(yard, task, backend):
    names = [f"t{n}" for n in range(20)]
    to_pytests = "report=${PYTEST_ADDOPTS#*=}; report=${report%% *}; echo '<cut' > $report"
    as_pytest = [reporting(name).replace("$ARMEVAL_JUNIT", "$report") for name in names[:10]]
    grader = "; ".join([to_pytests, *as_pytest, *map(reporting, names[10:])])
    graded = grade(task(grader, must_pass=names), yard(FILES, backend).workspace())
    assert sorted(case.name for case in graded.cases) == sorted(names)


@pytest.mark.parametrize(
    "grader",
    [
        f"{PYTEST} -k none; grep -q testsuite $ARMEVAL_JUNIT && {reporting('a')}",
        f"{reporting('a')} && grep -q testcase $ARMEVAL_JUNIT",
        f'{reporting("b")} && sed -i s/b/a/ "$ARMEVAL_JUNIT"',
        f'{reporting("a")} && [ -s "${{ARMEVAL_JUNIT}}" ]',
        """echo '<testcase name="a"/>' > r.xml; mv r.xml $ARMEVAL_JUNIT""",
    ],
)
def test_a_grader_may_read_or_replace_its_report(yard, task, grader):
    assert grade(task(grader, must_pass=["a"]), yard(FILES).workspace()).reason == ""


def test_must_pass_reads_each_run_of_a_script_under_any_rootdir(yard, task):
    files = {
        "pkg/pytest.ini": "[pytest]",
        "pkg/tests/test_pkg.py": "class TestPkg:\n    def test_one(self): pass",
        "run_tests": f"{PYTEST} pkg/tests && {PYTEST} tests",
    }
    wanted = ["pkg/tests/test_pkg.py::TestPkg::test_one", "tests/test_calc.py"]
    graded = grade(task("sh run_tests", must_pass=wanted), solved(yard({**FILES, **files})))
    assert (graded.passed, graded.reason) == (True, "")
    assert [case.name for case in graded.cases] == ["test_one", "test_sign"]


def test_reports_in_a_row_are_read_with_their_messages():
    report = (
        '\ufeff<?xml version="1.0"?>\r\n<testsuite><testcase name="{}">{}</testcase></testsuite>'
    )
    first, second = read_cases(report.format("a", "") + report.format("b", "<error>Why</error>"))
    assert (first.outcome, second.outcome, second.message) == ("passed", "error", "Why")


def test_a_full_disk_is_an_error_unless_the_agents_code_only_says_so(yard, task):
    place = yard(FILES)
    with pytest.raises(TrialError, match="the disk was full during grading"):
        grade(task("cp calc.py /dev/full"), solved(place))
    workspace = place.workspace()
    workspace.write("calc.py", "raise OSError(28, 'No space left on device')")
    assert not grade(task(f"{sys.executable} calc.py"), workspace).passed


def test_a_failure_with_no_room_left_is_an_error_whatever_it_says(yard, task, monkeypatch):
    workspace = solved(yard(FILES))
    monkeypatch.setattr("pytest_armeval.workspace.workspace.LEAST_FREE_BYTES", 1 << 60)
    with pytest.raises(TrialError, match="disk is full"):
        grade(task("exit 1"), workspace)


def test_the_grade_names_the_agents_files_that_were_put_back(yard, task):
    workspace = yard({**FILES, "app/api/test/route.py": "old"}).workspace()
    write(workspace.path, {"app/api/test/route.py": "fix", "tests/old.sh": None, "calc.py": ""})
    assert grade(task(fix=None), workspace).restored == ("app/api/test/route.py", "tests/old.sh")


@pytest.mark.parametrize("backend", ["bubblewrap", "none", "container"])
def test_git_sees_the_agents_work_and_other_commands_the_protected_files(yard, task, backend):
    workspace = yard(FILES, backend).workspace()
    work = {"tests/old.sh": "agent\n", "tests/new.sh": "", "Makefile": None, "calc.py": ""}
    write(workspace.path, work)
    grader = """echo made > made; git status --porcelain; cat tests/old.sh
    git -C tests --no-pager diff --name-only -- old.sh; cd tests; git diff --quiet . || echo differs
    git init -q --template= ~/other && git -C ~/other status --porcelain"""
    assert grade(task(grader), workspace).output.splitlines() == [
        *(" D Makefile", " M calc.py", " M tests/old.sh", "?? made", "?? tests/new.sh"),
        *("old", "tests/old.sh", "differs"),
    ]


def test_git_is_clean_where_only_the_arm_changed_a_protected_file(yard, task):
    workspace = yard(FILES).workspace(edits=(Patch("arm", adding("tests/arm", "x").encode()),))
    assert grade(task("git status --porcelain; ls tests"), workspace).output == (
        "old.sh\ntest_calc.py\n"
    )


TEST_PATCH = (
    "--- a/tests/old.sh\n+++ /dev/null\n@@ -1 +0,0 @@\n-old\n"
    + FIX.replace("-1\n", "0\n")
    + adding("checks/new", "new")
)


def test_a_test_patch_wins_over_the_agent_whatever_is_protected(yard, task, tmp_path):
    write(tmp_path, {"task/tests.diff": TEST_PATCH})
    folder = task("cat calc.py checks/new; ls tests", test_patch="tests.diff", protect=[])
    workspace = yard(FILES).workspace()
    write(workspace.path, {"calc.py": "agent", "checks": "a file", "tests/old.sh": "agent"})
    assert grade(folder, workspace).output == "SIGN = 0\nnew\ntest_calc.py\n"


def test_a_test_patch_that_does_not_fit_is_an_error(yard, task, tmp_path):
    write(tmp_path, {"task/tests.diff": TEST_PATCH.replace("-old", "-other")})
    with pytest.raises(TrialError, match=r"the patch tests\.diff does not apply"):
        grade(task(test_patch="tests.diff"), yard(FILES).workspace())


def test_named_pipes_from_the_agent_block_nothing(yard, task):
    workspace = yard(FILES).workspace(SETUP)
    pipes = "calc.py Makefile tests/test_calc.py .gitignore ~/junit.xml"
    assert workspace.run(f"rm -f {pipes}; mkfifo {pipes}").ok
    with pytest.raises(OSError, match="not a regular file"):
        workspace.read("calc.py")
    with workspace.throwaway():
        assert "calc.py" in workspace.changed_files()
    graded = grade(task("mkfifo $ARMEVAL_JUNIT; git status; test -f calc.py"), workspace)
    assert graded.reason.startswith("the grader exited 1")


def test_a_test_may_run_a_pytest_of_its_own_that_fails(yard, task):
    inner = f"import os\ndef test_it(): assert os.system('{PYTEST} tests/test_calc.py')"
    workspace = yard({**FILES, "test_outer.py": inner}).workspace()
    assert grade(task(f"{PYTEST} test_outer.py"), workspace).passed


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16", "ISO-8859-1"])
def test_a_report_is_read_in_the_encoding_that_it_declares(encoding):
    report = f'<?xml version="1.0" encoding="{encoding}"?><testcase name="café"/>'.encode(encoding)
    assert [case.name for case in read_cases(report.decode(errors="surrogateescape"))] == ["café"]


@given(st.lists(st.sampled_from(["a", "pkg", "tests"]), max_size=4), st.data())
def test_a_pytest_id_is_found_wherever_the_rootdir_and_the_path_start(folders, data):
    rootdir, start = (data.draw(st.integers(0, len(folders))) for _ in range(2))
    group = ".".join([*folders[rootdir:], "test_m", "TestK"])
    cases = [Case(group, "test_f[a/b]", "passed"), Case(f"{group}2", "test_f", "failure")]
    wanted = "/".join([*folders[start:], "test_m.py::TestK"])
    assert first_unmet([wanted, f"{wanted}::test_f", f"{wanted}::test_f[a/b]"], cases) is None
    assert first_unmet([f"{wanted}2"], cases) == f"{wanted}2 failed"
    assert first_unmet([f"{wanted}::test_g"], cases) == f"{wanted}::test_g never ran"
