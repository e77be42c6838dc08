import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_armeval import shell

RUNS_IT = [
    "git push",
    "cd x && FOO=1 /usr/bin/git push origin",
    "ls | git push",
    "for r in a b; do git push $r; done",
    "if true; then git push; fi",
    "echo $(git push)",
    'echo "a $(git push) b"',
    "X=`git push`",
    "diff <(git push) a",
    "(git push) &",
    "env -u HOME A=1 git push",
    "time -p git push",
    "time { git push; }",
    "time (git push)",
    "timeout 60 git push",
    "timeout -k 5 --signal=INT 1m git push",
    "sudo -Eu root -- git push",
    "sudo -uroot nice -n 5 nohup git push",
    "bash -c 'git push'",
    "/bin/bash -euo pipefail -lc \"cd $X && sh -c 'git push'\"",
    "bash -c $'ls\\ngit push'",
    "eval 'git push'",
    "echo a | xargs -n 1 -I{} git push {}",
    r"find . -name x -exec git push {} \;",
    "'git' \"pu\"sh",
    "git \\\n  push",
    "git pu\\\nsh",
    "echo a\n\\git push",
    "git > log push",
    "true && git 2>/dev/null push",
    "a | b | c\ngit push > log",
    "a | b | c # why\nA=1 git push 2>&1",
    "f() { git push; }; f",
    "(echo == 2>&1 |\n git push; ) && [[ a == b* ]]",
    "cat <<EOF && git push\ntext\nEOF",
    "cat <<-EOF\n\ttext\n\tEOF\ngit push",
    "cat <<EOF\n$(git push)\nEOF",
    "git commit -m \"$(cat <<'EOF'\nit's (done\nEOF\n)\" && git push",
    "echo {\U00031840} é; git push",
    "git -C x --no-pager -c a=b push",
    "cat <<EOF; git push\ntext\nEOF",
    "python - <<'PY' 2>&1 | tail\ntext\nPY\ngit push",
    "cat <<A <<'B C' &\na\nA\nb\nB C\ngit push",
    'cat <<EOF \\\n > file\n  "a `git push`\nEOF',
    "while read a; do :; done <<EOF\ntext\nEOF\ngit push",
    "git commit -m \"$(cat <<'EOF'\ntext\nEOF)\" && git push",
    "echo 'a << b'\ngit push\nb",
    "echo $((1<<n))\ngit push\nn",
    "sudo bash -e <<'EOF'\ngit push\nEOF",
    "sh -s a <<-EOF\n\tcat <<A\n\tA\n\tgit push\n\tEOF",
    "bash +e -c 'git push'",
    "flock -w 5 lock git push",
    "watch -n 5 git push",
    "bash <<< 'git push'",
    'sudo sh -e <<< "cd a && git push" > log',
    "coproc git push",
    "env -S 'git push'",
    "env -i -S 'A=1 git' push",
    "echo $; git push",
]
DOES_NOT = [
    'echo "git push"',
    "echo git push",
    "echo '$(git push)'",
    "ls # git push",
    "git pushd",
    "git",
    "legit push",
    "git stash push",
    "git commit -m 'a; git push'",
    "cat <<EOF\ngit push\nEOF",
    "cat <<'EOF' > a.sh\n$(git push)\nEOF",
    "cat <<'EOF'\n  EOF\ngit push\nEOF",
    "cat <<PY\nPYTHONPATH=a\ngit push\nPY",
    "cat <<'END-X'\n END-X\ngit push\nEND-X",
    "echo '<<X'; cat <<Y\n Y\ngit push\nY\nX",
    "cat <<A <<B\na\nA\ngit push\nB",
    "cat <<E'O'F\n$(git push)\nEOF",
    'cat <<EOF\n\\$(git push) $(ls) "; git push; "\nEOF',
    "bash run.sh <<EOF\ngit push\nEOF",
    "cat <<< 'git push'",
    "bash run.sh <<< 'git push'",
    "bash -n <<EOF\ngit push\nEOF",
    "git --no-pager stash push",
    "git -C push status",
    "git --help push",
    "command -v git push",
    "sudo -l git push",
    "sudo -u git push",
    "bash -n -c 'git push'",
    "bash -c 'echo $0' 'git push'",
    "python -c 'git push'",
    "A=/usr/bin/git push",
    "git > push",
    "a | b | git\npush > log",
    "f() { git push; }",
    "alias p='git push'",
    "",
]


