"""The run config: the options, which have flags, and the tables that only a file can hold."""

from dataclasses import dataclass, field
from typing import Literal

from pytest_armeval.config.options import FLAGS, Affects, Options, Price


@dataclass(frozen=True)
class Cell:
    """One entry of the matrix. In a plan, the run's settings have filled what it left unset."""

    name: str
    model: str | None = None
    provider: str | None = None
    api_base: str | None = None
    api_key_env: str | None = None
    harness: str | None = None
    plugins: tuple[str, ...] | None = None
    price: Price | None = None
    concurrency: int | None = field(default=None, metadata={"ge": 1})
    temperature: float | None = field(default=None, metadata={"ge": 0})
    seed: int | None = None
    max_tokens: int | None = field(default=None, metadata={"ge": 1})
    reasoning_effort: str | None = None


@dataclass(frozen=True)
class McpServer:
    """`[mcp.<name>]`. `env` and `headers` hold `${VARIABLE}` references, never the secrets."""

    command: tuple[str, ...] = ()
    url: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None


@dataclass(frozen=True)
class CustomHarness:
    """`[harness.<name>]`. `env` names the only variables that the command gets."""

    command: tuple[str, ...]
    env: tuple[str, ...] = ()
    cwd: str | None = None


@dataclass(frozen=True)
class Subject:
    """`[subject]`: the thing under test."""

    id: str
    kind: Literal["skill", "profile", "mcp", "doc-source", "bundle", "repo"]
    ref: str | None = None
    members: tuple[str, ...] = ()


dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)(Options)


@dataclass(frozen=True, kw_only=True)
class Settings(Options):
    """The run config. Once loaded, the fields marked as paths are absolute."""

    cells: tuple[Cell, ...] = ()
    mcp: dict[str, McpServer] = field(default_factory=dict)
    harnesses: dict[str, CustomHarness] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)
    under_test: Subject | None = None
    suite_paths: tuple[str, ...] = ()

    def affecting(self, *what: Affects) -> dict[str, object]:
        """The values of the settings that affect any of these."""
        return {key: vars(self)[key] for key, f in FLAGS.items() if f.metadata["affects"] in what}
