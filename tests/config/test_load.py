import pytest

from pytest_armeval.config.flags import MODES
from pytest_armeval.config.options import Price
from pytest_armeval.config.settings import Cell, CustomHarness, McpServer
from pytest_armeval.errors import UsageError

SKILL = '\n[subject]\nid = "s"\nkind = "skill"\nref = "mine"\n'
CELLS = """
temperature = 1
max_tokens = 10
concurrency = 16
[[matrix.cells]]
name = "sonnet"
model = "anthropic/sonnet"
harness = "claude-code"
plugins = []
temperature = 0
concurrency = 2
[[matrix.cells]]
model = "openai/mini"
price = { input = 1, output = 2 }
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_the_nearest_config_is_used_and_its_paths_start_beside_it(loaded, tmp_path):
    near = write(tmp_path / "a/armeval.toml", 'json = "r.json"\narm = "x,patch:f.diff"')
    write(tmp_path / "a/b/pyproject.toml", "[tool.other]")
    result = loaded("repeats = 9", paths=["a/b/test_x.py::test_y[c/d]"], html="r.html", check=True)
    assert (result.root, result.arm_folder, result.files) == (near.parent, near.parent, (near,))
    settings = result.settings
    assert (settings.repeats, settings.arm) == (3, ("x", "patch:f.diff"))
    assert (settings.json, settings.html) == (f"{tmp_path}/a/r.json", f"{tmp_path}/r.html")
    assert settings.eval_dir == f"{tmp_path}/a/evals"


def test_arms_on_the_command_line_start_from_the_current_folder(loaded, tmp_path):
    write(tmp_path / "a/armeval.toml", 'arm = ["x"]\nbaseline = "x"')
    result = loaded(paths=["a"], arm=["y,z"])
    assert (result.settings.arm, result.settings.baseline) == (("y", "z"), "x")
    assert result.arm_folder == tmp_path


def test_without_a_config_the_root_is_rootdir(loaded, tmp_path):
    result = loaded()
    assert (result.root, result.files) == (tmp_path / "rootdir", ())


def test_paths_without_a_config_join_those_that_have_one(loaded, tmp_path):
    write(tmp_path / "a/armeval.toml", "repeats = 2")
    assert loaded(paths=["tests", "a"]).settings.repeats == 2


def test_two_configs_are_refused(loaded, tmp_path):
    write(tmp_path / "a/armeval.toml", "")
    with pytest.raises(UsageError, match=r"fall under .*armeval.toml and .*a/armeval.toml"):
        loaded("", paths=[".", "a"])
    write(tmp_path / "pyproject.toml", "[tool.armeval]")
    with pytest.raises(UsageError, match="both hold settings"):
        loaded()


def test_flags_beat_the_subject_file_which_beats_the_config(loaded):
    config = 'repeats = 2\ntop_k = 2\nseed = 2\n[columns]\nid = "a"\nquestion = "b"'
    subject = 'top_k = 3\nseed = 3\n[columns]\nid = "c"' + SKILL
    settings = loaded(config, subject, seed="4").settings
    assert (settings.repeats, settings.top_k, settings.seed) == (2, 3, 4)
    assert settings.columns == {"id": "c", "question": "b"}


def test_cells_take_what_they_leave_unset_from_the_run(loaded):
    assert loaded(CELLS).cells == (
        Cell(
            "sonnet",
            "anthropic/sonnet",
            harness="claude-code",
            plugins=(),
            concurrency=2,
            temperature=0,
            max_tokens=10,
        ),
        Cell(
            "openai/mini",
            "openai/mini",
            plugins=(),
            price=Price(1, 2),
            temperature=1,
            max_tokens=10,
        ),
    )


def test_a_named_cell_beats_the_model_flags_but_not_the_sampling_flags(loaded):
    flags = {"model": "x/y", "harness": "claude-code", "plugins": ["caveman"], "temperature": "2"}
    result = loaded(CELLS, matrix_cell=["sonnet"], **flags)
    [cell] = result.cells
    assert (cell.model, cell.plugins, cell.temperature) == ("anthropic/sonnet", (), 2)
    assert result.notes == (
        "cell sonnet keeps its own model, whatever --armeval-model says",
        "cell sonnet keeps its own plugins, whatever --armeval-plugins says",
    )


@pytest.mark.parametrize(
    ("config", "flags", "models"),
    [
        (CELLS, {"model": "x/y"}, ["x/y"]),
        ('matrix_cell = "sonnet"' + CELLS, {"model": "x/y"}, ["x/y"]),
        ('matrix_cell = "sonnet"' + CELLS, {}, ["anthropic/sonnet"]),
        ('model = "x/y"' + CELLS, {}, ["anthropic/sonnet", "openai/mini"]),
        (CELLS, {"matrix_cell": ["x/y,sonnet", "x/y"]}, ["x/y", "anthropic/sonnet"]),
        ("", {"matrix_cell": ["gpt-4o"]}, ["gpt-4o"]),
        ("", {}, [None]),
    ],
)
def test_which_cells_run(loaded, config, flags, models):
    assert [cell.model for cell in loaded(config, **flags).cells] == models


def test_a_subject_file_s_cells_replace_those_of_the_config(loaded):
    result = loaded('matrix_cell = "sonnet"' + CELLS, SKILL + '[[matrix.cells]]\nname = "own"')
    assert [cell.name for cell in result.cells] == ["own"]


def test_servers_and_harnesses_start_in_the_file_s_folder(loaded, tmp_path):
    settings = loaded("""
        mcp.a = { command = ["srv"], env = { API_KEY = "${K}", MAX_TOKENS = "5" }, cwd = "x" }
        mcp.b = { url = "https://docs.example/mcp", headers = { Authorization = "Bearer ${K}" } }
        harness.mine = { command = ["./run", "a,b"], env = ["K"] }
    """).settings
    assert settings.mcp["a"] == McpServer(
        ("srv",), env={"API_KEY": "${K}", "MAX_TOKENS": "5"}, cwd=f"{tmp_path}/x"
    )
    assert settings.mcp["b"].headers == {"Authorization": "Bearer ${K}"}
    assert settings.harnesses == {"mine": CustomHarness(("./run", "a,b"), ("K",), str(tmp_path))}
    assert settings.harness is None


@pytest.mark.parametrize(
    ("config", "flags", "judge"),
    [
        ("", {"judge_provider": "openai"}, True),
        ("", {"judge_temperature": "0"}, True),
        ("judge = false", {"judge_panel": True}, True),
        ('judge = false\njudge_model = "j"', {}, False),
        ("judge_panel = false", {}, False),
    ],
)
def test_a_judge_setting_implies_the_judge(loaded, config, flags, judge):
    assert loaded(config, **flags).settings.judge is judge


@pytest.mark.parametrize(
    ("key", "given", "resolved"),
    [
        ("repo", "https://git.example/a.git", "https://git.example/a.git"),
        ("repo", "git@git.example:a.git", "git@git.example:a.git"),
        ("repo", "x/../y", "{}/y"),
        ("image", "ghcr.io/a/b:1", "ghcr.io/a/b:1"),
        ("image", "box/Dockerfile", "{}/box/Dockerfile"),
        ("model", "local/box", "local/{}/box"),
        ("model", "local/org/name", "local/org/name"),
        ("shard", "01/4", "1/4"),
    ],
)
def test_only_paths_become_absolute(loaded, tmp_path, key, given, resolved):
    write(tmp_path / "box/Dockerfile", "")
    assert vars(loaded(f'{key} = "{given}"').settings)[key] == resolved.format(tmp_path)


@pytest.mark.parametrize(
    ("lines", "arm"),
    [
        ('kind = "skill"\nref = "skills/a"', "skill:skills/a"),
        ('kind = "profile"\nref = "profile:a.md"', "profile:a.md"),
        ('kind = "mcp"\nref = "docs"', "mcp:docs"),
        ('kind = "doc-source"\nref = "mcp:docs"', "docs:mcp:docs"),
        ('kind = "bundle"\nmembers = ["skill:a", "mcp:b"]', "skill:a+mcp:b"),
        ('kind = "repo"\nref = "feature/x"', "guidance:rev:feature/x"),
        ('kind = "repo"\nref = "fix.diff"', "patch:fix.diff"),
        ('kind = "repo"\nref = "guidance:worktree"', "guidance:worktree"),
    ],
)
def test_a_subject_becomes_the_second_arm(loaded, tmp_path, lines, arm):
    result = loaded('arm = ["x"]', f'baseline = "docs:old"\n[subject]\nid = "s"\n{lines}')
    assert (result.settings.arm, result.settings.baseline) == (("docs:old", arm), "docs:old")
    assert result.arm_folder == tmp_path / "sub"
    assert result.files == (tmp_path / "armeval.toml", tmp_path / "sub/s.toml")


def test_a_subject_s_config_is_found_from_its_suite(loaded, tmp_path):
    write(tmp_path / "suite/armeval.toml", "repeats = 7")
    settings = loaded("", SKILL + '[suite]\npaths = ["../suite"]').settings
    assert (settings.suite_paths, settings.repeats) == ((f"{tmp_path}/suite",), 7)


def test_a_subject_file_may_have_the_config_s_name(loaded, tmp_path):
    assert loaded(SKILL, subject="armeval.toml").files == (tmp_path / "armeval.toml",)


def test_against_replaces_the_arms_of_a_file(loaded):
    assert loaded('arm = ["a", "b"]', against="main").settings.arm == ()


@pytest.mark.parametrize(
    ("config", "flags", "key"),
    [
        ("margin = 0.1", {"gate": "none"}, "margin"),
        ("margin = 0.1", {"arm": ["a"]}, "margin"),
        ("early_stop = true", {"shard": "1/2"}, "early_stop"),
        ("max_cost_increase = 0.1", {"arm": ["a"]}, "max_cost_increase"),
        ("gate = 'all-pass'", {"ablate": "A.md"}, "gate"),
        ("margin = 0.1\narm = 'a'", {"ablate": "A.md"}, "margin"),
        ("early_stop = true", {"ablate": "A.md"}, "early_stop"),
        ('image = "python"', {"sandbox": "none"}, "image"),
        ('image = "python"', {"sandbox": "bubblewrap"}, "image"),
    ],
)
def test_a_flag_overrules_a_file_s_clashing_setting_and_says_so(loaded, config, flags, key):
    result = loaded(config, **flags)
    assert not vars(result.settings)[key]
    assert [note.partition(":")[0] for note in result.notes] == [f"{key} is not used"]


def test_a_flag_s_gate_overrules_a_file_s_goal(loaded):
    result = loaded("gate = 'improvement'\ngoal = 'cost'", gate="none")
    assert result.settings.goal == "score"
    assert result.notes == ("goal is not used: only the gate improvement has a goal",)


def test_an_ablation_replaces_the_arms_of_a_file(loaded):
    settings = loaded('arm = ["a", "b"]\nbaseline = "b"', ablate="A.md", gate="none").settings
    assert (settings.arm, settings.baseline) == ((), None)


@pytest.mark.parametrize(
    ("given", "share"), [("10%", 0.1), ("7 %", 0.07), ("150%", 1.5), ("0.1", 0.1), ("0", 0)]
)
def test_a_cost_increase_is_a_percentage_or_a_share(loaded, given, share):
    assert loaded(max_cost_increase=given).settings.max_cost_increase == share
    assert loaded(f"max_cost_increase = '{given}'").settings.max_cost_increase == share


@pytest.mark.parametrize("key", MODES)
def test_a_file_cannot_hold_a_mode(loaded, key):
    with pytest.raises(UsageError, match=f"armeval.toml: {key} needs .* use --armeval-{key}$"):
        loaded(f"{key} = true")


def refusal(loaded, *files, **flags):
    with pytest.raises(UsageError) as caught:
        loaded(*files, **flags)
    assert "\n" not in str(caught.value)
    assert "hunter2" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"repeats": "0"}, "--armeval-repeats must be at least 1, not 0"),
        ({"repeats": "2.5"}, "--armeval-repeats must be a whole number, not '2.5'"),
        ({"alpha": "1"}, "--armeval-alpha must be below 1, not 1"),
        ({"budget": "nan"}, "--armeval-budget must be a number, not 'nan'"),
        ({"budget": "inf"}, "--armeval-budget must be a number"),
        ({"gate": "improvment"}, "did you mean 'improvement'?"),
        ({"price": "3"}, "'--armeval-price.output' is missing"),
        ({"price": "3,-1"}, "--armeval-price.output must be at least 0"),
        ({"shard": "0/2"}, "must be K/N"),
        ({"shard": "3/2"}, "must be K/N"),
        ({"arm": [""]}, "--arm is empty"),
        ({"against": ""}, "--armeval-against is empty"),
        ({"hide": ["*.{key,pem}"]}, "a glob cannot hold {a,b}"),
        ({"image": "Dockerfile"}, "there is no file"),
        ({"api_base": "localhost:8000"}, "starts with http://"),
        ({"api_base": "https://me:hunter2@x.example"}, "use api_key_env"),
        ({"repo": "https://me:hunter2@x.example/a.git"}, "use a git credential helper"),
        ({"judge_api_key_env": "sk-hunter2"}, "must be the name of a variable"),
        ({"arm": ["a"], "against": "main"}, "give --armeval-against or --arm, not both"),
        ({"arm": ["a"], "subject": "s.toml"}, "give --armeval-subject or --arm, not both"),
        ({"check": True, "plan": True}, "not both"),
        ({"shard": "1/2", "early_stop": True}, "early-stop does not go with --armeval-shard"),
        ({"arm": ["a"], "early_stop": True}, "needs two arms"),
        ({"margin": "0.1", "gate": "improvement"}, "margin does not go with --armeval-gate"),
        ({"max_cost_increase": "10"}, "10 could be a percentage or a factor; write it with %"),
        ({"max_cost_increase": "1.1"}, "could be a percentage or a factor"),
        ({"max_cost_increase": "1,5%"}, "must be a number, not '1,5%'"),
        ({"max_cost_increase": "-5%"}, "must be at least 0"),
        ({"goal": "cost"}, "--armeval-goal does nothing here: only the gate improvement has"),
        ({"goal": "cost", "gate": "none"}, "goal does not go with --armeval-gate"),
        ({"ablate": "A.md", "gate": "improvement"}, "an ablation has no gate"),
        ({"ablate": "A.md", "margin": "0"}, "an ablation has no gate"),
        ({"ablate": "A.md", "early_stop": True}, "an ablation needs all its trials"),
        ({"reuse_days": "2"}, "does nothing without --armeval-reuse"),
        ({"grounded_from_topics": True}, "does nothing without --judge"),
        ({"subject": "gone.toml"}, "gone.toml: cannot be read: No such file"),
    ],
)
def test_a_bad_flag_is_named(loaded, flags, message):
    assert message in refusal(loaded, **flags)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("repeat = 2", "unknown key 'repeat'; did you mean 'repeats'?"),
        ("max-tokens = 2", "did you mean 'max_tokens'?"),
        ("repeats = true", "repeats must be a whole number, not True"),
        ("alpha = nan", "alpha must be a number"),
        ("hide = [1]", "hide[0] must be text, not 1"),
        ("margin = 0.1\ngate = 'none'", "margin does not go with"),
        ("[[matrix.cells]]\nmodle = 'a'", "key 'matrix.cells[0].modle'; did you mean 'model'?"),
        ("[[matrix.cells]]\nseed = 1", "the key 'matrix.cells[0].name' is missing"),
        ("matrix.cells = [{name = 'a', max_tokens = 0}]", "matrix.cells[0].max_tokens must be at"),
        ("matrix.cells = [{name = 'a'}, {name = 'a'}]", "matrix.cells[1] repeats the name 'a'"),
        ("matrix.cells = [{name = 'a', api_key_env = 'sk-hunter2'}]", "name of a variable"),
        ("matrix = 1", "matrix must be a table"),
        ("[mcp.a]", "mcp.a takes either command"),
        ("mcp.a = {command = ['x'], url = 'http://x'}", "mcp.a takes either command"),
        ("mcp.a = {command = 'python s.py'}", "mcp.a.command must list its words"),
        ("mcp.a = {command = ['x'], env = {GH_TOKEN = 'hunter2'}}", "GH_TOKEN looks like a secret"),
        ("mcp.a = {url = 'http://x/?apiKey=hunter2'}", "use headers"),
        ("harness.a = {command = ['x'], env = ['K=hunter2']}", "must list names of variables"),
        ("harness = 'a'\n[harness.a]\ncommand = ['x']", "set harness in a cell"),
        (SKILL, "use --armeval-subject"),
    ],
)
def test_a_bad_config_names_file_and_key(loaded, tmp_path, config, message):
    found = refusal(loaded, config)
    assert found.startswith(f"{tmp_path}/armeval.toml: ")
    assert message in found


@pytest.mark.parametrize(
    ("subject", "message"),
    [
        ("repeats = 2", "the key 'subject' is missing"),
        (SKILL.replace("skill", "skil"), "did you mean 'skill'?"),
        (SKILL.replace("skill", "bundle"), "a bundle subject takes subject.members, and no ref"),
        ("arm = ['a']" + SKILL, "remove the key arm"),
        (SKILL + "[suite]\npaths = ['gone']", "sub/gone, which does not exist"),
    ],
)
def test_a_bad_subject_file_is_named(loaded, subject, message):
    assert message in refusal(loaded, None, subject)


def test_a_baseline_s_path_is_never_taken_from_the_wrong_folder(loaded):
    assert "holds a relative path" in refusal(loaded, None, SKILL, baseline="skill:old")
    assert loaded(None, SKILL, baseline="guidance:none").settings.arm[0] == "guidance:none"


def test_a_misspelt_cell_is_not_taken_for_a_model(loaded):
    assert "choose from sonnet, openai/mini" in refusal(loaded, CELLS, matrix_cell=["sonet"])
