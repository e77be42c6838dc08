"""What a line runs, also through `env`, `sudo` or `bash -c`, and the files that it prints."""

import functools
import itertools
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_armeval.shell.grammar import Words, simple_commands
from pytest_armeval.shell.here_documents import HereDocument

MAX_NESTING = 16
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
_SHELLS = ("bash", "sh", "zsh", "dash", "ksh")
# Programs that print files, with their options that take a value.
_READERS = {"cat": "", "head": "-n -c", "tail": "-n -c", "nl": "-b -w -s", "sed": "-e -f"}
_SED_QUIET = {"-n", "-ne", "-nE", "--quiet"}
_SED_PRINTING = {*_SED_QUIET, "-e", "-f", "-E", "-r"}
# Most lines name none of them, and need not be parsed.
MAY_READ = re.compile(rf"\b(?:{'|'.join(_READERS)})\b")


@dataclass(frozen=True)
class _Wrapper:
    """A program that runs the command in its arguments, after its options and `operands`.

    `valued` options take an argument. With an `inert` one, the command is not run.
    """

    valued: str = ""
    inert: str = ""
    operands: int = 0


_SUDO_VALUED = "-C -D -g -h -p -R -r -T -t -U -u --chdir --group --host --prompt --user"
_XARGS_VALUED = "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs"
_SHELL = _Wrapper("-o -O --rcfile --init-file", inert="-n")
_WRAPPERS = {
    "builtin": _Wrapper(),
    "command": _Wrapper(inert="-v -V"),
    "coproc": _Wrapper(),
    "doas": _Wrapper("-u", inert="-C"),
    "env": _Wrapper("-u -C --unset --chdir"),
    "exec": _Wrapper("-a"),
    "flock": _Wrapper("-w -E --timeout", operands=1),
    "nice": _Wrapper("-n --adjustment"),
    "nohup": _Wrapper(),
    "setsid": _Wrapper(),
    "stdbuf": _Wrapper("-i -o -e --input --output --error"),
    "sudo": _Wrapper(_SUDO_VALUED, inert="-e -l --edit --list"),
    "time": _Wrapper("-f -o --format --output"),
    "timeout": _Wrapper("-k -s --kill-after --signal", operands=1),
    "watch": _Wrapper("-n --interval"),
    "xargs": _Wrapper(_XARGS_VALUED),
    **dict.fromkeys(_SHELLS, _SHELL),
    # The grammar reads these as commands after `time`, and where it runs two lines into one.
    **dict.fromkeys(("{", "!", "if", "then", "elif", "else", "while", "until", "do"), _Wrapper()),
}
_UV_VALUED = (
    "-C -f -i -P -p -w --cache-dir --color --config-file --config-setting --default-index "
    "--directory --env-file --exclude-newer --extra --extra-index-url --find-links --group --index "
    "--index-strategy --index-url --link-mode --no-extra --no-group --only-group --package "
    "--prerelease --project --python --refresh-package --reinstall-package --resolution "
    "--upgrade-package --with --with-editable --with-requirements"
)
# Commands whose own options stand before the word that says what they do.
_LAUNCHERS: dict[Words, _Wrapper] = {
    ("git",): _Wrapper("-C -c --git-dir --work-tree --namespace", inert="-h -v"),
    ("uv",): _Wrapper(_UV_VALUED, inert="-h"),
    ("uv", "run"): _Wrapper(_UV_VALUED, inert="-h"),
}


@functools.lru_cache(maxsize=1024)
def commands(line: str) -> tuple[Words, ...] | None:
    """Each command's words, in the order that they start. None if the line cannot be parsed.

    A wrapper comes before the command that it runs: `sudo make` gives `sudo make`, then `make`.
    Likewise, `git -C a push` is followed by `git push`.
    """
    found: list[Words] = []
    stack: list[tuple[str | Words | HereDocument, int]] = [(line, 0)]
    while stack:
        item, depth = stack.pop()
        inner: Sequence[str | Words | HereDocument] | None
        if isinstance(item, str):
            inner = simple_commands(item)
        elif isinstance(item, HereDocument):
            inner = [item.text if found and _runs_its_input(found[-1]) else item.substitutions]
        else:
            found.append(item)
            inner = _run_by(item)
        if inner is None or depth > MAX_NESTING:
            return None
        stack += [(each, depth + 1) for each in reversed(inner) if each]
    return tuple(found)


