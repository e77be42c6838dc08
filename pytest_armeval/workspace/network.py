"""This machine's package index, proxy and certificate settings, for commands with network."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

_VARIABLES = re.compile(
    r"""(https?|all|no)_proxy | ssl_cert_(file|dir) | (requests|curl)_ca_bundle | git_ssl_cainfo
    | node_extra_ca_certs | corepack_\w+ | go(proxy|noproxy|private|sumdb|nosumdb)
    | (pip|uv|poetry|npm_config|yarn|cargo|conda|bundle)_
      .*(index|find_links|cert|cafile|tls|ssl|host|proxy|registr|auth|http|timeout|constraint).*""",
    re.IGNORECASE | re.VERBOSE,
)
_HOME_FILES = (
    ".config/pip/pip.conf",
    ".pip/pip.conf",
    "Library/Application Support/pip/pip.conf",
    ".config/uv/uv.toml",
    ".condarc",
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    ".cargo/config.toml",
    ".config/go/env",
    ".m2/settings.xml",
)
_SYSTEM_FILES = (
    "/etc/pip.conf",
    "/etc/xdg/pip/pip.conf",
    "/etc/uv/uv.toml",
    "/etc/npmrc",
    "/usr/etc/npmrc",
    "/usr/local/etc/npmrc",
)
_SECRET = re.compile(
    r"""://(?:[^/\s:@]*:)?([^/\s@]{8,})@
    | (?:token|password|_auth|secret)["']?[ \t]*[=:>][ \t]*["']?([^\s"'<$]{8,})""",
    re.IGNORECASE | re.VERBOSE,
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
    files = _read({name: Path.home() / name for name in _HOME_FILES})
    system = _read({name: Path(name) for name in _SYSTEM_FILES})
    config = b"\n".join([*files.values(), *system.values()]).decode(errors="replace")
    # npm and Yarn take a token from a variable that their config file names.
    named = {name for name in re.findall(r"\$\{(\w+)", config) if name not in ("HOME", "PATH")}
    env = {k: v for k, v in os.environ.items() if _VARIABLES.fullmatch(k) or k in named}
    text = "\n".join([config, *(f"{name}={value}" for name, value in env.items())])
    secrets = {"".join(groups) for groups in _SECRET.findall(text)}
    readable = (*map(Path, system), *_named_paths(text))
    return NetworkSettings(env, files, readable, tuple({*secrets, *map(unquote, secrets)}))


def public_settings() -> NetworkSettings:
    """The variables that hold no secret, for an agent that is allowed the network."""
    env = {
        name: value
        for name, value in os.environ.items()
        if _VARIABLES.fullmatch(name)
        and not re.search(
            r"@|(token|password|auth|secret|client_cert)\w*=", f"{name}={value}", re.I
        )
    }
    return NetworkSettings(env, {}, _named_paths("\n".join(f"={v}" for v in env.values())), ())


def _read(paths: dict[str, Path]) -> dict[str, bytes]:
    return {
        name: path.read_bytes()
        for name, path in paths.items()
        if os.path.isfile(path) and os.access(path, os.R_OK)
    }


def _named_paths(text: str) -> tuple[Path, ...]:
    """The certificates, constraints and folders of wheels that these settings name."""
    lines = re.findall(
        r"(?im)^=.*|^[^#;=\n]*(?:cert|ca_?(?:file|info|bundle)|links|index|constraint).*", text
    )
    paths = {Path(found) for line in lines for found in _PATH.findall(line)}
    return tuple(
        sorted(
            path for path in paths if os.path.exists(path) and not Path.home().is_relative_to(path)
        )
    )
