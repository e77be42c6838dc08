"""This machine's package index, proxy and certificate settings, for commands with network."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

_PUBLIC = re.compile(
    r"""(https?|all|no)_proxy | ssl_cert_(file|dir) | (requests|curl)_ca_bundle | git_ssl_cainfo
    | node_extra_ca_certs | pip_cert""",
    re.IGNORECASE | re.VERBOSE,
)
_VARIABLES = re.compile(
    rf"""{_PUBLIC.pattern} | corepack_(?!home)\w+ | go(proxy|noproxy|private|sumdb|nosumdb)
    | (pip|uv|poetry|npm_config|yarn|cargo|conda|bundle)_
      .*(index|find_links|cert|cafile|tls|ssl|host|proxy|registr|auth|http|timeout|constraint).*""",
    re.IGNORECASE | re.VERBOSE,
)
_FILE_VARIABLES = ("PIP_CONFIG_FILE", "UV_CONFIG_FILE", "NPM_CONFIG_USERCONFIG")
_HOME_FILES = """.config/pip/pip.conf .pip/pip.conf .config/uv/uv.toml .condarc .npmrc .yarnrc
    .yarnrc.yml .cargo/config.toml .config/go/env .m2/settings.xml
    "Library/Application Support/pip/pip.conf" """
_SYSTEM_FILES = """/etc/pip.conf /etc/xdg/pip/pip.conf /etc/uv/uv.toml /etc/npmrc /usr/etc/npmrc
    /usr/local/etc/npmrc"""
_SECRET = re.compile(
    r"""://(?:[^/\s:@]*:)?([^/\s@]{8,})@
    | (?:token|password|_auth|secret)["']?[ \t]*[=:>][ \t]*["']?([^\s"'<$]{8,})""",
    re.IGNORECASE | re.VERBOSE,
)
_NAMES_A_PATH = re.compile(
    r"^[^#;=\n]*(?:cert|ca_?(?:file|info|bundle)|links|index|constraint).*", re.I | re.M
)
_PATH = re.compile(r"""(?:=[ \t]*["']?|file://)(/[^\s"']+)""")


@dataclass(frozen=True)
class NetworkSettings:
    """`files` go in the scratch home. `secrets` are the passwords and tokens among all this."""

    env: dict[str, str]
    files: dict[str, bytes]
    readable: tuple[Path, ...]
    secrets: tuple[str, ...]


def setup_settings() -> NetworkSettings:
    """All that an installer needs. No other variable is among them, so no model's key."""
    files = _read({name: Path.home() / name for name in shlex.split(_HOME_FILES)})
    chosen = [os.environ[name] for name in _FILE_VARIABLES if os.path.isabs(os.getenv(name, ""))]
    system = _read({name: Path(name) for name in (*_SYSTEM_FILES.split(), *chosen)})
    config = b"\n".join([*files.values(), *system.values()]).decode(errors="replace")
    # npm and Yarn take a token from a variable that their config file names.
    named = {*re.findall(r"\$\{(\w+)", config), *_FILE_VARIABLES} - {"HOME", "PATH"}
    env = {k: v for k, v in os.environ.items() if _VARIABLES.fullmatch(k) or k in named}
    text = f"{os.path.expandvars(config)}\n{_lines(env)}"
    secrets = {"".join(groups) for groups in _SECRET.findall(text)}
    readable = (*map(Path, system), *_named_paths(text))
    return NetworkSettings(env, files, readable, tuple({*secrets, *map(unquote, secrets)}))


def public_settings() -> NetworkSettings:
    """The proxies and certificates, for an agent that is allowed the network. None has a secret."""
    env = {k: v for k, v in os.environ.items() if _PUBLIC.fullmatch(k) and "@" not in v}
    return NetworkSettings(env, {}, _named_paths(_lines(env)), ())


def _lines(env: dict[str, str]) -> str:
    return "".join(f"{name}={value}\n" for name, value in env.items())


def _read(paths: dict[str, Path]) -> dict[str, bytes]:
    return {
        name: path.read_bytes()
        for name, path in paths.items()
        if os.path.isfile(path) and os.access(path, os.R_OK)
    }


def _named_paths(text: str) -> tuple[Path, ...]:
    """The certificates, constraints and folders of wheels that these settings name."""
    paths = {Path(found) for line in _NAMES_A_PATH.findall(text) for found in _PATH.findall(line)}
    # The pages of a Python index on disk link to a folder beside it.
    paths |= {p.with_name(n) for p in paths if p.name == "simple" for n in ("files", "packages")}
    home = Path.home()
    return tuple(sorted(p for p in paths if os.path.exists(p) and not home.is_relative_to(p)))