def unwrap(line: str) -> str:
    """The script, if the line is nothing but a shell with `-c SCRIPT`. Otherwise the line."""
    try:
        program, *options, script = shlex.split(line)
    except ValueError:
        return line
    plain = all(option.startswith("-") for option in options)
    runs = plain and _name(program) in _SHELLS and "-c" in _options(_SHELL, tuple(options))[0]
    if runs and re.search(r"\\[$`]", line):  # Within double quotes, shlex leaves these escapes in.
        match simple_commands(line):
            case [(*_, exact)]:
                return exact
    return script if runs else line


def _run_by(words: Words) -> list[str | Words]:
    """The commands, or the script, that a command runs in its turn."""
    if ASSIGNMENT.match(words[0]):
        return [tuple(itertools.dropwhile(ASSIGNMENT.match, words))]
    name = _name(words[0])
    if name == "eval":
        return [" ".join(words[1:])]
    if name == "find":
        runs = re.findall(r"\0-exec(?:dir)?\0(.*?)(?:\0[;+](?=\0|\Z)|\Z)", "\0".join(words), re.S)
        return [tuple(each.split("\0")) for each in runs]
    for start, launcher in _LAUNCHERS.items():
        if (name, *words[1 : len(start)]) == start:
            options, rest = _options(launcher, words[len(start) :])
            if options:
                return [(*words[: len(start)], *rest)] if rest else []
    if not (wrapper := _WRAPPERS.get(name)):
        return []
    options, rest = _options(wrapper, words[1:])
    if wrapper is _SHELL and options & {"-c", "-s"}:
        return [*rest[:1]] if "-c" in options else []
    if rest and name == "env" and options & {"-S", "--split-string"}:
        return [f"{rest[0]} {shlex.join(rest[1:])}"]
    return [rest[wrapper.operands :]]


def _runs_its_input(words: Words) -> bool:
    options, rest = _options(_SHELL, words[1:])
    return _name(words[0]) in _SHELLS and "-n" not in options and ("-s" in options or not rest)


def _options(wrapper: _Wrapper, words: Words) -> tuple[set[str], Words]:
    """The leading options, and the words after them: none if an option keeps those from running."""
    valued, options, at = wrapper.valued.split(), set(), 0
    while at < len(words) and words[at].startswith(("-", "+") if wrapper is _SHELL else "-"):
        word, at = words[at], at + 1
        if word == "--":
            options.add(word)
            break
        group = [word] if word.startswith("--") else [f"-{letter}" for letter in word[1:]]
        for place, option in enumerate(group, 1):
            options.add(option)
            if option in valued:  # Its value is the rest of the group, or else the next word.
                at += place == len(group)
                break
    runs = options.isdisjoint((*wrapper.inert.split(), "--help", "--version"))
    return options, words[at:] if runs else ()


def _name(program: str) -> str:
    return program.rpartition("/")[2]


def files_read(command: Words) -> list[str]:
    """As they were typed."""
    if (program := command[0].rpartition("/")[2]) not in _READERS:
        return []
    valued, options, operands = _READERS[program].split(), set(), []
    for word in (rest := iter(command[1:])):
        if not word.startswith("-"):
            operands.append(word)
            continue
        options.add(word)
        if word in valued:
            next(rest, None)
    if program != "sed":
        return [*filter(None, operands)]
    if options.isdisjoint(_SED_QUIET) or options - _SED_PRINTING:
        return []
    return [*filter(None, operands if options.intersection(valued) else operands[1:])]