@pytest.mark.parametrize("line", RUNS_IT)
def test_a_command_is_found_wherever_the_shell_would_run_it(line):
    assert shell.ran(line, "git push")


@pytest.mark.parametrize("line", DOES_NOT)
def test_text_that_only_looks_like_the_command_is_not_it(line):
    assert shell.commands(line) is not None
    assert not shell.ran(line, "git push")


@pytest.mark.parametrize(
    ("words", "line", "holds"),
    [
        ("pytest", "uv run pytest", False),
        ("pytest", ".venv/bin/pytest -q", True),
        ("uv run pytest", "uv run --with x --frozen -p 3.12 pytest", True),
        ("uv run pytest", "uv --directory x run -- pytest", True),
        ("uv run pytest", "uv run --with pytest python a.py", False),
        ("pytest", "uv run --with x pytest", False),
        ("python", "uv --no-cache python list", False),
        ("sudo", "sudo ls", True),
        ("git\xa0push", "git push", True),
        ("git * --force", "git push --force", True),
        ("git * --force", "git -C a push origin --force", True),
        ("git * --force", "git push --force-with-lease", False),
        ("git * --force", "git push; ls --force", False),
        ("* --no-verify", "git commit --no-verify", True),
        ("python* -m pytest", "/usr/bin/python3.12 -m pytest", True),
        ("py*", "/opt/python/ls", False),
        ("rm *.lock", "rm a b.lock", False),
        ("rm a?[b]", "rm 'a?[b]'", True),
        ("rm a?", "rm ab", False),
        ("./scripts/test.sh", "bash scripts/test.sh", True),
        ("scripts/test.sh", "/repo/scripts/test.sh", True),
        ("scripts/test.sh", "other/test.sh", False),
        ("CI=1 npm test", "CI=1 npm test", True),
        ("CI=1 npm test", "npm test", False),
        ("export A=*", "export A='b c'", True),
        ("git commit -m 'a; b'", 'git commit -m "a; b"', True),
    ],
)
def test_words_and_wildcards(words, line, holds):
    assert shell.ran(line, words) is holds


@pytest.mark.parametrize("words", ["", "a && b", "a | b", "a;b", "a > b", "a\nb", "a 'b"])
def test_words_that_no_command_could_start_with_are_refused(words):
    with pytest.raises(ValueError, match=r"empty|one command|quotation"):
        shell.Pattern(words)


def test_commands_come_in_the_order_that_they_start():
    assert shell.commands('a; sudo b "$(c)" | d') == (
        ("a",),
        ("c",),
        ("sudo", "b", "$(c)"),
        ("b", "$(c)"),
        ("d",),
    )


@pytest.mark.parametrize(
    "line",
    [
        'git push "a',
        "bash -c 'git push \"a'",
        "env " * 99 + "git push",
        "git push " + "a" * 2**17,
        "cat <<EOF\n EOF\ngit push",
    ],
    ids=["quote", "inner", "nested", "long", "unended"],
)
def test_a_line_that_cannot_be_parsed_runs_nothing_but_could_have(line):
    assert shell.commands(line) is None
    assert not shell.ran(line, "git push")
    assert shell.Pattern("git push").could_match(line)
    assert not shell.Pattern("git pull").could_match(line)


def test_a_long_chain_needs_no_recursion():
    assert len(shell.commands("a && " * 5000 + "b")) == 5001


@pytest.mark.parametrize(
    ("line", "script"),
    [
        ("/bin/bash -lc 'ls | wc'", "ls | wc"),
        ("zsh -l -c \"echo 'a'\"", "echo 'a'"),
        ('bash -c "echo \\$(ls)"', "echo $(ls)"),
        ("bash -c ls && pwd", None),
        ("bash run.sh", None),
        ("ls", None),
        ("bash -c 'a", None),
    ],
)
def test_unwrap(line, script):
    assert shell.unwrap(line) == (script or line)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.text("ab é'\"\\$`;|&#<>(){}*\n", max_size=8), max_size=4), st.integers(0, 2))
def test_quoted_words_come_back_as_they_were(arguments, shells):
    line = shlex.join(["prog", *arguments])
    for _ in range(shells):
        line = shlex.join(["bash", "-c", line])
    assert shell.commands(line)[shells:] == (("prog", *arguments),)
